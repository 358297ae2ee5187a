// One call of the SSIM kernels, forward or backward.
#pragma once

#include <cuda_runtime_api.h>

#include "batch.h"

namespace nppstats::ssim {

// A smaller window lies within this one, about the same centre.
constexpr int kWindow = 11, kHalo = kWindow - 1, kCentre = kWindow / 2;
constexpr int kSmallWindow = 7;  // Up to here, the commonest calls skip the outer taps.
// As many as fit on an SM with 168 registers each; with fewer registers the kernels spill.
constexpr int kMaxThreads = 384;
constexpr int kSchedulers = 4;                // Of an SM.
constexpr int kLeastSharedLimit = 64 * 1024;  // Turing's.
// A step takes this many rows, and a thread of the horizontal pass this many pixels of one.
constexpr int kRun = 11;
constexpr int kMaxGroup = 4;
constexpr int kMostSteps = 128;  // At a time, which bounds the rounding of a thread's float sum.

// The start of shared memory.
struct alignas(16) Header {
  int doubts[kMostSteps + 2];
  float2 pivots[kMaxGroup];
};
// After it comes, for a mask, the sum of a column's weights for each set of kept pixels.
constexpr int kCoverages = 1 << kWindow;

// An image, planar or interleaved, or a part of one. Strides count elements.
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

// A window along one axis.
struct Axis {
  // Scaled so that the centre is 1, which saves a multiplication; `norm` undoes it.
  float weights[kWindow];
  float norm;
  unsigned taps;  // As bits, those that belong to the window.
  int padding;    // How far before the image the first window's kWindow taps start.
};

enum class Element { kInteger, kFloat16, kBfloat16, kFloat32 };
enum class Border { kNone, kZeros, kReflect };

// Where x or ref lies, and how its bits become values.
struct Image {
  const uint8_t* data;
  // What rounding took from each value of an image of means: see Units::large. Null for others.
  const float* residuals;
  Element element;
  int bytes;
  uint32_t integer_zero;  // The bits of 2^23, and of a signed type's sign.
  bool is_mapped;         // From 0 to 255 onto the bounds.
  bool is_clipped;
};

struct Bounds {
  float low, high, span;
};

// The operands that Batch::locate finds.
enum Operand { kX, kRef, kBounds, kMask, kWeights, kCotangents };

// All that the reader needs. Pointers are to the first pixel inside the crop.
struct Reading {
  Batch batch;
  Image images[2];
  Grid input;
  const Bounds* bounds;
  bool decodes;     // False if both images are float32 and not clipped.
  bool is_shifted;  // Whether black may not be 0.
  Border border;
  const uint8_t* mask;
  Grid mask_grid;
  const float2* variances;  // For the slices of a volume: see depth.cu.
  float k1, k2;
};

// How an output is cut up: into groups of channels, tiles of columns, and steps of kRun rows.
// Blocks take equal numbers of consecutive steps, and so all finish together.
struct Tiling {
  int group, groups;
  int tile_width, tiles;
  int steps;  // Down the whole output.
  int runs;   // Across one channel of a tile.
  int threads;
  // Of the rows of the buffers in shared memory, where channels lie one after the other.
  int channel_pitch, row_pitch;
  int shared_bytes;

  NPPSTATS_HOST_DEVICE int buffer_size() const { return kRun * row_pitch; }
};

// `passes` is the number of windows between the input and the output: 1 forward, 2 backward.
// `selections` is how many of a mask and weights there are. A higher limit on shared memory never
// gives more tiles.
Tiling tile(const Grid& output, int channels, int passes, int selections, int shared_limit);

// Enough on any GPU, for an output of this size.
int64_t sums_per_channel(int height, int width, int channels, bool planar, int passes,
                         int selections);

enum Feature : unsigned {
  kHasMask = 1,
  kHasWeights = 2,
  kHasSlices = 4,
  kMakesSums = 8,  // The backward kernel always does, and does not ask.
  kMakesHalves = 16,
  kMakesErrors = 32,
  kMakesMap = 64,
};

struct Job : Reading {
  unsigned features;
  int channels;
  Grid windows;
  Grid output;  // Of the next scale, or of a gradient.
  Axis down, across;
  float norm, total;        // Of a whole window's weights, and their sum.
  float most_cancellation;  // How far a window's squares may exceed its variance: see audit.cuh.
  // Backward, for each channel: the cotangents of SSIM's sum, and of that without luminance.
  const float2* cotangents;
  const float* weights;  // Of each window in the sums.
  Grid weight_grid;

  Tiling tiling;
  uint32_t total_steps, block_steps;
  uint8_t* doubts;  // For each step, whether the quick kernel left it to the anchored one.

  // Each of these is null unless wanted. Sums are (batch, channels, sums_per_channel).
  int sums_per_channel;
  float* sums;            // Of 1 - SSIM.
  float* structure_sums;  // The same without luminance, beside the next scale.
  double* error_sums[2];  // Of |x - ref| and of its square.
  float* map;
  float* images_out[2];  // The next scale, or the gradients of `sums` by x and by ref.
  float* residuals_out[2];
  float2* by_variances;
};

// With as many blocks as the device holds at once.
void launch_resident(void (*kernel)(Job), Job job, cudaStream_t stream);

void launch_forward(const Job& job, cudaStream_t stream);
void launch_backward(const Job& job, cudaStream_t stream);
void redo_forward(const Job& job, cudaStream_t stream);
void redo_backward(const Job& job, cudaStream_t stream);

// The window's pass through the depth of interleaved volumes. `input` has a row for each slice.
struct DepthJob : Reading {
  Axis axis;
  int slices;  // Of windows.
  // A slice has `values` inside the crop, in rows of `row_values` that start `row_pitch` apart.
  int values, row_values, row_pitch;

  // Written forward and read backward, for x and for ref.
  float* means[2];
  float* mean_residuals[2];
  float2* variances_out;
  // Backward.
  const float* by_means;
  const float2* by_variances;
  float* gradient;
};

void launch_depth(const DepthJob& job, cudaStream_t stream);

}  // namespace nppstats::ssim
