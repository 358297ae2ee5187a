// Scaling from tables that Python works out exactly. An index of -1 stands for the fill.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <cuda/cmath>

namespace nppstats::resize {

// A plane is an interleaved image, or one channel of a planar one.
struct Planes {
  const void* source;
  void* target;
  int64_t count;
  int channels;
  int element_bytes;
  int source_height, target_height;
  int source_row, target_row;  // In elements.
  bool fills;
  float fill;
};

// For at most two taps: an output is `rest` of `first` and `share` of `second`.
struct alignas(16) Pair {
  float rest, share;
  int first, second;
};

// Blends have weights that sum to 1. Those of a gradient are any, and it has no fill but 0.
enum class Joining { kPicks, kBlends, kWeighs };

struct Pairs : Planes {
  const Pair *rows, *columns;  // One for each pixel along that axis of the target.
  Joining joining;
};

// For any number of taps, a block makes one tile of the target: `kGroups` groups of `kGroupRows`
// rows, and as many columns as fit in shared memory.
constexpr int kGroups = 4, kGroupRows = 4, kSpanUnit = 256;

// A source row, and its weight in each row of a group. A list of these has a heading, with its
// highest row and the weights of the fill, and is padded with weights of 0. In a filter with pivots
// it starts with the heaviest tap of each of the group's rows.
struct alignas(16) GroupTap {
  float weight[kGroupRows];
  int row;
};

// The taps of a target pixel are neighbours. Their weights follow this, four in each entry.
struct alignas(16) ColumnHeading {
  float fill_weight;
  int first, heaviest;
};

// The elements of a source row that one tile reads.
struct alignas(8) Span {
  int first, count;
};

using Divisor = cuda::fast_mod_div<unsigned>;

struct Filter : Planes {
  const GroupTap* rows;          // (groups, 1 + row_taps), with an even count of taps
  const ColumnHeading* columns;  // (1 + column_taps / 4 rounded up, target_width)
  const Span* spans;             // (tiles)
  int row_taps, column_taps, target_width, bands, tiles;
  int tile_width;  // In elements.
  int span;        // At least the longest, and a multiple of kSpanUnit.
  bool has_pivots;
  Divisor by_channels{1}, by_bands{1}, by_tiles{1};
};

template <class T>
void launch(const Pairs& job, cudaStream_t stream);
template <class T>
void launch(const Filter& job, cudaStream_t stream);

}  // namespace nppstats::resize
