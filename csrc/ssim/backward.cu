// The gradient of SSIM in one pass, with nothing kept from the forward one.
//
// A window's derivative by one of its pixels is the pixel's weight times a function linear in the
// pixel's s and d. So the kernel recomputes the moments, blurs those functions' coefficients with
// the same window, and evaluates the result at each pixel.
#include "cuda_check.h"
#include "ssim/moments.cuh"

namespace nppstats::ssim {
namespace {

// A quarter of: the slope in s, the slope in d, and the constant for x and for ref. For x the
// function is z + x s + y d, and for ref it is w + x s - y d.
__device__ float4 coefficients(const Job& job, const Ratios& r) {
  const float weight = job.luminance ? 1 : 0;
  const float structure_slope = fmaf(-2 * weight, r.a, 1) * r.b_reciprocal;
  const float luminance_slope = fmaf(-2, r.b, 1) * r.a_reciprocal * (weight * job.norm);
  const float s_slope = structure_slope * r.b, d_slope = s_slope - structure_slope;
  const float s_constant = luminance_slope * r.mean.x * r.a - r.mean_about_pivot.x * s_slope;
  const float d_constant =
      luminance_slope * fmaf(r.mean.y, r.a, -r.mean.y) - r.mean_about_pivot.y * d_slope;
  return {s_slope, d_slope, s_constant + d_constant, s_constant - d_constant};
}

// Zeroes the windows of a run that do not exist, and weighs the others by a cotangent map.
__device__ void weigh(const Job& job, const Block& block, int channel, int row, int first,
                      float4 (&run)[kRun]) {
  const int width = row >= 0 && row < job.windows.height ? job.windows.width : 0;
  if (first >= 0 && first + kRun <= width && !job.cotangent_is_map) return;
#pragma unroll
  for (int k = 0; k < kRun; ++k) {
    if (first + k < 0 || first + k >= width) run[k] = {};
  }
  if (!job.cotangent_is_map) return;
  const float* weights = job.cotangent + job.windows.at(block.index, channel, row, first);
#pragma unroll
  for (int k = 0; k < kRun; ++k) {
    const float g = first + k < 0 || first + k >= width ? 0 : weights[k * job.windows.pixel_stride];
    run[k] = {g * run[k].x, g * run[k].y, g * run[k].z, g * run[k].w};
  }
}

// As a branch, this would pull each row's arithmetic in after it and serialise the rows.
__device__ void store_if(bool condition, float* address, float value) {
  asm volatile(
      "{ .reg .pred p; setp.ne.b32 p, %0, 0; @p st.global.f32 [%1], %2; }" ::"r"(int{condition}),
      "l"(address), "f"(value));
}

template <int kWindow, bool kBoth>
__global__ void __launch_bounds__(kMaxThreads, 2) backward(const __grid_constant__ Job job) {
  constexpr int kHalo = kWindow - 1, kParts = kBoth ? 4 : 3;
  extern __shared__ float4 shared[];
  const Block block(job, job.input);
  const Column column(job, block, block.left - kHalo, block.width + 2 * kHalo);
  VerticalMoments<kWindow> vertical(job, column, block.top - kHalo);
  const Run run(job, block);
  const Formula formula(job, block, run.channel);
  const bool has_windows = run.active && run.position < block.width + kHalo;
  const bool has_pixels = run.active && run.position < block.width;
  const bool writes =
      column.active && column.position >= kHalo && column.position < block.width + kHalo;
  const int64_t plane = int64_t{block.index} * job.channels + column.channel;
  const float factor = 4 * block.scale * (job.cotangent_is_map ? 1 : job.cotangent[plane]);

  // The runs of one pass overwrite their input, so all read before any writes.
  float4 results[kRun];
  const auto exchange = [&](bool stores, int shift) {
    __syncthreads();
    if (stores) {
#pragma unroll
      for (int k = 0; k < kRun; ++k) {
        float4 result = results[k];
        if constexpr (!kBoth) asm("" : "=f"(result.w));  // Unused, so any register will do.
        shared[run.slot + shift + k] = result;
      }
    }
    __syncthreads();
  };

  float4 above[kHalo + kRun] = {};
  // `top` is both the first row of the step's first window, and the first pixel it completes.
  for (int top = block.top - kHalo; top < block.top + block.height; top += kRun) {
    if (column.active) vertical.step(job, column, shared);
    __syncthreads();

    if (has_windows) {
      blur_across<kWindow>(job, shared + run.slot, [&](int k, float4 sums) {
        results[k] = coefficients(job, formula.ratios(job, sums));
      });
      weigh(job, block, run.channel, top + run.row + job.padding,
            block.left - kHalo + run.position + job.padding, results);
    }
    exchange(has_windows, 0);
    if (has_pixels) {
      blur_across<kWindow, kParts>(job, shared + run.slot,
                                   [&](int k, float4 sums) { results[k] = sums; });
    }
    exchange(has_pixels, kHalo);

    Column::Rows<kRun> own;
    column.load(job, top, own);
    vertical.prefetch(job, column);
    if (writes) {
      decode(job, own);
      const int64_t start =
          job.input.at(block.index, column.channel, top, block.left - kHalo + column.position);
#pragma unroll
      for (int k = 0; k < kRun; ++k) {
        above[kHalo + k] = shared[k * job.tiling.row_pitch + column.slot];
        const float4 f = blur<kWindow, kParts>(job, above + k);
        const auto [s, d] = column.combine(own, k);
        const float for_x = factor * fmaf(f.y, d, fmaf(f.x, s, f.z));
        const float for_ref = factor * fmaf(f.y, -d, fmaf(f.x, s, f.w));
        const bool inside = static_cast<unsigned>(top + k - block.top) < block.height;
        const int stride = 4 * job.input.row_stride;
        store_if(inside, step_by(job.images_out[0] + start, k, stride), for_x);
        if constexpr (kBoth)
          store_if(inside, step_by(job.images_out[1] + start, k, stride), for_ref);
      }
#pragma unroll
      for (int k = 0; k < kHalo; ++k) above[k] = above[kRun + k];
    }
  }
}

template <int kWindow>
auto kernel_for(const Job& job) {
  return job.images_out[1] ? backward<kWindow, true> : backward<kWindow, false>;
}

}  // namespace

void launch_backward(Job job, cudaStream_t stream) {
  const uint32_t blocks = plan_strips(job, job.input.height, job.window - 1);
  const auto kernel = job.window == 11 ? kernel_for<11>(job) : kernel_for<7>(job);
  kernel<<<blocks, job.tiling.threads, shared_bytes(job.tiling), stream>>>(job);
  check_cuda(cudaGetLastError(), "the launch of the SSIM gradient kernel");
}

}  // namespace nppstats::ssim
