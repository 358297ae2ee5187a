// Makes the next scale of MS-SSIM.
#pragma once

#include "ssim/anchored.cuh"

namespace nppstats::ssim {

// The 2x2 means whose top row is from `top` to before `bottom`, kRun + 1 rows at most. The block
// has just read those pixels, so they come from its cache. Returns whether any needs a residual.
template <bool kResiduals>
__device__ bool halve_rows(const Job& job, const Block& block, int top, int bottom) {
  constexpr int kRows = (kRun + 1) / 2;
  const Grid& in = job.input;
  const bool last_tile = block.tile + 1 == job.tiling.tiles;
  const int left = (block.left + 1) / 2, first_row = (top + 1) / 2;
  const int right = last_tile ? job.halved.width : (block.left + block.width + 1) / 2;
  const int per_image = (right - left) * block.channels, rows = (bottom + 1) / 2 - first_row;
  const bool integers = job.element == Element::kUint8 || job.element == Element::kUint16;
  float greatest = 0;
  for (int item = threadIdx.x; item < 2 * per_image; item += blockDim.x) {
    const bool second = item >= per_image;
    const unsigned within = second ? item - per_image : item;
    const int column = left + within / block.channels;
    const int channel = block.channel + within % block.channels;
    const int beside = 2 * column + 1 < in.width ? in.pixel_stride * job.element_bytes : 0;
    const int last_row = in.height - 1 - 2 * first_row;
    const uint8_t* source = (second ? block.ref : block.x) +
                            in.at(0, channel, 2 * first_row, 2 * column) * job.element_bytes;
    float values[4 * kRows];
    with_storage(job, [&](auto storage) {
#pragma unroll
      for (int k = 0; k < 2 * kRows; ++k) {
        const int row = min(k, last_row), stride = in.row_stride * sizeof(storage);
        values[2 * k] = load_bits<decltype(storage)>(step_by(source, row, stride));
        values[2 * k + 1] = load_bits<decltype(storage)>(step_by(source + beside, row, stride));
      }
    });
    decode(job, values);
    // Subnormal integers come back to their values by two factors, since 2^149 is no float.
    const float before = integers ? 0x1p127f : 1, after = integers ? 0x1p20f : 0.25f;
    const int64_t start = job.halved.at(block.index, channel, first_row, column);
    const int stride = 4 * job.halved.row_stride;
#pragma unroll
    for (int k = 0; k < kRows; ++k) {
      const float* v = values + 4 * k;
      float mean = ((v[0] + v[1]) + (v[2] + v[3])) * before * after;
      greatest = fmaxf(greatest, fabsf(mean));
      if constexpr (kResiduals) {
        double sum = 0;
#pragma unroll
        for (int corner = 0; corner < 4; ++corner) {
          const uint8_t* address = step_by(source + corner % 2 * beside,
                                           min(2 * k + corner / 2, last_row), 4 * in.row_stride);
          sum += v[corner];
          if (job.residuals[0])
            sum += residual(job, block, second, address, v[corner] * block.scale);
        }
        const double exact = sum * before * after;
        mean = exact;
        if (k < rows) *step_by(job.residuals_out[second] + start, k, stride) = exact - mean;
      }
      if (k < rows) *step_by(job.images_out[second] + start, k, stride) = mean;
    }
  }
  return greatest * (integers ? 0x1p-22f : block.scale) > block.large(job) / 2;
}

// The same for a step. The last one also takes the rows below the last window's first.
template <bool kResiduals>
__device__ bool halve_step(const Job& job, const Block& block, int top) {
  const int bottom = top + kRun < job.windows.height ? top + kRun : job.input.height;
  bool needs_residuals = false;
#pragma unroll 1
  for (int row = top; row + row % 2 < bottom; row += kRun) {
    needs_residuals |= halve_rows<kResiduals>(job, block, row, min(row + kRun, bottom));
  }
  return needs_residuals;
}

}  // namespace nppstats::ssim
