// What both forward kernels, the quick and the anchored, do with a Block's windows.
#pragma once

#include "ssim/moments.cuh"

namespace nppstats::ssim {

__device__ inline Column input_column(const Job& job, const Block& block) {
  return {job, block, block.left - job.across.padding, block.width + kHalo};
}

// As bits, since one instruction turns several of those into predicates.
__device__ inline unsigned windows_of(const Block& block, const Run& run) {
  return run.active ? bits_inside(run.position, kRun, block.width) : 0;
}

// Halves of 1 - SSIM, with and without luminance, weighted and added up.
struct Deficits {
  __device__ void add(bool counts, const Window& w, float weight) {
    const float scale = reciprocal(w.b_bottom) * weight;
    const Deficits more = {fmaf(w.deficit_top(), scale, whole), fmaf(w.b_top, scale, structure)};
    whole = counts ? more.whole : whole;
    structure = counts ? more.structure : structure;
  }

  __device__ void operator+=(const Deficits& more) {
    whole += more.whole, structure += more.structure;
  }

  float whole = 0, structure = 0;
};

// A step's map goes from the Runs through shared memory, so that the stores are coalesced.
__device__ inline void store_map(const Job& job, const Block& block, const Column& column, int top,
                                 const float4* values) {
  __syncthreads();
  if (!column.active || column.position >= block.width) return;
  float* out =
      job.map + job.windows.at(block.index, column.channel, top, block.left + column.position);
#pragma unroll
  for (int k = 0; k < kRun; ++k) {
    if (top + k >= job.windows.height) break;
    *step_by(out, k, 4 * job.windows.row_stride) = values[k * job.tiling.row_pitch + column.slot].x;
  }
}

}  // namespace nppstats::ssim
