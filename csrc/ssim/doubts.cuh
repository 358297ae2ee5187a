// Finds the steps in which moments about one pivot cancel too much, for anchored.cuh to redo.
#pragma once

#include "ssim/moments.cuh"

namespace nppstats::ssim {

// A window's variances are off by up to 6e-7 of the squares that they are made from. Those of d
// weigh more, since their error is not scaled by 1 - SSIM.
__device__ inline float squares(float4 sums) { return fmaf(4, sums.w, sums.z); }

// Judges whether each window of a run is within 1e-3.
class MapAudit {
 public:
  // Where the constant outweighs the variances, 1 - SSIM is small, and so is its error.
  __device__ MapAudit(const Job& job, const Block& block)
      : allowance_(3 * job.most_cancellation * block.constant(job.k2) * reciprocal(job.norm)) {}

  __device__ void add(const Job& job, bool counts, float4 sums, const Window& w) {
    const float excess = fmaf(-job.most_cancellation, w.b_bottom, squares(sums));
    const int worse = max(worst_, __float_as_int(excess));  // As bits, a NaN beats any number.
    worst_ = counts ? worse : worst_;
  }

  __device__ bool passes() const { return __int_as_float(worst_) < allowance_; }

 private:
  float allowance_;
  int worst_ = 0;
};

// Judges the windows of a run by their mean, which is cheaper, and enough where they are added up.
class Audit {
 public:
  __device__ explicit Audit(unsigned windows) : windows_(windows) {}

  __device__ void add(int k, float4 sums, const Window& w) {
    const float more = fmaf(squares(sums), fabsf(reciprocal(w.b_bottom)), cancellation_);
    cancellation_ = windows_ >> k & 1 ? more : cancellation_;
  }

  // Where d is flat, all windows round alike, and a mean of many is no better than one.
  __device__ void check_for_bias(float4 sums, const Window& w) {
    if (w.b_top < 0x1p-20f * sums.w && sums.w > 16 * w.b_bottom) cancellation_ = INFINITY;
  }

  __device__ bool passes(const Job& job) const {
    return cancellation_ <= 6 * job.most_cancellation * __popc(windows_);
  }

 private:
  unsigned windows_;  // As bits, those that count.
  float cancellation_ = 0;
};

// The steps whose run this thread doubts. They lie in local memory, not in registers.
class Doubts {
 public:
  static constexpr uint32_t kSteps = 128;  // Steps this far apart are not told apart.

  __device__ void add(uint32_t step) { bits_[step % kSteps / 32] |= 1u << step % 32; }
  __device__ bool has(uint32_t step) const { return bits_[step % kSteps / 32] >> step % 32 & 1; }

  // Both are barriers, and answer for the whole thread block.
  __device__ bool any_has(uint32_t step) const { return __syncthreads_or(has(step)); }
  __device__ bool any() const {
    return __syncthreads_or(bits_[0] | bits_[1] | bits_[2] | bits_[3]);
  }

 private:
  uint32_t bits_[kSteps / 32] = {};
};

}  // namespace nppstats::ssim
