// From each thread's total to each channel's, in the slots that Python adds up.
#pragma once

#include "ssim/block.cuh"

namespace nppstats::ssim {

enum class Role { kRun, kColumn };

// Hands `use(slots, lane, sum)` each channel's sum, in all lanes of one warp. `slots` starts at the
// Block's first step.
template <Role kRole, class T, class Use>
__device__ void sum_by_channel(const Job& job, const Block& block, T total, T* out, Use use) {
  T* const shared = reinterpret_cast<T*>(Buffers(job, job.mask, 0).sums);
  __syncthreads();
  shared[threadIdx.x] = total;
  __syncthreads();
  const Tiling& t = job.tiling;
  const int count = kRole == Role::kRun ? t.runs * kRun : blockDim.x / t.group;
  const int lane = threadIdx.x % 32;
  for (int member = threadIdx.x / 32; member < block.channels; member += blockDim.x / 32) {
    T sum = 0;
#pragma unroll 1
    for (int k = lane; k < count; k += 32)
      sum += shared[kRole == Role::kRun ? member * count + k : k * t.group + member];
    for (int distance = 16; distance > 0; distance /= 2) sum += __shfl_xor_sync(~0u, sum, distance);
    const int64_t plane = int64_t{block.index} * job.channels + block.channel + member;
    use(out + plane * job.sums_per_channel + block.tile * t.steps + block.step, lane, sum);
  }
}

// The sum goes to the Block's first step, and zeros to its others and to the spares after the last.
template <Role kRole = Role::kRun, class T>
__device__ void store_sums(const Job& job, const Block& block, T total, T* out) {
  const int first = block.tile * job.tiling.steps + block.step;
  const bool is_last = first + block.steps == job.tiling.tiles * job.tiling.steps;
  const int count = is_last ? job.sums_per_channel - first : block.steps;
  sum_by_channel<kRole>(job, block, total, out, [&](T* slots, int lane, T sum) {
#pragma unroll 1
    for (int k = lane; k < count; k += 32) slots[k] = k == 0 ? sum : 0;
  });
}

__device__ inline void add_to_sums(const Job& job, const Block& block, float total, float* out) {
  sum_by_channel<Role::kRun>(job, block, total, out, [](float* slots, int lane, float sum) {
    if (lane == 0) *slots += sum;
  });
}

}  // namespace nppstats::ssim
