// One call of the SSIM kernels, forward or backward.
#pragma once

#include <cuda_runtime_api.h>

#include "batch.h"

namespace nppstats::ssim {

constexpr int kMaxWindow = 11;
constexpr int kMaxThreads = 256;
// A step takes this many rows, and a thread of the horizontal pass this many pixels of one.
constexpr int kRun = 11;
constexpr int kMaxGroup = 4;

enum class Element { kUint8, kUint16, kFloat16, kBfloat16, kFloat32 };

// A dense image, planar or interleaved. Strides count elements.
struct Grid {
  Grid() = default;
  Grid(int height, int width, int channels, bool planar)
      : height(height),
        width(width),
        pixel_stride(planar ? 1 : channels),
        row_stride(width * pixel_stride),
        channel_stride(planar ? int64_t{height} * width : 1),
        size(int64_t{height} * width * channels) {}

  NPPSTATS_HOST_DEVICE int64_t at(uint32_t image, int channel, int row, int column) const {
    return image * size + channel * channel_stride + int64_t{row} * row_stride +
           column * pixel_stride;
  }

  int height, width, pixel_stride, row_stride;
  int64_t channel_stride, size;
};

// How blocks share out an output. Each takes a group of channels, a tile of columns and a strip
// of rows.
struct Tiling {
  int group, groups;
  int tile_width, tiles;
  int strip_height, strips;
  int steps;  // Down the whole output.
  int runs;   // Across one channel of a tile.
  int threads;
  // Of the rows in shared memory, where channels lie one after the other.
  int channel_pitch, row_pitch;
};

// `passes` is the number of windows between the input and the output: 1 forward, 2 backward.
Tiling tile(const Grid& output, int channels, int window, int passes);

struct Job {
  const uint8_t* x;
  const uint8_t* ref;
  const float* data_range;
  Batch batch;
  Element element;
  int element_bytes;
  int channels;
  Grid input, windows, halved;
  Tiling tiling;

  int window;
  int padding;
  // Scaled so that the centre is 1, which saves a multiplication; `norm` undoes it in both axes.
  float weights[kMaxWindow];
  float norm;
  float k1, k2;
  bool luminance;  // Otherwise only contrast and structure count.

  // Coarser scales are stored less an origin, (batch, channels), so that an offset costs no
  // precision. It is null for a single scale, and `centred` says that the input is such a scale.
  const float* origin;
  bool centred;

  // Forward: sums of 1 - SSIM as (batch, channels, tiles, steps), or the map; and the next scale.
  // Backward: the gradient of x, and of ref if wanted.
  float* sums;
  float* map;
  float* images_out[2];
  // Backward: (batch, channels), or a map.
  const float* cotangent;
  bool cotangent_is_map;
};

// Chooses the strips for the current device and returns the number of blocks.
uint32_t plan_strips(Job& job, int rows, int warm_up_rows);

void launch_forward(Job job, cudaStream_t stream);
void launch_backward(Job job, cudaStream_t stream);

}  // namespace nppstats::ssim
