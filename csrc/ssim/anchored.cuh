// Moments that depend on a window's own pixels alone, at about three times the cost.
//
// Each pass takes them about its own centre tap, and the law of total variance joins the passes.
#pragma once

#include <cfloat>

#include "ssim/doubts.cuh"

namespace nppstats::ssim {

// A pixel, or what is known of a patch about it.
struct Patch {
  float2 anchor;    // x and ref at that pixel.
  float2 offset;    // The means of s and d, less the anchor's.
  float2 variance;  // Of s and d.

  // The same means less another anchor's. Large parts cancel before small ones are added.
  __device__ float2 less(float2 other) const {
    const float x = anchor.x - other.x, ref = anchor.y - other.y;
    return {x + ref + offset.x, x - ref + offset.y};
  }
};

template <int kWindow>
__device__ Patch join(const Job& job, const Patch* taps) {
  const Patch& centre = taps[kWindow / 2];
  const auto moments = [](float2 v, float2 variance) -> float4 {
    return {v.x, v.y, fmaf(v.x, v.x, variance.x), fmaf(v.y, v.y, variance.y)};
  };
  float4 terms[kWindow];
#pragma unroll
  for (int k = 0; k < kWindow; ++k) {
    terms[k] =
        moments(k == kWindow / 2 ? centre.offset : taps[k].less(centre.anchor), taps[k].variance);
  }
  const float4 sums = blur<kWindow>(job, terms);
  const float norm = job.axis_norm, s = sums.x * norm, d = sums.y * norm;
  return {centre.anchor, {s, d}, {fmaf(sums.z, norm, -s * s), fmaf(sums.w, norm, -d * d)}};
}

// That of x (0) or ref (1) at an address in a coarser scale, which has the scaled value given.
__device__ inline float residual(const Job& job, const Block& block, int image,
                                 const uint8_t* address, float scaled) {
  const auto* residuals = reinterpret_cast<const uint8_t*>(job.residuals[image]);
  const int64_t distance = residuals - (image ? job.ref : job.x);
  return fabsf(scaled) > block.large(job) ? load_bits<uint32_t>(address + distance) : 0;
}

// Scaled, and clamped to where squares fit; NaN where that would hide how the two images differ.
template <int kRows>
__device__ void read_pixels(const Job& job, const Block& block, const Column& column, int top,
                            Patch (&pixels)[kRows]) {
  Column::Rows<kRows> rows;
  column.load(job, top, rows);
  decode(job, rows);
  float greatest = 0;
#pragma unroll
  for (const float value : rows) greatest = fmaxf(greatest, fabsf(value));
  greatest *= block.scale;
  if (greatest > kMostSquarable) {
    const float most = fminf(kMostSquarable / block.scale, FLT_MAX);
#pragma unroll
    for (int k = 0; k < kRows; ++k) {
      float &x = rows[2 * k], &ref = rows[2 * k + 1];
      const bool is_hidden = fminf(fabsf(x), fabsf(ref)) > most && x != ref;
      const float limit = is_hidden || isinf(x) || isinf(ref) ? NAN : most;
      x = fabsf(x) > most ? copysignf(limit, x) : x;
      ref = fabsf(ref) > most ? copysignf(limit, ref) : ref;
    }
  }
#pragma unroll
  for (int k = 0; k < kRows; ++k) {
    pixels[k] = {{rows[2 * k] * column.scale, rows[2 * k + 1] * column.scale}, {}, {}};
  }
  if (!job.residuals[0] || greatest <= block.large(job)) return;
#pragma unroll
  for (int k = 0; k < kRows; ++k) {
    const auto read = [&](int image, const uint8_t* origin, float scaled) {
      const uint8_t* address = step_by(origin, top + k, 4 * job.input.row_stride);
      return column.scale *
             residual(job, block, image, address, fabsf(scaled) < kMostSquarable ? scaled : 0);
    };
    const float x = read(0, column.x, pixels[k].anchor.x),
                ref = read(1, column.ref, pixels[k].anchor.y);
    pixels[k].offset = {x + ref, x - ref};
  }
}

// One step, in the same roles as the quick one. Hands `use(k, window)` the windows of this thread's
// run if `wanted`, each with its centre for a pivot. The first buffer keeps the columns' anchors.
template <int kWindow, class Use>
__device__ void anchored_windows(const Job& job, const Block& block, const Column& column,
                                 const Run& run, int top, bool wanted, float4* shared, Use use) {
  constexpr int kTaps = kRun + kWindow - 1;
  float4* const variances = shared + job.tiling.buffer_size();
  Patch taps[kTaps];
  if (column.active) {
    read_pixels(job, block, column, top, taps);
    column.prefetch(job, top + kTaps);
#pragma unroll
    for (int k = 0; k < kRun; ++k) {
      const auto [anchor, offset, variance] = join<kWindow>(job, taps + k);
      const int slot = k * job.tiling.row_pitch + column.slot;
      shared[slot] = {anchor.x, anchor.y, offset.x, offset.y};
      variances[slot] = {variance.x, variance.y};
    }
  }
  __syncthreads();
  if (wanted) {
    const float c1 = block.constant(job.k1), c2 = block.constant(job.k2), total = 1 / job.norm;
#pragma unroll
    for (int k = 0; k < kTaps; ++k) {
      const float2* means = reinterpret_cast<const float2*>(shared + run.slot + k);
      taps[k] = Patch{means[0], means[1], reinterpret_cast<const float2&>(variances[run.slot + k])};
      const int first = k - (kWindow - 1);
      if (first < 0) continue;
      const Patch patch = join<kWindow>(job, taps + first);
      const auto [s_variance, d_variance] = patch.variance;
      use(first, Window(patch.less({}), patch.offset, c1, d_variance * total,
                        (s_variance + d_variance + c2) * total));
    }
  }
  __syncthreads();
}

}  // namespace nppstats::ssim
