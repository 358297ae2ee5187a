// From stored images to the values that SSIM is of: type, bounds, clip, border and mask.
#pragma once

#include <cuda_fp16.h>

#include "device_support.cuh"
#include "ssim/job.h"

namespace nppstats::ssim {

constexpr float kMostSquarable = 0x1p56f;  // Of scaled values.

__device__ inline int clamp(int value, int size) { return max(min(value, size - 1), 0); }

// Reflected at both ends, as often as a window can reach. Further out, any index inside.
__device__ inline int mirror(int index, int size) {
  return min(abs(size - 1 - abs(size - 1 - abs(index))), size - 1);
}

// As bits, those of `count` consecutive indices from `first` on that lie from 0 to before `size`.
__device__ inline unsigned bits_inside(int first, int count, int size) {
  const unsigned before_end = (1u << clamp(size - first, count + 1)) - 1;
  return before_end & (~0u << clamp(-first, count + 1));
}

// The data range of one image of the batch.
struct Units {
  __device__ Units(const Reading& job, uint32_t index) : index(index) {
    const float span = job.bounds[index].span;
    scale = __int_as_float(max(254 - (__float_as_int(span) >> 23), 1) << 23);
    scaled_range = span * scale;
  }

  // 2 C1 or 2 C2, scaled.
  __device__ float constant(float k) const { return 2 * (k * scaled_range) * (k * scaled_range); }

  // From this scaled size on, a float is too coarse for a mean, and comes with a residual.
  __device__ float large(const Reading& job) const { return 1024 * job.k2 * scaled_range; }

  uint32_t index;
  float scale;         // A power of two, from decoded values to those that are blurred,
  float scaled_range;  // and the data range among those.
};

// Only starts the loads. `address(k)` is that of value k, whose bits it leaves for `decode`.
template <int kCount, class Address>
__device__ void load_bits(const Image& image, float (&values)[kCount], Address address) {
  const auto load = [&](auto storage) {
#pragma unroll
    for (int k = 0; k < kCount; ++k)
      values[k] = __uint_as_float(__ldg(reinterpret_cast<const decltype(storage)*>(address(k))));
  };
  if (image.bytes == 4) return load(uint32_t{});
  if (image.bytes == 1) return load(uint8_t{});
  load(uint16_t{});
}

template <int kCount, class Change>
__device__ void change_each(float (&values)[kCount], Change change) {
#pragma unroll
  for (float& value : values) value = change(value);
}

// To floats within the bounds, as jax_nppstats/_core/reader.py makes them.
template <int kCount>
__device__ void decode(const Reading& job, const Image& image, const Units& units,
                       float (&values)[kCount]) {
  if (image.element == Element::kInteger) {
    const uint32_t zero = image.integer_zero;
    change_each(values, [=](float bits) {
      return __uint_as_float(__float_as_uint(bits) ^ zero) - __uint_as_float(zero);
    });
  } else if (image.element == Element::kFloat16) {
    change_each(values,
                [](float bits) { return __half2float(__ushort_as_half(__float_as_uint(bits))); });
  } else if (image.element == Element::kBfloat16) {
    change_each(values, [](float bits) { return __uint_as_float(__float_as_uint(bits) << 16); });
  }
  if (image.is_mapped) {
    const Bounds b = job.bounds[units.index];
    const float coarse = __uint_as_float(__float_as_uint(b.span * (1.0f / 255)) & ~0xffu);
    const float fine = fmaf(-255, coarse, b.span) * (1.0f / 255);
    change_each(values, [=](float level) { return fmaf(level, fine, fmaf(level, coarse, b.low)); });
  } else if (image.is_clipped) {
    const Bounds b = job.bounds[units.index];
    change_each(values, [=](float v) { return clip(v, b.low, b.high); });
  }
}

template <int kCount>
__device__ void measure_from_black(const Reading& job, const Units& units,
                                   float (&values)[kCount]) {
  if (!job.is_shifted) return;
  const float low = job.bounds[units.index].low;
  change_each(values, [=](float value) { return value - low; });
}

// All three in turn.
template <int kCount, class Address>
__device__ void read_values(const Reading& job, const Image& image, const Units& units,
                            float (&values)[kCount], Address address) {
  load_bits(image, values, address);
  decode(job, image, units, values);
  measure_from_black(job, units, values);
}

// Hands `read` a function from a column's top, its stride in bytes and k to the address of the
// column's row `top + k`, mirrored. A quick form, for rows that are all inside, doubles the code.
template <int kRows, bool kQuick, class Read>
__device__ void with_rows(int top, int height, Read read) {
  if (kQuick && top >= 0 && top + kRows <= height) {
    return read([=](auto* column, int stride, int k) {
      return step_by(step_by(column, top, stride), k, stride);
    });
  }
  int rows[kRows];
#pragma unroll
  for (int k = 0; k < kRows; ++k) rows[k] = mirror(top + k, height);
  read([&](auto* column, int stride, int k) { return step_by(column, rows[k], stride); });
}

// Consecutive pixels of a column.
template <int kRows>
struct Rows {
  float values[2][kRows];  // Of x and of ref.
  uint32_t mask[kRows];
};

// One column of one channel of both images.
struct Line {
  // Only starts the loads, so that other work can hide them.
  template <bool kQuick, int kRows>
  __device__ void load(const Reading& job, bool masked, int top, Rows<kRows>& rows) const {
    with_rows<kRows, kQuick>(top, job.input.height, [&](auto address) {
#pragma unroll
      for (int image = 0; image < 2; ++image) {
        const int stride = job.input.row_stride * job.images[image].bytes;
        load_bits(job.images[image], rows.values[image],
                  [&](int k) { return address(images[image], stride, k); });
      }
      if (!masked) return;
#pragma unroll
      for (int k = 0; k < kRows; ++k)
        rows.mask[k] = __ldg(address(mask, job.mask_grid.row_stride, k));
    });
  }

  // Makes values of what `load` gave, and returns the kept rows as bits. `inspect` sees the values
  // before they are measured from black.
  template <int kRows, class Inspect>
  __device__ unsigned finish(const Reading& job, const Units& units, bool masked, int top,
                             Rows<kRows>& rows, Inspect inspect) const {
    if (job.decodes) {
#pragma unroll
      for (int k = 0; k < 2; ++k) decode(job, job.images[k], units, rows.values[k]);
    }
    inspect(top, rows);
    unsigned padded = 0;
    if (job.is_shifted | (job.border == Border::kZeros)) {
#pragma unroll
      for (auto& values : rows.values) measure_from_black(job, units, values);
      if ((padded = zeros<kRows>(job, top))) {
#pragma unroll
        for (int k = 0; k < kRows; ++k) {
          if (bit(padded, k)) rows.values[kX][k] = rows.values[kRef][k] = 0;
        }
      }
    }
    if (!masked) return (1u << kRows) - 1;
    unsigned kept = padded;
#pragma unroll
    for (int k = 0; k < kRows; ++k) kept |= min(rows.mask[k], 1u) << k;
    return kept;
  }

  // As bits, the rows that are padding of zeros.
  template <int kRows>
  __device__ unsigned zeros(const Reading& job, int top) const {
    if (job.border != Border::kZeros) return 0;
    return ~(is_outside ? 0 : bits_inside(top, kRows, job.input.height)) & ((1u << kRows) - 1);
  }

  // A slice of a volume has a pair of variances for each float of x.
  __device__ const float2* variances(const Reading& job) const {
    return job.variances + (images[0] - job.images[0].data) / sizeof(float);
  }

  template <bool kQuick, int kRows>
  __device__ void read_variances(const Reading& job, int top, float2 (&values)[kRows]) const {
    const unsigned padded = zeros<kRows>(job, top);
    with_rows<kRows, kQuick>(top, job.input.height, [&](auto address) {
#pragma unroll
      for (int k = 0; k < kRows; ++k) {
        values[k] = {};
        if (!bit(padded, k))
          values[k] = __ldg(address(variances(job), 8 * job.input.row_stride, k));
      }
    });
  }

  // Asks the cache for kRun rows, at no cost in registers: each lane for one row of its warp's.
  __device__ void prefetch(const Reading& job, bool has_variances, int top) const {
    // Lanes from both ends of the warp, since its part of a row can lie in two lines.
    const int lane = threadIdx.x % 32, k = min(lane, 31 - lane);
    const int row = clamp(top + k, job.input.height);
    if (k >= kRun) return;
#pragma unroll
    for (int image = 0; image < 2; ++image)
      prefetch_line(step_by(images[image], row, job.input.row_stride * job.images[image].bytes));
    if (has_variances) prefetch_line(step_by(variances(job), row, 8 * job.input.row_stride));
  }

  const uint8_t* images[2];
  const uint8_t* mask;
  bool is_outside;
};

}  // namespace nppstats::ssim
