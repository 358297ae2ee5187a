// SSIM in terms of s = x + ref and d = x - ref:
//   (1 - 2 mean(d)^2 / (mean(s)^2 + mean(d)^2 + 2 C1)) (1 - 2 var(d) / (var(s) + var(d) + 2 C2)).
// That takes four blurs, not five, and equal images give exactly 1.
#pragma once

#include "ssim/block.cuh"
#include "ssim/variant.cuh"

namespace nppstats::ssim {

__device__ inline float weighted_add(float weight, float value, float sum) {
  return fmaf(weight, value, sum);
}

__device__ inline float4 weighted_add(float weight, float4 v, float4 sum) {
  return {fmaf(weight, v.x, sum.x), fmaf(weight, v.y, sum.y), fmaf(weight, v.z, sum.z),
          fmaf(weight, v.w, sum.w)};
}

// One axis of the window over `values[0]` to `values[kHalo]`. A gradient takes it reversed.
template <int kTaps, bool kReversed = false, class Value>
__device__ Value blur(const Axis& axis, const Value* values) {
  Value sum = values[kCentre];
#pragma unroll
  for (int k = kCentre - kTaps / 2; k <= kCentre + kTaps / 2; ++k) {
    if (k != kCentre) sum = weighted_add(axis.weights[kReversed ? kHalo - k : k], values[k], sum);
  }
  return sum;
}

// Hands `use(k, blurred)` the kRun windows that start at `row`, which is in shared memory.
template <int kTaps, bool kReversed = false, class Use>
__device__ void blur_across(const Job& job, const float4* row, Use use) {
  float4 values[kRun + kHalo];
#pragma unroll
  for (int k = 0; k < kRun + kHalo; ++k) {
    values[k] = row[k];
    if (k >= kHalo) use(k - kHalo, blur<kTaps, kReversed>(job.across, values + k - kHalo));
  }
}

// The weight of a column's kept pixels, for each set of those, negated if its centre is dropped.
__device__ inline void tabulate_coverages(const Job& job) {
  for (int kept = threadIdx.x; kept < kCoverages; kept += blockDim.x) {
    float ones[kWindow];
#pragma unroll
    for (int k = 0; k < kWindow; ++k) ones[k] = bit(kept, k);
    coverages()[kept] = blur<kWindow>(job.down, ones) * (2 * ones[kCentre] - 1);
  }
}

// The vertical sums of s, d and their squares, kRun rows at a time, from the input row `top` on.
// Where registers are short, the last rows are squared again.
template <class V, bool kKeepsSquares>
class VerticalMoments {
 public:
  template <class Inspect>
  __device__ VerticalMoments(const Job& job, const Block& block, const Column& column, int top,
                             Inspect inspect)
      : c2_(V::kMasked ? 0 : block.units.constant(job.k2)), next_(top + kHalo) {
    Rows<kHalo> first;
    column.load<false>(job, V::kMasked, top, first);
    load(job, column);
    pivots_ = block.pivots(job, V::kMasked, column.channel);
    if (column.position == 0 && column.active)
      header().pivots[column.channel - block.channel] = pivots_;
    kept_ = column.finish(job, block.units, V::kMasked, top, first, inspect);
    float2 variances[kHalo] = {};
    if constexpr (V::kSliced) column.read_variances<false>(job, top, variances);
#pragma unroll
    for (int k = 0; k < kHalo; ++k)
      above_[k] = with_squares(about_pivots(block, first, k, kept_), variances[k]);
  }

  __device__ void prefetch(const Job& job, const Column& column) const {
    column.prefetch(job, V::kSliced, next_);
  }

  __device__ void load(const Job& job, const Column& column) {
    column.load<true>(job, V::kMasked, next_, loading_);
    if (V::has(job, kHasWeights)) column.load_weights(job, next_ - kHalo, weights_);
    next_ += kRun;
  }

  // Uses up the rows of the last load, and hands `use_top(k, values)` each window's first row.
  // Returns, as bits, which of those are kept.
  template <class Inspect, class UseTop>
  __device__ unsigned step(const Job& job, const Block& block, const Column& column,
                           const Buffers& out, Inspect inspect, UseTop use_top) {
    const int top = next_ - kRun;
    float2 variances[kRun] = {};
    if (V::has(job, kHasWeights)) column.share(job, weights_, out.weights);
    if constexpr (V::kSliced) column.read_variances<true>(job, top, variances);
    const unsigned fresh = column.finish(job, block.units, V::kMasked, top, loading_, inspect);

    float4 values[kHalo + kRun];
#pragma unroll
    for (int k = 0; k < kHalo; ++k) {
      values[k] = kKeepsSquares ? above_[k] : with_squares({above_[k].x, above_[k].y}, {});
    }
#pragma unroll
    for (int k = 0; k < kRun; ++k) {
      values[kHalo + k] = with_squares(about_pivots(block, loading_, k, fresh), variances[k]);
      use_top(k, values[k]);
      out.sums[k * job.tiling.row_pitch + column.slot] = blur<V::kTaps>(job.down, values + k);
    }
#pragma unroll
    for (int k = 0; k < kHalo; ++k) above_[k] = values[kRun + k];
    if constexpr (!V::kMasked) return ~0u;
    const unsigned kept = kept_ | fresh << kHalo;
    kept_ = kept >> kRun;
    float coverage[kRun];
#pragma unroll
    for (int k = 0; k < kRun; ++k) coverage[k] = coverages()[(kept >> k) % kCoverages];
    column.share(job, coverage, out.coverage);
    return kept;
  }

 private:
  // s and d.
  template <int kRows>
  __device__ float2 about_pivots(const Block& block, const Rows<kRows>& rows, int k,
                                 unsigned kept) const {
    const float a = fmaf(rows.values[kX][k], block.units.scale, -pivots_.x);
    const float b = fmaf(rows.values[kRef][k], block.units.scale, -pivots_.y);
    return !V::kMasked || bit(kept, k) ? float2{a + b, a - b} : float2{};
  }

  // Without a mask, the denominator's constant rides along with the square of s, at no cost.
  __device__ float4 with_squares(float2 v, float2 variance) const {
    if constexpr (!V::kSliced) return {v.x, v.y, fmaf(v.x, v.x, c2_), v.y * v.y};
    return {v.x, v.y, fmaf(v.x, v.x, c2_ + variance.x), fmaf(v.y, v.y, variance.y)};
  }

  float2 pivots_;
  float c2_;
  int next_;
  unsigned kept_;
  float4 above_[kHalo];
  Rows<kRun> loading_;
  float weights_[kRun];
};

// A window's SSIM is (1 - 2 a) (1 - 2 b), with a = a_top / a_bottom and b likewise. Both parts of b
// still lack the factor `norm`, and rounding can leave b_top just below 0.
struct Window {
  __device__ Window(float2 mean, float2 mean_about_pivot, float c1, float b_top, float b_bottom,
                    float norm)
      : a_top(mean.y * mean.y),
        a_bottom(fmaf(mean.x, mean.x, a_top + c1)),
        b_top(b_top),
        b_bottom(b_bottom),
        norm(norm),
        mean(mean),
        mean_about_pivot(mean_about_pivot) {}

  // Half of 1 - SSIM, times b_bottom. Without luminance that is b_top.
  __device__ float deficit_top() const {
    return fmaf(a_top * reciprocal(a_bottom), fmaf(-2, b_top, b_bottom), b_top);
  }

  float a_top, a_bottom, b_top, b_bottom, norm;
  float2 mean, mean_about_pivot;  // Of s and d.
};

// The windows of a Run, from the vertical sums. A barrier must lie between the two constructors.
template <class V>
class HorizontalMoments {
 public:
  __device__ HorizontalMoments(const Job& job, const Block& block, const Run& run)
      : c1_(block.units.constant(job.k1)), c2_(block.units.constant(job.k2)) {
    const auto [x, ref] = header().pivots[run.channel - block.channel];
    pivot_ = {x + ref, x - ref};
  }

  // Calls `use(k, sums, window, weight)`. The weight is 0 if the window's centre is dropped.
  template <class Use>
  __device__ void step(const Job& job, const Run& run, const Buffers& in, Use use) const {
    float coverage[kHalo + kRun], sizes[kHalo + kRun];
    blur_across<V::kTaps>(job, in.sums + run.slot, [&](int k, float4 sums) {
      float norm = job.norm;
      float weight = V::has(job, kHasWeights) ? in.weights[run.slot + k] : 1;
      if constexpr (V::kMasked) {
#pragma unroll
        for (int j = k == 0 ? 0 : k + kHalo; j <= k + kHalo; ++j)
          sizes[j] = fabsf(coverage[j] = in.coverage[run.slot + j]);
        const float total = blur<kWindow>(job.across, sizes + k);
        // Whole windows are many, and would all share the rounding of their total.
        norm = total > (1 - 3e-7f) * job.total ? norm : reciprocal(total);
        sums.z = fmaf(c2_, total, sums.z);
        weight = coverage[k + kCentre] > 0 ? weight : 0;
      }
      const float s = sums.x * norm, d = sums.y * norm, b_top = fmaf(-d, sums.y, sums.w);
      const float b_bottom = fmaf(-s, sums.x, sums.z) + b_top;
      use(k, sums, Window({s + pivot_.x, d + pivot_.y}, {s, d}, c1_, b_top, b_bottom, norm),
          weight);
    });
  }

 private:
  float c1_, c2_;
  float2 pivot_;
};

}  // namespace nppstats::ssim
