// Redoes, for the gradient by x, the steps that backward.cu doubted.
#include "ssim/anchored.cuh"
#include "ssim/slopes.cuh"
#include "ssim/sums.cuh"

namespace nppstats::ssim {
namespace {

// Blurs the functions across, each moved from its window's centre to the anchor of the column that
// it is blurred to.
__device__ void blur_anchored(const Axis& axis, const float4* functions, const float4* anchors,
                              float4 (&blurred)[kRun]) {
#pragma unroll
  for (int k = 0; k < kRun; ++k) {
    const float4 own = anchors[k + kHalo];
    blurred[k] = {};
#pragma unroll
    for (int window = 0; window < kWindow; ++window) {
      const float4 f = functions[k + window], centre = anchors[k + window + kCentre];
      const float x = own.x - centre.x, ref = own.y - centre.y;
      const float4 moved = {f.x, f.y, evaluate(f, {x + ref, x - ref}).x};
      blurred[k] = add_tap(axis, kHalo - window, 1, moved, blurred[k]);
    }
  }
}

template <bool kGeneral>
__device__ void differentiate(const Job& job, const Block& block) {
  const Roles roles(job, block);
  const Column& column = roles.column;
  float4* const shared = Buffers(job, job.mask, 0).sums;
  float4 *const anchors = shared + roles.run.slot, *const functions =
                                                       Buffers(job, job.mask, 1).sums +
                                                       roles.run.slot;
  const auto is_redone = [&](int step) {
    return step >= 0 && step < block.steps && job.doubts[block.first + step];
  };

  float4 slopes[kHalo + kRun] = {};  // By the variances of a slice, and last by x.
  float total = 0;
#pragma unroll 1
  for (int step = block.step == 0 ? 0 : -1; step < block.steps; ++step) {
    const bool stores = is_redone(step);
    if (!stores && !is_redone(step + 1)) continue;
    const int top = block.top + step * kRun;
    const unsigned own = stores ? roles.own_windows(job, top) : 0;
    float4 held[kRun];
    const auto use = [&](int k, const Window& w, float weight) {
      const Slopes window(roles.cotangents, w, weight);
      total = bit(own, k) && weight != 0 ? total + window.deficit : total;
      held[k] = weight != 0 ? window.coefficients : float4{};
    };
    anchored_windows<kGeneral>(job, block, column, roles.run, top, roles.has_windows, use);
    if (roles.has_windows) {
#pragma unroll
      for (int k = 0; k < kRun; ++k) functions[k] = {held[k].x, held[k].y, held[k].z, anything()};
      roles.mend_edges(job, top, functions);
    }
    __syncthreads();
    if (roles.has_pixels) blur_anchored(job.across, functions, anchors, held);
    __syncthreads();
    if (roles.has_pixels) {
#pragma unroll
      for (int k = 0; k < kRun; ++k)
        anchors[kHalo + k] = {held[k].x, held[k].y, held[k].z, anything()};
    }
    __syncthreads();
    if (!roles.writes) continue;

    Patch pixels[kHalo + kRun];
    const unsigned kept = read_pixels<kGeneral>(job, block.units, column, top, pixels);
    const unsigned rows = stores ? bits_inside(top, kRun, job.input.height) : 0;
#pragma unroll
    for (int k = 0; k < kRun; ++k) {
      const float4 f = shared[k * job.tiling.row_pitch + column.slot];
      const float2 anchor = anchor_of<kGeneral>(job.down, pixels + k, kept >> k);
      slopes[k + kHalo] = {};
#pragma unroll
      for (int tap = 0; tap < kWindow; ++tap) {
        const float4 share = {f.x, f.y, evaluate(f, pixels[k + tap].less(anchor)).x};
        slopes[k + tap] = add_tap(job.down, tap, 1, share, slopes[k + tap]);
      }
      roles.store(job, block, kX, top, k, bit(rows, k), bit(kept, k) ? slopes[k].z : 0);
      if (kGeneral && job.by_variances)
        roles.store_by_variances(job, block, top, k, bit(rows, k), {slopes[k].x, slopes[k].y});
    }
#pragma unroll
    for (int k = 0; k < kHalo; ++k) slopes[k] = slopes[kRun + k];
    roles.halve_edges(job, block, top, rows);
  }
  if (job.sums) add_to_sums(job, block, 2 * total, job.sums);
}

template <bool kGeneral>
__global__ void __launch_bounds__(kMaxThreads, 1)
    backward_anchored(const __grid_constant__ Job job) {
  for_doubted_blocks(job, job.input, kHalo,
                     [&](const Block& block) { differentiate<kGeneral>(job, block); });
}

}  // namespace

void redo_backward(const Job& job, cudaStream_t stream) {
  const bool general = job.mask || job.weights || job.variances;
  launch_resident(general ? backward_anchored<true> : backward_anchored<false>, job, stream);
}

}  // namespace nppstats::ssim
