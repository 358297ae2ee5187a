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
  __device__ VerticalMoments(const Job& job, const Column& column, int top) : next_(top + kHalo) {
    Column::Rows<kHalo> first;
    column.load(job, top, first);
    prefetch(job, column);
    decode(job, first);
#pragma unroll
    for (int k = 0; k < kHalo; ++k) above_[k] = column.combine(first, k);
  }

  __device__ void prefetch(const Job& job, const Column& column) {
    column.load(job, next_, loading_);
    next_ += kRun;
  }

  // Uses up the rows of the last prefetch.
  __device__ void step(const Job& job, const Column& column, float4* shared) {
    decode(job, loading_);
    float4 values[kHalo + kRun];
#pragma unroll
    for (int k = 0; k < kHalo + kRun; ++k) {
      const auto [s, d] = k < kHalo ? above_[k] : column.combine(loading_, k - kHalo);
      values[k] = {s, d, s * s, d * d};
      if (k < kHalo) continue;
      const int row = k - kHalo;
      shared[row * job.tiling.row_pitch + column.slot] = blur<kWindow>(job, values + row);
    }
#pragma unroll
    for (int k = 0; k < kHalo; ++k) above_[k] = {values[kRun + k].x, values[kRun + k].y};
  }

 private:
  int next_;
  float2 above_[kHalo];
  Column::Rows<kRun> loading_;
};

__device__ inline float reciprocal(float value) {
  float result;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(value));
  return result;
}

// SSIM is (1 - 2 a) (1 - 2 b).
struct Ratios {
  float a, b;
  float a_reciprocal, b_reciprocal;  // Of their denominators; b's is still times Job::norm.
  float2 mean, mean_about_pivot;     // Of s and d.
};

class Formula {
 public:
  __device__ Formula(const Job& job, const Block& block, int channel) {
    const float x = block.pivot(job, block.x, channel), ref = block.pivot(job, block.ref, channel);
    const float origin =
        job.centred ? job.origin[int64_t{block.index} * job.channels + channel] : 0;
    pivot_ = {x + ref + 2 * origin * block.scale, x - ref};
    const float k1 = job.k1 * block.scaled_range, k2 = job.k2 * block.scaled_range;
    c1_ = 2 * k1 * k1;
    c2_ = 2 * k2 * k2 / job.norm;
  }

  __device__ Ratios ratios(const Job& job, float4 sums) const {
    Ratios r;
    r.mean_about_pivot = {sums.x * job.norm, sums.y * job.norm};
    r.mean = {r.mean_about_pivot.x + pivot_.x, r.mean_about_pivot.y + pivot_.y};
    const float squared = r.mean.y * r.mean.y;
    r.a_reciprocal = reciprocal(fmaf(r.mean.x, r.mean.x, squared + c1_));
    r.a = squared * r.a_reciprocal;
    const float s_variance = fmaf(-r.mean_about_pivot.x, sums.x, sums.z);
    const float d_variance = fmaxf(fmaf(-r.mean_about_pivot.y, sums.y, sums.w), 0);
    r.b_reciprocal = reciprocal(s_variance + d_variance + c2_);
    r.b = d_variance * r.b_reciprocal;
    return r;
  }

 private:
  float2 pivot_;
  float c1_, c2_;
};

}  // namespace nppstats::ssim
