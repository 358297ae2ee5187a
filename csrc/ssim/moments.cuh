// SSIM in terms of s = x + ref and d = x - ref:
//   (1 - 2 mean(d)^2 / (mean(s)^2 + mean(d)^2 + 2 C1)) (1 - 2 var(d) / (var(s) + var(d) + 2 C2)).
// That takes four blurs, not five, and equal images give exactly 1.
#pragma once

#include "ssim/block.cuh"

namespace nppstats::ssim {

// One axis of the window over `values[0]` to `values[kWindow - 1]`, for the first kParts of each.
template <int kWindow, int kParts = 4>
__device__ float4 blur(const Job& job, const float4* values) {
  float4 sum = values[kWindow / 2];
#pragma unroll
  for (int k = 0; k < kWindow; ++k) {
    if (k == kWindow / 2) continue;
    const float weight = job.weights[k < kWindow / 2 ? k : kWindow - 1 - k];
    sum.x = fmaf(weight, values[k].x, sum.x);
    sum.y = fmaf(weight, values[k].y, sum.y);
    sum.z = fmaf(weight, values[k].z, sum.z);
    if constexpr (kParts == 4) sum.w = fmaf(weight, values[k].w, sum.w);
  }
  return sum;
}

// Hands `use(k, blurred)` the kRun windows that start at `row`, which is in shared memory.
template <int kWindow, int kParts = 4, class Use>
__device__ void blur_across(const Job& job, const float4* row, Use use) {
  float4 values[kRun + kWindow - 1];
#pragma unroll
  for (int k = 0; k < kRun + kWindow - 1; ++k) {
    values[k] = row[k];
    const int first = k - (kWindow - 1);
    if (first >= 0) use(first, blur<kWindow, kParts>(job, values + first));
  }
}

// The vertical sums of s, d and their squares, kRun rows at a time.
template <int kWindow>
class VerticalMoments {
  static constexpr int kHalo = kWindow - 1;

 public:
  __device__ VerticalMoments(const Job& job, const Block& block, const Column& column)
      : c2_(block.constant(job.k2)), next_(column.top + kHalo) {
    Column::Rows<kHalo> first;
    column.load(job, column.top, first);
    load(job, column);
    decode(job, first);
#pragma unroll
    for (int k = 0; k < kHalo; ++k) above_[k] = column.combine(first, k);
  }

  __device__ void prefetch(const Job& job, const Column& column) const {
    column.prefetch(job, next_);
  }

  __device__ void load(const Job& job, const Column& column) {
    column.load(job, next_, loading_);
    next_ += kRun;
  }

  // Uses up the rows of the last load, and hands `use_top(k, values)` each window's first row.
  template <class UseTop>
  __device__ void step(const Job& job, const Column& column, float4* shared, UseTop use_top) {
    decode(job, loading_);
    float4 values[kHalo + kRun];
#pragma unroll
    for (int k = 0; k < kHalo; ++k) values[k] = with_squares(above_[k]);
#pragma unroll
    for (int k = 0; k < kRun; ++k) {
      values[kHalo + k] = with_squares(column.combine(loading_, k));
      use_top(k, values[k]);
      shared[k * job.tiling.row_pitch + column.slot] = blur<kWindow>(job, values + k);
    }
#pragma unroll
    for (int k = 0; k < kHalo; ++k) above_[k] = {values[kRun + k].x, values[kRun + k].y};
  }

 private:
  // The denominator's constant rides along with the square of s, where adding it is free.
  __device__ float4 with_squares(float2 v) const {
    return {v.x, v.y, fmaf(v.x, v.x, c2_), v.y * v.y};
  }

  float c2_;
  int next_;
  float2 above_[kHalo];  // Squaring these again is cheaper than keeping the squares.
  Column::Rows<kRun> loading_;
};

// A window's SSIM is (1 - 2 a) (1 - 2 b), with a = a_top / a_bottom and b likewise. Both parts of b
// still lack the factor Job::norm, and rounding can leave b_top just below 0.
struct Window {
  __device__ Window(float2 mean, float2 mean_about_pivot, float c1, float b_top, float b_bottom)
      : a_top(mean.y * mean.y),
        a_bottom(fmaf(mean.x, mean.x, a_top + c1)),
        b_top(b_top),
        b_bottom(b_bottom),
        mean(mean),
        mean_about_pivot(mean_about_pivot) {}

  float a_top, a_bottom, b_top, b_bottom;
  float2 mean, mean_about_pivot;  // Of s and d.
};

class Formula {
 public:
  __device__ Formula(const Job& job, const Block& block, int channel)
      : c1_(block.constant(job.k1)) {
    const auto [x, ref] = block.pivots(job, channel);
    pivot_ = {x + ref, x - ref};
  }

  __device__ Window window(const Job& job, float4 sums) const {
    const float s = sums.x * job.norm, d = sums.y * job.norm, b_top = fmaf(-d, sums.y, sums.w);
    return {{s + pivot_.x, d + pivot_.y}, {s, d}, c1_, b_top, fmaf(-s, sums.x, sums.z) + b_top};
  }

 private:
  float c1_;
  float2 pivot_;
};

}  // namespace nppstats::ssim
