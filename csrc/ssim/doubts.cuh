// A Block's record of the steps that any of its threads doubts, and a sum over the others.
#pragma once

#include "ssim/block.cuh"

namespace nppstats::ssim {

// Steps count from -1, which is never added. A barrier must follow the constructor, and lie between
// a step's marks and the next step's `add`.
template <class Sum>
class Doubts {
 public:
  __device__ explicit Doubts(const Block& block) {
    for (int k = threadIdx.x; k <= block.steps + 1; k += blockDim.x) header().doubts[k] = k == 0;
  }

  __device__ static void mark(int step) {
    if (step >= 0) atomicOr(header().doubts + step + 1, 1);
  }

  // A step's sum waits for the next, since a vote at the barrier would hold up every warp.
  __device__ void add(int step, Sum sum) {
    if (!header().doubts[pending_step_ + 1]) total_ += pending_;
    pending_ = sum, pending_step_ = step;
  }

  // A barrier. It hands the record to the anchored kernel.
  __device__ Sum finish(const Job& job, const Block& block) {
    __syncthreads();
    for (int k = threadIdx.x; k < block.steps; k += blockDim.x)
      job.doubts[block.first + k] = header().doubts[k + 1];
    add(-1, {});
    return total_;
  }

 private:
  Sum total_{}, pending_{};
  int pending_step_ = -1;
};

}  // namespace nppstats::ssim
