// Makes the next scale of MS-SSIM: the mean of the kept pixels of each 2x2, measured from black.
#pragma once

#include "ssim/anchored.cuh"

namespace nppstats::ssim {

// Those whose top row is from `top` to before `bottom`, kRun + 1 rows at most. The block has just
// read the pixels, so they come from its cache. Returns whether any mean needs a residual.
template <bool kResiduals>
__device__ bool halve_rows(const Job& job, const Block& block, bool masked, int top, int bottom) {
  constexpr int kRows = (kRun + 1) / 2;
  const Grid& in = job.input;
  const bool last_tile = block.tile + 1 == job.tiling.tiles;
  const int left = (block.left + 1) / 2, first_row = (top + 1) / 2;
  const int right = last_tile ? job.output.width : (block.left + block.width + 1) / 2;
  const int per_image = (right - left) * block.channels, rows = (bottom + 1) / 2 - first_row;
  const int last_row = in.height - 1 - 2 * first_row;
  float greatest = 0;
  for (int item = threadIdx.x; item < 2 * per_image; item += blockDim.x) {
    const int which = item >= per_image;
    const unsigned within = item - which * per_image;
    const int column = left + within / block.channels;
    const int channel = block.channel + within % block.channels;
    const int beside = 2 * column + 1 < in.width;
    // Of value k, where each 2x2 has four in a row. An odd side repeats its last pixel.
    const auto address = [&](const uint8_t* corner, const Grid& grid, int bytes, int k) {
      const uint8_t* start = corner + k % 2 * beside * grid.pixel_stride * bytes;
      return step_by(start, min(k / 2, last_row), grid.row_stride * bytes);
    };
    const Image& image = job.images[which];
    const uint8_t* source = block.pixel(job, which, channel, 2 * first_row, 2 * column);
    float values[4 * kRows], counts[kRows];
    read_values(job, image, block.units, values,
                [&](int k) { return address(source, in, image.bytes, k); });
    change_each(counts, [](float) { return 4; });
    if (masked) {
      const uint8_t* mask = block.mask(job, channel, 2 * first_row, 2 * column);
#pragma unroll
      for (int k = 0; k < 4 * kRows; ++k) {
        if (!__ldg(address(mask, job.mask_grid, 1, k))) values[k] = 0, counts[k / 4] -= 1;
      }
    }
    const int64_t start = job.output.at(block.index, channel, first_row, column);
    const int stride = 4 * job.output.row_stride;
#pragma unroll
    for (int k = 0; k < kRows; ++k) {
      const float* v = values + 4 * k;
      const float count = fmaxf(counts[k], 1);
      float mean = ((v[0] + v[1]) + (v[2] + v[3])) * (masked ? reciprocal(count) : 0.25f);
      greatest = fmaxf(greatest, fabsf(mean));
      if constexpr (kResiduals) {
        double sum = 0;
#pragma unroll
        for (int corner = 0; corner < 4; ++corner) {
          sum += v[corner];
          if (!image.residuals) continue;
          sum += residual(job, image, block.units, address(source, in, 4, 4 * k + corner),
                          v[corner] * block.units.scale);
        }
        const double exact = sum * (count == 3 ? 1.0 / 3 : reciprocal(count));
        mean = exact;
        if (k < rows) *step_by(job.residuals_out[which] + start, k, stride) = exact - mean;
      }
      if (k < rows) *step_by(job.images_out[which] + start, k, stride) = mean;
    }
  }
  return greatest * block.units.scale > block.units.large(job) / 2;
}

// The same for a step. The last one also takes the rows below the last window's first.
template <bool kResiduals>
__device__ bool halve_step(const Job& job, const Block& block, bool masked, int top) {
  const int bottom = top + kRun < job.windows.height ? top + kRun : job.input.height;
  bool needs_residuals = false;
#pragma unroll 1
  for (int row = top; row + row % 2 < bottom; row += kRun) {
    needs_residuals |= halve_rows<kResiduals>(job, block, masked, row, min(row + kRun, bottom));
  }
  return needs_residuals;
}

}  // namespace nppstats::ssim
