// Finds the steps in which moments about one pivot cancel too much, for anchored.cuh to redo.
#pragma once

#include <type_traits>

#include "ssim/moments.cuh"

namespace nppstats::ssim {

// How much more a window may cancel in a sum than in a map, since the errors average out.
constexpr float kSumsLeeway = 6;

// A window's variances are off by up to 6e-7 of the squares that they are made from. Those of d
// weigh more, since their error is not scaled by 1 - SSIM.
__device__ inline float squares(float4 sums) { return fmaf(4, sums.w, sums.z); }

// Where d is flat, all windows round alike, and a mean of many is no better than one.
__device__ inline bool is_biased(float4 sums, const Window& w) {
  return (w.b_top < 0x1p-20f * sums.w) & (sums.w > 16 * w.b_bottom);
}

// Judges each window of a run by itself. In a map, that keeps each within 1e-3.
template <class V>
class WindowAudit {
 public:
  // Where the constant outweighs the variances, 1 - SSIM is small, and so is its error.
  __device__ WindowAudit(const Job& job, const Block& block, unsigned) {
    const bool is_map = V::has(job, kMakesMap);
    most_ = job.most_cancellation * (is_map ? 1 : kSumsLeeway);
    allowance_ = is_map ? 3 * job.most_cancellation * block.units.constant(job.k2) : 0;
  }

  __device__ void add(int k, bool counts, float4 sums, const Window& w) {
    float limit = most_ * w.b_bottom;
    if constexpr (V::template kMay<kMakesMap>) limit += allowance_ * reciprocal(w.norm);
    const bool is_bias = k == 0 && is_biased(sums, w);
    fails_ |= counts & (!(squares(sums) < limit) | is_bias);
  }

  __device__ bool fails(const Job&) const { return fails_; }

 private:
  float most_, allowance_;
  bool fails_ = false;
};

// Judges the windows of a run by their mean, which is enough where they are added up alike.
class MeanAudit {
 public:
  // `windows` are, as bits, those that count.
  __device__ MeanAudit(const Job&, const Block&, unsigned windows) { count_ = __popc(windows); }

  __device__ void add(int k, bool counts, float4 sums, const Window& w) {
    if (k == 0 && is_biased(sums, w)) cancellation_ = INFINITY;
    const float more = fmaf(squares(sums), fabsf(reciprocal(w.b_bottom)), cancellation_);
    cancellation_ = counts ? more : cancellation_;
  }

  __device__ bool fails(const Job& job) const {
    return count_ > 0 && !(cancellation_ <= kSumsLeeway * job.most_cancellation * count_);
  }

 private:
  int count_;
  float cancellation_ = 0;
};

template <class V>
using Audit = std::conditional_t<V::template kMay<kHasMask | kHasWeights | kMakesMap>,
                                 WindowAudit<V>, MeanAudit>;

}  // namespace nppstats::ssim
