// Moments that depend on a window's own pixels alone, at about three times the cost.
//
// Each pass takes them about its own centre tap, and the law of total variance joins the passes.
// `kGeneral` code serves masks, weights and the slices of volumes too.
#pragma once

#include <cfloat>

#include "ssim/moments.cuh"

namespace nppstats::ssim {

// A pixel, or what is known of a patch about it.
struct Patch {
  float2 anchor;    // x and ref at that pixel.
  float2 offset;    // The means of s and d, less the anchor's.
  float2 variance;  // Of s and d.
  float weight;     // Of its kept pixels.

  // The same means less another anchor's. Large parts cancel before small ones are added.
  __device__ float2 less(float2 other) const {
    const float x = anchor.x - other.x, ref = anchor.y - other.y;
    return {x + ref + offset.x, x - ref + offset.y};
  }
};

// Leaves out a tap that is not the window's, since a weight of 0 would let a NaN through.
__device__ inline float4 add_tap(const Axis& axis, int tap, float factor, float4 value,
                                 float4 sum) {
  const float4 more = weighted_add(axis.weights[tap] * factor, value, sum);
  const bool counts = tap == kCentre || bit(axis.taps, tap);
  return {counts ? more.x : sum.x, counts ? more.y : sum.y, counts ? more.z : sum.z,
          counts ? more.w : sum.w};
}

template <bool kGeneral>
__device__ Patch join(const Axis& axis, const Patch* taps, float2 anchor) {
  const auto moments = [](float2 v, float2 variance) -> float4 {
    return {v.x, v.y, fmaf(v.x, v.x, variance.x), fmaf(v.y, v.y, variance.y)};
  };
  // The anchor is the centre's, unless that has no weight.
  float total = kGeneral ? taps[kCentre].weight : 1;
  float4 sums = moments(taps[kCentre].offset, taps[kCentre].variance);
  if constexpr (kGeneral) sums = weighted_add(total, sums, {});
#pragma unroll
  for (int k = 0; k < kWindow; ++k) {
    if (k == kCentre) continue;
    const float weight = kGeneral ? taps[k].weight : 1;
    sums = add_tap(axis, k, weight, moments(taps[k].less(anchor), taps[k].variance), sums);
    total += axis.weights[k] * weight;
  }
  const float norm = kGeneral ? reciprocal(fmaxf(total, FLT_MIN)) : axis.norm;
  const float s = sums.x * norm, d = sums.y * norm;
  return {anchor, {s, d}, {fmaf(sums.z, norm, -s * s), fmaf(sums.w, norm, -d * d)}, total};
}

// The pixel nearest to a column's centre among those that the window has and the mask keeps.
template <bool kGeneral>
__device__ float2 anchor_of(const Axis& axis, const Patch* taps, unsigned kept) {
  float2 anchor = taps[kCentre].anchor;
  if constexpr (kGeneral) {
#pragma unroll
    for (int distance = kCentre; distance >= 0; --distance) {
      if (bit(kept & axis.taps, kCentre - distance)) anchor = taps[kCentre - distance].anchor;
      if (bit(kept & axis.taps, kCentre + distance)) anchor = taps[kCentre + distance].anchor;
    }
  }
  return anchor;
}

// That of the float at an address in an image of means, which has the scaled value given.
__device__ inline float residual(const Reading& job, const Image& image, const Units& units,
                                 const uint8_t* address, float scaled) {
  if (!(fabsf(scaled) > units.large(job))) return 0;
  return __ldg(image.residuals + (address - image.data) / sizeof(float));
}

template <int kRows>
__device__ void add_residuals(const Reading& job, const Units& units, const Line& line, int top,
                              Patch (&pixels)[kRows]) {
#pragma unroll
  for (int k = 0; k < kRows; ++k) {
    const int row = mirror(top + k, job.input.height);
    const auto read = [&](int image, float scaled) {
      const uint8_t* address = step_by(line.images[image], row, 4 * job.input.row_stride);
      return units.scale * residual(job, job.images[image], units, address,
                                    fabsf(scaled) < kMostSquarable ? scaled : 0);
    };
    const float x = read(kX, pixels[k].anchor.x), ref = read(kRef, pixels[k].anchor.y);
    pixels[k].offset = {x + ref, x - ref};
  }
}

// Scaled, and clamped to where squares fit; NaN where that would hide how the two images differ.
// Returns the kept rows as bits. The others are 0.
template <bool kGeneral, bool kThroughDepth = false, int kRows>
__device__ unsigned read_pixels(const Reading& job, const Units& units, const Line& line, int top,
                                Patch (&pixels)[kRows]) {
  const bool masked = kGeneral && job.mask;
  Rows<kRows> rows;
  line.load<kThroughDepth>(job, masked, top, rows);
  const unsigned kept = line.finish(job, units, masked, top, rows, [](int, const auto&) {});
  auto& [xs, refs] = rows.values;
  float greatest = 0;
#pragma unroll
  for (int k = 0; k < kRows; ++k) {
    if (!bit(kept, k)) xs[k] = refs[k] = 0;
    greatest = fmaxf(greatest, fmaxf(fabsf(xs[k]), fabsf(refs[k])));
  }
  greatest *= units.scale;
  if (greatest > kMostSquarable) {
    const float most = fminf(kMostSquarable * reciprocal(units.scale), FLT_MAX);
#pragma unroll
    for (int k = 0; k < kRows; ++k) {
      float &x = xs[k], &ref = refs[k];
      const bool is_hidden = fminf(fabsf(x), fabsf(ref)) > most && x != ref;
      const float limit = is_hidden || isinf(x) || isinf(ref) ? NAN : most;
      x = fabsf(x) > most ? copysignf(limit, x) : x;
      ref = fabsf(ref) > most ? copysignf(limit, ref) : ref;
    }
  }
  float2 variances[kRows] = {};
  if (kGeneral && job.variances) line.read_variances<false>(job, top, variances);
#pragma unroll
  for (int k = 0; k < kRows; ++k) {
    const float2 anchor = {xs[k] * units.scale, refs[k] * units.scale};
    pixels[k] = {anchor, {}, variances[k], bit(kept, k) ? 1.0f : 0.0f};
    // As a variance, a NaN spoils its windows and no more, even where they have no weight.
    if (kGeneral && isnan(anchor.x + anchor.y)) pixels[k].anchor = {}, pixels[k].variance.y = NAN;
  }
  if constexpr (!kThroughDepth) {
    if (job.images[kX].residuals && greatest > units.large(job))
      add_residuals(job, units, line, top, pixels);
  }
  return kept;
}

// One step, in the same roles as the quick one. If `wanted`, hands `use(k, window, weight)` the
// windows of this thread's run, each with its centre for a pivot. The first buffer keeps the
// columns' anchors.
template <bool kGeneral, class Use>
__device__ void anchored_windows(const Job& job, const Block& block, const Column& column,
                                 const Run& run, int top, bool wanted, Use use) {
  const Buffers means(job, job.mask, 0), spreads(job, job.mask, 1);
  Patch taps[kHalo + kRun];
  if (column.active) {
    if (job.weights) {
      float weights[kRun];
      column.load_weights(job, top, weights);
      column.share(job, weights, means.weights);
    }
    const unsigned kept = read_pixels<kGeneral>(job, block.units, column, top, taps);
    column.prefetch(job, false, top + kHalo + kRun);
#pragma unroll
    for (int k = 0; k < kRun; ++k) {
      const auto [anchor, offset, variance, weight] =
          join<kGeneral>(job.down, taps + k, anchor_of<kGeneral>(job.down, taps + k, kept >> k));
      const int slot = k * job.tiling.row_pitch + column.slot;
      means.sums[slot] = {anchor.x, anchor.y, offset.x, offset.y};
      spreads.sums[slot] = {variance.x, variance.y, weight, taps[k + kCentre].weight};
    }
  }
  __syncthreads();
  if (wanted) {
    const float c1 = block.units.constant(job.k1), c2 = block.units.constant(job.k2);
    bool is_kept[kHalo + kRun];
#pragma unroll
    for (int k = 0; k < kHalo + kRun; ++k) {
      const float4 mean = means.sums[run.slot + k], spread = spreads.sums[run.slot + k];
      taps[k] = {{mean.x, mean.y}, {mean.z, mean.w}, {spread.x, spread.y}, spread.z};
      is_kept[k] = !kGeneral || spread.w != 0;
      const int first = k - kHalo;
      if (first < 0) continue;
      const Patch patch = join<kGeneral>(job.across, taps + first, taps[first + kCentre].anchor);
      const auto [s_variance, d_variance] = patch.variance;
      const float total = kGeneral ? patch.weight : job.total;
      const Window window(patch.less({}), patch.offset, c1, d_variance * total,
                          (s_variance + d_variance + c2) * total, reciprocal(total));
      const float weight = job.weights ? means.weights[run.slot + first] : 1;
      use(first, window, is_kept[first + kCentre] ? weight : 0);
    }
  }
  __syncthreads();
}

}  // namespace nppstats::ssim
