// A block's share of the images, and how its threads read it.
//
// Each thread has two roles. As a Column it walks down one column of one channel, with the last
// rows in registers. As a Run it slides along kRun pixels of one row in shared memory.
#pragma once

#include <cuda_fp16.h>

#include "ssim/job.h"

namespace nppstats::ssim {

// Calls `read` with the unsigned type of an element's size.
template <class Read>
__device__ void with_storage(const Job& job, Read read) {
  if (job.element_bytes == 4) return read(uint32_t{});
  if (job.element_bytes == 2) return read(uint16_t{});
  read(uint8_t{});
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

// `count` strides of bytes on, in one instruction. Left to itself the compiler spends three.
template <class T>
__device__ T* step_by(T* address, int count, int stride) {
  asm("mad.wide.s32 %0, %1, %2, %0;" : "+l"(address) : "r"(stride), "r"(count));
  return address;
}

__device__ inline int clamp(int value, int size) { return max(min(value, size - 1), 0); }

struct Block {
  __device__ Block(const Job& job, const Grid& output) {
    const Tiling& t = job.tiling;
    uint32_t rest = blockIdx.x;
    const auto take = [&](uint32_t count) {
      const uint32_t quotient = rest / count, digit = rest - quotient * count;
      rest = quotient;
      return digit;
    };
    channel = take(t.groups) * t.group;
    tile = take(t.tiles);
    top = take(t.strips) * t.strip_height;
    index = rest;
    left = tile * t.tile_width;
    height = min(t.strip_height, output.height - top);
    width = min(t.tile_width, output.width - left);
    channels = min(t.group, job.channels - channel);

    const Batch::Position at = job.batch.locate(index);
    x = job.x + at.image[0] * job.input.size * job.element_bytes;
    ref = job.ref + at.image[1] * job.input.size * job.element_bytes;
    const bool integers = job.element == Element::kUint8 || job.element == Element::kUint16;
    const float data_range = job.data_range[at.image[2]];
    scale = integers ? 0x1p127f : 1 / data_range;
    scaled_range = integers ? 0x1p-22f * data_range : 1;
  }

  // Moments are taken about a value that is typical of the block, so that they cancel less: the
  // median of three pixels. It is returned scaled.
  __device__ float pivot(const Job& job, const uint8_t* image, int own_channel) const {
    float samples[3];
    with_storage(job, [&](auto storage) {
#pragma unroll
      for (int k = 0; k < 3; ++k) {
        const int row = clamp(top + (k + 1) * (height + 4) / 4, job.input.height);
        const int column = clamp(left + (k + 1) * (width + 4) / 4, job.input.width);
        const int64_t at = job.input.at(0, own_channel, row, column);
        samples[k] = load_bits<decltype(storage)>(image + at * sizeof(storage));
      }
    });
    decode(job, samples);
    const auto [a, b, c] = samples;
    const float median = __fmul_rn(fmaxf(fminf(a, b), fminf(fmaxf(a, b), c)), scale);
    return isfinite(median) ? median : 0;
  }

  uint32_t index;
  int tile, channel, channels, top, height, left, width;
  const uint8_t* x;
  const uint8_t* ref;
  float scale;         // From decoded values to those that are blurred,
  float scaled_range;  // and the data range among those.
};

struct Column {
  // The block reads `count` input columns from `first` on.
  __device__ Column(const Job& job, const Block& block, int first, int count)
      : position(threadIdx.x / job.tiling.group) {
    const int member = threadIdx.x - position * job.tiling.group;
    const int column = first + position, inside = clamp(column, job.input.width);
    active = position < count && member < block.channels;
    channel = block.channel + min(member, block.channels - 1);
    slot = member * job.tiling.channel_pitch + position;
    const int64_t offset = job.input.at(0, channel, 0, inside) * job.element_bytes;
    x = block.x + offset;
    ref = block.ref + offset;
    scale = column == inside ? block.scale : 0;  // Beside the image there are zeros.
    x_pivot = block.pivot(job, block.x, channel);
    ref_pivot = block.pivot(job, block.ref, channel);
  }

  template <int kRows>
  using Rows = float[2 * kRows];  // Of x and of ref in turn.

  // Only starts the loads, so that other work can hide them. Above and below there are zeros.
  template <int kCount>
  __device__ void load(const Job& job, int top, float (&rows)[kCount]) const {
    constexpr int kRows = kCount / 2;
    const int stride = job.input.row_stride * job.element_bytes;
    const uint8_t *x_top = step_by(x, top, stride), *ref_top = step_by(ref, top, stride);
    with_storage(job, [&](auto storage) {
      using Storage = decltype(storage);
      const auto load_row = [&](int k) {
        rows[2 * k] = load_bits<Storage>(step_by(x_top, k, stride));
        rows[2 * k + 1] = load_bits<Storage>(step_by(ref_top, k, stride));
      };
      if (top >= 0 && top + kRows <= job.input.height) {
#pragma unroll
        for (int k = 0; k < kRows; ++k) load_row(k);
      } else {
#pragma unroll
        for (int k = 0; k < kRows; ++k) {
          rows[2 * k] = rows[2 * k + 1] = 0;
          if (static_cast<unsigned>(top + k) < job.input.height) load_row(k);
        }
      }
    });
  }

  // The sum and the difference of the two images in a decoded row, about their pivots.
  __device__ float2 combine(const float* rows, int k) const {
    const float a = fmaf(rows[2 * k], scale, -x_pivot);
    const float b = fmaf(rows[2 * k + 1], scale, -ref_pivot);
    return {a + b, a - b};
  }

  int position, channel, slot;
  bool active;
  const uint8_t* x;
  const uint8_t* ref;
  float scale, x_pivot, ref_pivot;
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

inline int shared_bytes(const Tiling& tiling) { return kRun * tiling.row_pitch * sizeof(float4); }

}  // namespace nppstats::ssim
