// What both backward kernels share.
//
// A window's derivative by one of its pixels is the pixel's weight times a function linear in the
// pixel's s and d. So a kernel makes the moments, blurs those functions' coefficients with the same
// window, and evaluates the result at each pixel.
//
// A reflected border needs no second pass. Reflection continues the windows beyond the edge as it
// does the pixels, and a pixel gets from those what its mirror image gets from the real ones. Only
// the edge is its own image: a window on it counts twice, and a pixel on it half.
#pragma once

#include "ssim/moments.cuh"

namespace nppstats::ssim {

// A quarter of: the slope in s, the slope in d, and the constant for x and for ref. For x the
// function is z + x s + y d, and for ref it is w + x s - y d.
struct Slopes {
  // `cotangents` are of the window's SSIM, and of that without luminance.
  __device__ Slopes(float2 cotangents, const Window& w, float weight) {
    const float a_scale = reciprocal(w.a_bottom), b_scale = reciprocal(w.b_bottom);
    const float a = w.a_top * a_scale, b = w.b_top * b_scale;
    const float by_structure = fmaf(-2 * cotangents.x, a, cotangents.x + cotangents.y);
    const float structure_slope = by_structure * b_scale * weight, share = cotangents.x * w.norm;
    const float luminance_slope = fmaf(-2 * share, b, share) * a_scale * weight;
    const float s_slope = structure_slope * b, d_slope = s_slope - structure_slope;
    const float s_constant = luminance_slope * w.mean.x * a - w.mean_about_pivot.x * s_slope;
    const float d_constant =
        luminance_slope * fmaf(w.mean.y, a, -w.mean.y) - w.mean_about_pivot.y * d_slope;
    coefficients = {s_slope, d_slope, s_constant + d_constant, s_constant - d_constant};
    deficit = fmaf(by_structure, b, a) * weight;
  }

  float4 coefficients;
  float deficit;  // Half of 1 - SSIM, weighted, if the cotangents are 1 and 0.
};

// The values of a window's two functions at a pixel that lies this far from their pivot.
__device__ inline float2 evaluate(float4 f, float2 at) {
  return {fmaf(f.y, at.y, fmaf(f.x, at.x, f.z)), fmaf(f.y, -at.y, fmaf(f.x, at.x, f.w))};
}

// The same for x. A pixel that only windows of no weight reach may be NaN, and gets 0.
__device__ inline float evaluate_weighted(float4 f, float2 at) {
  return (f.x == 0) & (f.y == 0) ? f.z : evaluate(f, at).x;
}

// How far windows continue beyond the real ones.
__device__ inline int reach(const Reading& job) {
  return job.border == Border::kReflect ? kCentre : 0;
}

// How often the window at a mirrored index counts, or the reciprocal for a pixel.
__device__ inline float repeats(const Reading& job, int index, int size) {
  return (job.border == Border::kReflect) & ((index == 0) | (index == size - 1)) ? 2 : 1;
}

// What a thread does in a Block. A step's `top` is both the first row of its first window, and the
// first row of pixels that it completes, with the windows of the step before.
struct Roles {
  __device__ Roles(const Job& job, const Block& block)
      : column(job, block, block.left - kHalo, block.width + 2 * kHalo),
        run(job, block),
        has_windows(run.active && run.position < block.width + kHalo),
        has_pixels(run.active && run.position < block.width),
        writes(column.active && column.position >= kHalo && column.position < block.width + kHalo) {
    const int first_window = block.left - kHalo + run.position + job.across.padding;
#pragma unroll 1
    for (int k = 0; k < kRun && reach(job); ++k)
      on_edge_ |= (repeats(job, mirror(first_window + k, job.windows.width), job.windows.width) > 1)
                  << k;
    in_reach_ = bits_inside(run.position, kRun, block.width + kHalo) &
                bits_inside(first_window + reach(job), kRun, job.windows.width + 2 * reach(job));
    centred_ = in_reach_ & bits_inside(run.position - kCentre, kRun, block.width);
    const int64_t plane = int64_t{block.at.image[kCotangents]} * job.channels + run.channel;
    cotangents = job.cotangents ? job.cotangents[plane] : float2{1, 0};
    // For slices, depth.cu scales what it makes of the gradients.
    factor_ = (job.variances ? 4 : 4 * block.units.scale) *
              reciprocal(repeats(job, block.left - kHalo + column.position, job.input.width));
  }

  // As bits, those of the run that exist and reach the Block's pixels.
  __device__ unsigned windows(const Job& job, int top) const {
    const unsigned row = top + run.row + job.down.padding + reach(job);
    return row < job.windows.height + 2 * reach(job) ? in_reach_ : 0;
  }

  // Those of them that are this Block's to add up.
  __device__ unsigned own_windows(const Job& job, int top) const {
    return static_cast<unsigned>(top + run.row + job.down.padding) < job.windows.height ? centred_
                                                                                        : 0;
  }

  // Zeroes the coefficients of the run's other windows, and doubles those on a reflected edge.
  __device__ void mend_edges(const Job& job, int top, float4* coefficients) const {
    const unsigned exist = windows(job, top);
    const int row = top + run.row + job.down.padding;
    if (exist != (1u << kRun) - 1) {
#pragma unroll
      for (int k = 0; k < kRun; ++k) {
        if (!bit(exist, k)) coefficients[k] = {};
      }
    }
    if (!reach(job)) return;
    const float down = repeats(job, mirror(row, job.windows.height), job.windows.height);
    for (unsigned doubled = down > 1 ? exist : exist & on_edge_; doubled; doubled &= doubled - 1) {
      const int k = __ffs(doubled) - 1;
      coefficients[k] = weighted_add(down * (1 + (on_edge_ >> k & 1)), coefficients[k], {});
    }
  }

  // Where the column's gradients start.
  __device__ int64_t start(const Job& job, const Block& block, int top) const {
    return job.output.at(block.index, column.channel, top, block.left - kHalo + column.position);
  }

  // Row k of the step's gradient by an image.
  __device__ void store(const Job& job, const Block& block, int image, int top, int k, bool wanted,
                        float slope) const {
    float* out = job.images_out[image] + start(job, block, top);
    store_if(wanted, step_by(out, k, 4 * job.output.row_stride), factor_ * slope);
  }

  __device__ void store_by_variances(const Job& job, const Block& block, int top, int k,
                                     bool wanted, float2 slopes) const {
    float2* out = step_by(job.by_variances + start(job, block, top), k, 8 * job.output.row_stride);
    store_if(wanted, out, {factor_ * slopes.x, factor_ * slopes.y});
  }

  // After the stores of the rows `stored`, given as bits.
  __device__ void halve_edges(const Job& job, const Block& block, int top, unsigned stored) const {
    if (!reach(job)) return;
    unsigned edges = (bits_inside(top, kRun, 1) | bits_inside(top + 1 - job.input.height, kRun, 1));
#pragma unroll 1
    for (edges &= stored; edges; edges &= edges - 1) {
      const int64_t at = start(job, block, top + __ffs(edges) - 1);
      job.images_out[kX][at] /= 2;
      if (job.images_out[kRef]) job.images_out[kRef][at] /= 2;
      if (job.by_variances) job.by_variances[at].x /= 2, job.by_variances[at].y /= 2;
    }
  }

  Column column;
  Run run;
  bool has_windows, has_pixels, writes;
  float2 cotangents;

 private:
  unsigned in_reach_, centred_, on_edge_ = 0;  // As bits, of the run's windows.
  float factor_;
};

}  // namespace nppstats::ssim
