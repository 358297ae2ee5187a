// Picks the kernel for a reduction.
#pragma once

#include "pointwise/columns.cuh"
#include "pointwise/runs.cuh"

namespace nppstats::pointwise {

template <class T>
void launch(const Reduction& job, cudaStream_t stream) {
  if (job.separate_channels > kFewChannels) return launch_columns<T>(job, stream);
  constexpr void (*kByChannels[])(const Reduction&, cudaStream_t) = {
      launch_runs<T, kWide>, launch_runs<T, 1>, launch_runs<T, 2>, launch_runs<T, 3>,
      launch_runs<T, 4>};
  kByChannels[job.channels > kFewChannels ? kWide : job.channels](job, stream);
}

}  // namespace nppstats::pointwise
