// The gradient of SSIM in one pass, with nothing kept from the forward one.
//
// A window's derivative by one of its pixels is the pixel's weight times a function linear in the
// pixel's s and d. So the kernel recomputes the moments, blurs those functions' coefficients with
// the same window, and evaluates the result at each pixel.
#include "ssim/anchored.cuh"

namespace nppstats::ssim {
namespace {

// A quarter of: the slope in s, the slope in d, and the constant for x and for ref. For x the
// function is z + x s + y d, and for ref it is w + x s - y d.
__device__ float4 coefficients(const Job& job, const Window& w) {
  const float a_scale = job.luminance ? reciprocal(w.a_bottom) : 0,
              b_scale = reciprocal(w.b_bottom);
  const float a = w.a_top * a_scale, b = w.b_top * b_scale;
  const float structure_slope = fmaf(-2, a, 1) * b_scale;
  const float luminance_slope = fmaf(-2 * job.norm, b, job.norm) * a_scale;
  const float s_slope = structure_slope * b, d_slope = s_slope - structure_slope;
  const float s_constant = luminance_slope * w.mean.x * a - w.mean_about_pivot.x * s_slope;
  const float d_constant =
      luminance_slope * fmaf(w.mean.y, a, -w.mean.y) - w.mean_about_pivot.y * d_slope;
  return {s_slope, d_slope, s_constant + d_constant, s_constant - d_constant};
}

// What a thread does in a Block, whose steps start a window above and left of its pixels.
template <int kWindow>
struct Roles {
  static constexpr int kHalo = kWindow - 1;

  __device__ Roles(const Job& job, const Block& block)
      : column(job, block, block.top - kHalo, block.left - kHalo, block.width + 2 * kHalo),
        run(job, block),
        has_windows(run.active && run.position < block.width + kHalo),
        has_pixels(run.active && run.position < block.width),
        writes(column.active && column.position >= kHalo && column.position < block.width + kHalo),
        first_window(block.left - kHalo + run.position + job.padding) {
    const int end = min(job.windows.width, block.left + block.width + job.padding);
    in_reach = (1u << clamp(end - first_window, kRun + 1)) - (1u << clamp(-first_window, kRun + 1));
    const int64_t plane = int64_t{block.index} * job.channels + column.channel;
    factor = 4 * block.scale * (job.cotangent_is_map ? 1 : job.cotangent[plane]);
  }

  // As bits, those of the run that exist and reach the Block's pixels, in the step at `top`.
  __device__ unsigned windows(const Job& job, int top) const {
    return static_cast<unsigned>(top + run.row + job.padding) < job.windows.height ? in_reach : 0;
  }

  // Zeroes the coefficients of the run's other windows, and weighs these by a cotangent map.
  __device__ void weigh(const Job& job, const Block& block, int top, float4* coefficients) const {
    const unsigned exist = windows(job, top);
    if (exist == (1u << kRun) - 1 && !job.cotangent_is_map) return;
#pragma unroll
    for (int k = 0; k < kRun; ++k) {
      if (!(exist >> k & 1)) coefficients[k] = {};
    }
    if (!job.cotangent_is_map) return;
    const float* weights =
        job.cotangent +
        job.windows.at(block.index, run.channel, top + run.row + job.padding, first_window);
#pragma unroll
    for (int k = 0; k < kRun; ++k) {
      const float g = exist >> k & 1 ? weights[k * job.windows.pixel_stride] : 0;
      const float4 c = coefficients[k];
      coefficients[k] = {g * c.x, g * c.y, g * c.z, g * c.w};
    }
  }

  // The column's gradients in row k of the step at `top`.
  template <bool kBoth>
  __device__ void store(const Job& job, const Block& block, int top, int k, float2 slopes) const {
    const int64_t start =
        job.input.at(block.index, column.channel, top, block.left - kHalo + column.position);
    const bool inside = static_cast<unsigned>(top + k - block.top) < block.height;
    const int stride = 4 * job.input.row_stride;
    store_if(inside, step_by(job.images_out[0] + start, k, stride), factor * slopes.x);
    if constexpr (kBoth)
      store_if(inside, step_by(job.images_out[1] + start, k, stride), factor * slopes.y);
  }

  Column column;
  Run run;
  bool has_windows, has_pixels, writes;
  int first_window;
  unsigned in_reach;
  float factor;
};

// The values of a window's two functions at a pixel that lies this far from their pivot.
__device__ float2 evaluate(float4 f, float2 at) {
  return {fmaf(f.y, at.y, fmaf(f.x, at.x, f.z)), fmaf(f.y, -at.y, fmaf(f.x, at.x, f.w))};
}

template <bool kBoth>
__device__ float4 for_storing(float4 value) {
  if constexpr (!kBoth) asm("" : "=f"(value.w));  // Unused, so any register will do.
  return value;
}

// Blurs the functions across, each moved from its window's centre to the pixel that it is blurred
// to.
template <int kWindow, bool kBoth>
__device__ void blur_anchored(const Job& job, const float4* functions, const float4* anchors,
                              float4 (&blurred)[kRun]) {
#pragma unroll
  for (int k = 0; k < kRun; ++k) {
    const float4 own = anchors[k + kWindow - 1];
    float4 moved[kWindow];
#pragma unroll
    for (int tap = 0; tap < kWindow; ++tap) {
      const float4 f = functions[k + tap], centre = anchors[k + tap + kWindow / 2];
      const float x = own.x - centre.x, ref = own.y - centre.y;
      const float2 there = evaluate(f, {x + ref, x - ref});
      moved[tap] = {f.x, f.y, there.x, there.y};
    }
    blurred[k] = blur<kWindow, kBoth ? 4 : 3>(job, moved);
  }
}

// Redoes the pixels that doubted windows reach: those of the same step and of the next.
template <int kWindow, bool kBoth>
__device__ void redo(const Job& job, const Block& block, const Doubts& doubts, float4* shared) {
  constexpr int kHalo = kWindow - 1;
  const Roles<kWindow> roles(job, block);
  const Column& column = roles.column;
  float4 *const anchors = shared + roles.run.slot, *const windows =
                                                       anchors + job.tiling.buffer_size();

  float2 slopes[kHalo + kRun] = {};
  unsigned doubted = doubts.any_has(block.first);  // As bits: the next step, this one and the last.
#pragma unroll 1
  for (int step = 0, top = column.top; top < block.top + block.height; ++step, top += kRun) {
    doubted = (doubted << 1 | doubts.any_has(block.first + step + 1)) & 0b111;
    if (!doubted) continue;
    float4 held[kRun];
    anchored_windows<kWindow>(
        job, block, column, roles.run, top, roles.has_windows, shared,
        [&](int k, const Window& w) { held[k] = for_storing<kBoth>(coefficients(job, w)); });
    if (roles.has_windows) {
#pragma unroll
      for (int k = 0; k < kRun; ++k) windows[k] = held[k];
      roles.weigh(job, block, top, windows);
    }
    __syncthreads();
    if (roles.has_pixels) blur_anchored<kWindow, kBoth>(job, windows, anchors, held);
    __syncthreads();
    if (roles.has_pixels) {
#pragma unroll
      for (int k = 0; k < kRun; ++k) anchors[kHalo + k] = for_storing<kBoth>(held[k]);
    }
    __syncthreads();
    if (!roles.writes) continue;

    Patch pixels[kHalo + kRun];
    read_pixels(job, block, column, top, pixels);
#pragma unroll
    for (int k = 0; k < kRun; ++k) {
      const float4 f = shared[k * job.tiling.row_pitch + column.slot];
      slopes[k + kHalo] = {};
#pragma unroll
      for (int tap = 0; tap < kWindow; ++tap) {
        const float2 share = evaluate(f, pixels[k + tap].less(pixels[k + kWindow / 2].anchor));
        slopes[k + tap].x += job.weights[tap] * share.x;
        if constexpr (kBoth) slopes[k + tap].y += job.weights[tap] * share.y;
      }
      if (doubted & 0b110) roles.template store<kBoth>(job, block, top, k, slopes[k]);
    }
#pragma unroll
    for (int k = 0; k < kHalo; ++k) slopes[k] = slopes[kRun + k];
  }
}

template <int kWindow, bool kBoth>
__device__ void differentiate(const Job& job, const Block& block, Doubts& doubts, float4* shared) {
  constexpr int kHalo = kWindow - 1, kParts = kBoth ? 4 : 3;
  float4* const windows = shared + job.tiling.buffer_size();
  const Roles<kWindow> roles(job, block);
  const Column& column = roles.column;
  const Run& run = roles.run;
  VerticalMoments<kWindow> vertical(job, block, column);
  const Formula formula(job, block, run.channel);

  float4 above[kHalo + kRun] = {};
  // `top` is both the first row of the step's first window, and the first pixel it completes.
  for (int top = column.top; top < block.top + block.height; top += kRun) {
    float2 pixels[kRun];
    if (column.active) {
      vertical.step(job, column, shared, [&](int k, float4 v) { pixels[k] = {v.x, v.y}; });
    }
    vertical.prefetch(job, column);
    __syncthreads();

    if (roles.has_windows) {
      Audit audit(roles.windows(job, top));
      blur_across<kWindow>(job, shared + run.slot, [&](int k, float4 sums) {
        const Window w = formula.window(job, sums);
        audit.add(k, sums, w);
        windows[run.slot + k] = for_storing<kBoth>(coefficients(job, w));
      });
      if (!audit.passes(job)) doubts.add(block.first + (top - column.top) / kRun);
      roles.weigh(job, block, top, windows + run.slot);
    }
    __syncthreads();

    if (roles.has_pixels) {
      blur_across<kWindow, kParts>(job, windows + run.slot, [&](int k, float4 sums) {
        shared[run.slot + kHalo + k] = for_storing<kBoth>(sums);
      });
    }
    vertical.load(job, column);
    __syncthreads();

    if (roles.writes) {
#pragma unroll
      for (int k = 0; k < kRun; ++k) {
        above[kHalo + k] = shared[k * job.tiling.row_pitch + column.slot];
        const float4 f = blur<kWindow, kParts>(job, above + k);
        roles.template store<kBoth>(job, block, top, k, evaluate(f, pixels[k]));
      }
#pragma unroll
      for (int k = 0; k < kHalo; ++k) above[k] = above[kRun + k];
    }
  }
}

template <int kWindow, bool kBoth>
__global__ void __launch_bounds__(kMaxThreads, 1) backward(const __grid_constant__ Job job) {
  extern __shared__ float4 shared[];
  const auto in_turn = [&](auto work) {
    for_each_block(job, job.input, kWindow - 1, job.block_steps, work);
  };
  Doubts doubts;
  in_turn([&](const Block& block) { differentiate<kWindow, kBoth>(job, block, doubts, shared); });
  // In a loop of its own, or the first would spill.
  if (doubts.any())
    in_turn([&](const Block& block) { redo<kWindow, kBoth>(job, block, doubts, shared); });
}

template <int kWindow>
auto backward_for(const Job& job) {
  return job.images_out[1] ? backward<kWindow, true> : backward<kWindow, false>;
}

}  // namespace

void launch_backward(const Job& job, cudaStream_t stream) {
  launch_resident(job.window == 11 ? backward_for<11>(job) : backward_for<7>(job), job, stream);
}

}  // namespace nppstats::ssim
