// The fused reduction: one read of a batch gives any set of statistics for each chunk of each
// plane.
#pragma once

#include <cuda_runtime_api.h>

#include "batch.h"

namespace nppstats::pointwise {

// Results come in this order. _pointwise/fused.py has the same list.
enum Statistic {
  kDifferenceSum,
  kDifferenceSquares,
  kDifferenceMax,
  kReferenceSum,
  kReferenceSquares,
  kReferenceMax,
  kRelativeSum,
  kRelativeMax,
  kCount  // Of the pixels that the mask keeps, if and only if there is one.
};

// A lane reads 48 bytes at a time: whole pixels for 1 to 4 channels of any element type.
constexpr int kLaneBytes = 48;
constexpr int kLaneWords = kLaneBytes / 4;
constexpr int kTileBytes = 32 * kLaneBytes;
constexpr int kFewChannels = 4;
// More are kept apart as columns, in tiles of kLaneWords rows. A row is whole pixels, and has a
// word for each lane.
constexpr int kMinLanes = 16, kMaxLanes = 256;
// A sum of this many shorts, or squared bytes, fits 32 bits.
constexpr int kMaxTerms = 1 << 16;
constexpr int kMaxSelectableChannels = 4096;

struct Reduction {
  const uint8_t* x;  // May be null, as may the mask.
  const uint8_t* ref;
  const uint8_t* mask;
  const uint8_t* ends[Batch::kMaxOperands];  // Of those three buffers.
  Batch batch;
  int64_t image_bytes;
  int64_t plane_bytes;
  int64_t pixels;
  int channels;
  int separate_channels;  // All of them, or 1.
  int row_pixels;         // Where they are columns.

  // The planes to read.
  int64_t first_plane;
  int64_t plane_step;
  uint32_t planes;

  int chunk_bytes;
  uint32_t chunks;

  // Doubles or floats of shape (batch, statistics, planes, separate channels, chunks).
  void* results;
  bool double_results;
  unsigned statistics;  // A bit for each Statistic.

  // Where channels are pooled: bit k is set if channel k % channels counts.
  bool selects_channels;
  uint64_t selected[kMaxSelectableChannels / 64 + 2];
};

template <class T>
void launch(const Reduction& reduction, cudaStream_t stream);

}  // namespace nppstats::pointwise
