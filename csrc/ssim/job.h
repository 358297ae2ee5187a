// One call of the SSIM kernels, forward or backward.
#pragma once

#include <cuda_runtime_api.h>

#include "batch.h"

namespace nppstats::ssim {

constexpr int kMaxWindow = 11;
// As many as fit on an SM with 168 registers each; with fewer registers the kernels spill.
constexpr int kMaxThreads = 384;
constexpr int kSchedulers = 4;                // Of an SM.
constexpr int kLeastSharedLimit = 64 * 1024;  // Turing's.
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

// How an output is cut up: into groups of channels, tiles of columns, and steps of kRun rows.
// Blocks take equal numbers of consecutive steps, and so all finish together.
struct Tiling {
  int group, groups;
  int tile_width, tiles;
  int steps;  // Down the whole output.
  int runs;   // Across one channel of a tile.
  int threads;
  // Of the rows of the two buffers in shared memory, where channels lie one after the other.
  int channel_pitch, row_pitch;

  NPPSTATS_HOST_DEVICE int buffer_size() const { return kRun * row_pitch; }
};

// `passes` is the number of windows between the input and the output: 1 forward, 2 backward.
// A higher limit on shared memory never gives more tiles.
Tiling tile(const Grid& output, int channels, int window, int passes, int shared_limit);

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
  uint32_t total_steps, block_steps;

  int window;
  int padding;
  // Scaled so that the centre is 1, which saves a multiplication; the norms undo it.
  float weights[kMaxWindow];
  float norm, axis_norm;
  float k1, k2;
  float most_cancellation;  // How far a window's squares may exceed its variance: see Audit.
  bool luminance;           // Otherwise only contrast and structure count.

  // What rounding took from each value of a coarser scale of x and ref: see Block::large. Null for
  // the finest scale.
  const float* residuals[2];

  // Forward: sums of 1 - SSIM as (batch, channels, sums_per_channel), or the map; and the next
  // scale. Backward: the gradient of x, and of ref if wanted.
  float* sums;
  int sums_per_channel;
  float* map;
  float* images_out[2];
  float* residuals_out[2];
  // Backward: (batch, channels), or a map.
  const float* cotangent;
  bool cotangent_is_map;
};

// With as many blocks as the device holds at once.
void launch_resident(void (*kernel)(Job), Job job, cudaStream_t stream);

void launch_forward(const Job& job, cudaStream_t stream);
void launch_backward(const Job& job, cudaStream_t stream);

}  // namespace nppstats::ssim
