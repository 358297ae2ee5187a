// The quick kernels are compiled for a few sets of features, since each that may be there costs.
#pragma once

#include <stdexcept>

#include "ssim/job.h"

namespace nppstats::ssim {

// It always has the features `kAlways`, and asks the job about `kMaybe`.
template <unsigned kAlways, unsigned kMaybe = 0, int kTapCount = kWindow>
struct Variant {
  static constexpr int kTaps = kTapCount;
  static constexpr bool kMasked = kAlways & kHasMask, kSliced = kAlways & kHasSlices;
  template <unsigned kFeatures>
  static constexpr bool kMay = (kAlways | kMaybe) & kFeatures;

  __device__ static bool has(const Job& job, Feature feature) {
    return kAlways & feature || kMaybe & feature & job.features;
  }

  static bool serves(const Job& job) {
    constexpr unsigned kOwnTaps = ((1u << kTaps) - 1) << (kWindow - kTaps) / 2;
    return (job.features & ~kMaybe) == kAlways && !((job.down.taps | job.across.taps) & ~kOwnTaps);
  }
};

// `kernel_of(variant)` for the first of these that serves the job.
template <class First, class... Others, class KernelOf>
auto first_to_serve(const Job& job, KernelOf kernel_of) {
  if constexpr (sizeof...(Others) > 0) {
    if (!First::serves(job)) return first_to_serve<Others...>(job, kernel_of);
  }
  if (!First::serves(job)) throw std::invalid_argument("SSIM has no kernel for these options");
  return kernel_of(First{});
}

}  // namespace nppstats::ssim
