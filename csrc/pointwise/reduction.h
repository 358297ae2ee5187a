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
  kCount,
  kStatistics
};

// A lane reads 48 bytes at a time: whole pixels for 1 to 4 channels of any element type.
constexpr int kLaneBytes = 48;
constexpr int kTileBytes = 32 * kLaneBytes;
// Up to here, a chunk's sum of squared bytes fits 32 bits.
constexpr int kMaxChunkTiles = 32;
// Interleaved channels are kept apart up to here, and pooled beyond.
constexpr int kMaxSeparateChannels = 4;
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

  // The planes to read.
  int64_t first_plane;
  int64_t plane_step;
  uint32_t planes;

  int chunk_tiles;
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
