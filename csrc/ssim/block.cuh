// A block's share of the images, and how its threads read it.
//
// Each thread has two roles. As a Column it walks down one column of one channel, with the last
// rows in registers. As a Run it slides along kRun pixels of one row in shared memory.
#pragma once

#include <cuda_fp16.h>

#include "device_support.cuh"
#include "ssim/job.h"

namespace nppstats::ssim {

constexpr float kMostSquarable = 0x1p56f;  // Of scaled values.

// Calls `read` with the unsigned type of an element's size.
template <class Read>
__device__ void with_storage(const Job& job, Read read) {
  if (job.element_bytes == 1) return read(uint8_t{});
  if (job.element_bytes == 4) return read(uint32_t{});
  read(uint16_t{});
}

// Integers are left as they are: as floats they are subnormal, exactly 2^-149 times their value.
// Block::scale makes up for that in a multiplication that is needed anyway.
template <int kCount>
__device__ void decode(const Job& job, float (&values)[kCount]) {
  if (job.element_bytes != 2) return;
  if (job.element == Element::kFloat16) {
#pragma unroll
    for (float& value : values) value = __half2float(__ushort_as_half(__float_as_uint(value)));
  } else if (job.element == Element::kBfloat16) {
#pragma unroll
    for (float& value : values) value = __uint_as_float(__float_as_uint(value) << 16);
  }
}

template <class Storage>
__device__ float load_bits(const uint8_t* address) {
  return __uint_as_float(__ldg(reinterpret_cast<const Storage*>(address)));
}

__device__ inline int clamp(int value, int size) { return max(min(value, size - 1), 0); }

// Some consecutive steps down one tile.
struct Block {
  // As many of the steps from `first` to before `end` as lie in one tile. A tile's steps start
  // `lead` rows above the output.
  __device__ Block(const Job& job, const Grid& output, int lead, uint32_t first, uint32_t end)
      : first(first) {
    const Tiling& t = job.tiling;
    uint32_t rest = first;
    const auto take = [&](uint32_t count) {
      const uint32_t quotient = rest / count, digit = rest - quotient * count;
      rest = quotient;
      return digit;
    };
    const int step = take(t.steps);
    channel = take(t.groups) * t.group;
    tile = take(t.tiles);
    index = rest;
    steps = min(end - first, t.steps - step);
    top = max(step * kRun - lead, 0);
    height = min((step + steps) * kRun - lead, output.height) - top;
    left = tile * t.tile_width;
    width = min(t.tile_width, output.width - left);
    channels = min(t.group, job.channels - channel);

    const Batch::Position at = job.batch.locate(index);
    x = job.x + at.image[0] * job.input.size * job.element_bytes;
    ref = job.ref + at.image[1] * job.input.size * job.element_bytes;
    const bool integers = job.element == Element::kUint8 || job.element == Element::kUint16;
    const float data_range = job.data_range[at.image[2]];
    const int exponent = __float_as_int(data_range) >> 23;
    scale = integers ? 0x1p127f : __int_as_float(max(254 - exponent, 1) << 23);
    scaled_range = data_range * (integers ? 0x1p-22f : scale);
  }

  // 2 C1 or 2 C2, scaled.
  __device__ float constant(float k) const { return 2 * (k * scaled_range) * (k * scaled_range); }

  // From this scaled size on, a float is too coarse for a 2x2 mean, and comes with a residual.
  __device__ float large(const Job& job) const { return 1024 * job.k2 * scaled_range; }

  // Moments are taken about a value that is typical of the block, so that they cancel less: the
  // median of three pixels. Returns it for x and for ref, scaled. Where it is too large to square,
  // or needs a residual, it is NaN, which makes every window doubtful.
  __device__ float2 pivots(const Job& job, int own_channel) const {
    float samples[6];
    with_storage(job, [&](auto storage) {
#pragma unroll
      for (int k = 0; k < 3; ++k) {
        const int row = clamp(top + (k + 1) * (height + 4) / 4, job.input.height);
        const int column = clamp(left + (k + 1) * (width + 4) / 4, job.input.width);
        const int64_t offset = job.input.at(0, own_channel, row, column) * sizeof(storage);
        samples[k] = load_bits<decltype(storage)>(x + offset);
        samples[3 + k] = load_bits<decltype(storage)>(ref + offset);
      }
    });
    decode(job, samples);
    const auto median = [&](const float* v) {
      const float middle = fmaxf(fminf(v[0], v[1]), fminf(fmaxf(v[0], v[1]), v[2])) * scale;
      return fabsf(middle) < (job.residuals[0] ? large(job) : kMostSquarable) ? middle : NAN;
    };
    return {median(samples), median(samples + 3)};
  }

  uint32_t first, index;
  int steps, tile, channel, channels, top, height, left, width;
  const uint8_t* x;
  const uint8_t* ref;
  float scale;         // A power of two, from decoded values to those that are blurred,
  float scaled_range;  // and the data range among those.
};

struct Column {
  // The block reads `count` input columns from `first` on, and starts at the row `top`.
  __device__ Column(const Job& job, const Block& block, int top, int first, int count)
      : top(top), position(threadIdx.x / job.tiling.group) {
    const int member = threadIdx.x - position * job.tiling.group;
    const int column = first + position, inside = clamp(column, job.input.width);
    active = position < count && member < block.channels;
    channel = block.channel + min(member, block.channels - 1);
    slot = member * job.tiling.channel_pitch + position;
    const int64_t offset = job.input.at(0, channel, 0, inside) * job.element_bytes;
    x = block.x + offset;
    ref = block.ref + offset;
    // Beside the image there are zeros.
    scale = static_cast<unsigned>(column) < job.input.width ? block.scale : 0;
    pivots = block.pivots(job, channel);
  }

  template <int kRows>
  using Rows = float[2 * kRows];  // Of x and of ref in turn.

  // Only starts the loads, so that other work can hide them. Above and below there are zeros.
  template <int kCount>
  __device__ void load(const Job& job, int row, float (&rows)[kCount]) const {
    constexpr int kRows = kCount / 2;
    const int stride = job.input.row_stride * job.element_bytes;
    const uint8_t *x_top = step_by(x, row, stride), *ref_top = step_by(ref, row, stride);
    with_storage(job, [&](auto storage) {
      using Storage = decltype(storage);
      const auto load_row = [&](int k) {
        rows[2 * k] = load_bits<Storage>(step_by(x_top, k, stride));
        rows[2 * k + 1] = load_bits<Storage>(step_by(ref_top, k, stride));
      };
      if (row >= 0 && row + kRows <= job.input.height) {
#pragma unroll
        for (int k = 0; k < kRows; ++k) load_row(k);
      } else {
#pragma unroll
        for (int k = 0; k < kRows; ++k) {
          rows[2 * k] = rows[2 * k + 1] = 0;
          if (static_cast<unsigned>(row + k) < job.input.height) load_row(k);
        }
      }
    });
  }

  // Asks the cache for kRun rows, at no cost in registers: each lane for one row of its warp's.
  __device__ void prefetch(const Job& job, int first_row) const {
    const int lane = threadIdx.x % 32, stride = job.input.row_stride * job.element_bytes;
    // Lanes from both ends of the warp, since its part of a row can lie in two lines.
    const int k = min(lane, 31 - lane), row = clamp(first_row + k, job.input.height);
    if (k >= kRun) return;
    for (const uint8_t* image : {x, ref}) prefetch_line(step_by(image, row, stride));
  }

  // The sum and the difference of the two images in a decoded row, about their pivots.
  __device__ float2 combine(const float* rows, int k) const {
    const float a = fmaf(rows[2 * k], scale, -pivots.x);
    const float b = fmaf(rows[2 * k + 1], scale, -pivots.y);
    return {a + b, a - b};
  }

  int top, position, channel, slot;
  bool active;
  const uint8_t* x;
  const uint8_t* ref;
  float scale;
  float2 pivots;
};

struct Run {
  // Rows vary fastest, which with an odd row pitch keeps a warp free of bank conflicts.
  __device__ Run(const Job& job, const Block& block) : row(threadIdx.x % kRun) {
    const int run = threadIdx.x / kRun, member = run / job.tiling.runs;
    position = (run - member * job.tiling.runs) * kRun;
    active = member < block.channels;
    channel = block.channel + min(member, block.channels - 1);
    slot = row * job.tiling.row_pitch + member * job.tiling.channel_pitch + position;
  }

  int row, position, channel, slot;
  bool active;
};

// Hands `work` this thread block's steps, `most` at a time at most.
template <class Work>
__device__ void for_each_block(const Job& job, const Grid& output, int lead, uint32_t most,
                               Work work) {
  const uint32_t end = min((blockIdx.x + 1) * job.block_steps, job.total_steps);
#pragma unroll 1
  for (uint32_t first = blockIdx.x * job.block_steps; first < end;) {
    const Block block(job, output, lead, first, first + min(end - first, most));
    work(block);
    first += block.steps;
    __syncthreads();
  }
}

}  // namespace nppstats::ssim
