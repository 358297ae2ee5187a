// The window's pass through the depth of a volume, and the gradient's way back.
//
// It leaves slices of means and variances, which the other kernels take as they do images.
#include <cuda/cmath>

#include "cuda_check.h"
#include "ssim/anchored.cuh"
#include "ssim/slopes.cuh"

namespace nppstats::ssim {
namespace {

constexpr int kThreads = 128;

// A thread takes kRun consecutive slices, of `count`, at one place in them. Consecutive blocks go
// down the same places, so that the slices that they share come from the cache.
struct Probe {
  __device__ Probe(const DepthJob& job, int count) {
    const uint32_t runs = (count + kRun - 1) / kRun, parts = (job.values + kThreads - 1) / kThreads;
    first = blockIdx.x % runs * kRun;
    place = blockIdx.x / runs % parts * kThreads + threadIdx.x;
    index = blockIdx.x / runs / parts;
    at = job.batch.locate(index);
    const int offset = place / job.row_values * job.row_pitch + place % job.row_values;
#pragma unroll
    for (int k = 0; k < 2; ++k)
      line.images[k] =
          job.images[k].data + (at.image[k] * job.input.size + offset) * job.images[k].bytes;
  }

  // In a dense volume of `count` slices.
  __device__ int64_t element(const DepthJob& job, int count, int slice) const {
    return (int64_t{index} * count + slice) * job.values + place;
  }

  int first, place;
  uint32_t index;
  Batch::Position at;
  Line line{};
};

__global__ void __launch_bounds__(kThreads, 4) depth_forward(const __grid_constant__ DepthJob job) {
  const Probe probe(job, job.slices);
  if (probe.place >= job.values) return;
  const Units units(job, probe.at.image[kBounds]);
  const float unscale = reciprocal(units.scale);
  Patch taps[kHalo + kRun];
  read_pixels<false, true>(job, units, probe.line, probe.first - job.axis.padding, taps);
  const int64_t start = probe.element(job, job.slices, probe.first);
  const unsigned exist = bits_inside(probe.first, kRun, job.slices);
#pragma unroll
  for (int k = 0; k < kRun; ++k) {
    const Patch patch = join<false>(job.axis, taps + k, taps[k + kCentre].anchor);
    const auto store = [&](int image, float anchor, float offset) {
      const float mean = anchor + offset;
      store_if(bit(exist, k), step_by(job.means[image] + start, k, 4 * job.values), mean * unscale);
      store_if(bit(exist, k) & (fabsf(mean) > units.large(job)),
               step_by(job.mean_residuals[image] + start, k, 4 * job.values),
               (anchor - mean + offset) * unscale);
    };
    store(kX, patch.anchor.x, (patch.offset.x + patch.offset.y) / 2);
    store(kRef, patch.anchor.y, (patch.offset.x - patch.offset.y) / 2);
    store_if(bit(exist, k), step_by(job.variances_out + start, k, 8 * job.values), patch.variance);
  }
}

// Adds up what reaches each pixel from the slices of windows. Returns whether any mean is large.
template <bool kResiduals>
__device__ bool pull_back(const DepthJob& job, const Probe& probe, const Units& units,
                          const Patch (&pixels)[kRun], float4 (&slopes)[kRun]) {
  const int64_t start = probe.element(job, job.slices, 0);
  const int first = probe.first - kHalo + job.axis.padding;
  const unsigned exist = bits_inside(first + reach(job), kHalo + kRun, job.slices + 2 * reach(job));
  bool any_large = false;
#pragma unroll
  for (float4& slope : slopes) slope = {};
#pragma unroll
  for (int window = 0; window < kHalo + kRun; ++window) {
    const int slice = mirror(first + window, job.slices);
    const auto load = [&](auto* volume) {
      return __ldg(step_by(volume + start, slice, sizeof(*volume) * job.values));
    };
    const float2 by_variances = load(job.by_variances);
    const float2 mean = {load(job.means[kX]) * units.scale, load(job.means[kRef]) * units.scale};
    const bool large[] = {fabsf(mean.x) > units.large(job), fabsf(mean.y) > units.large(job)};
    any_large |= large[kX] | large[kRef];
    float4 f = {by_variances.x, by_variances.y, load(job.by_means)};
    if constexpr (kResiduals) {
      const float x = large[kX] ? load(job.mean_residuals[kX]) * units.scale : 0;
      const float ref = large[kRef] ? load(job.mean_residuals[kRef]) * units.scale : 0;
      f.z = evaluate(f, {-x - ref, ref - x}).x;
    }
    f = bit(exist, window) ? weighted_add(repeats(job, slice, job.slices), f, {}) : float4{};

#pragma unroll
    for (int k = max(window - kHalo, 0); k <= min(window, kRun - 1); ++k) {
      const float x = pixels[k].anchor.x - mean.x, ref = pixels[k].anchor.y - mean.y;
      const float share = evaluate_weighted(f, {x + ref, x - ref});
      slopes[k] = add_tap(job.axis, k + kHalo - window, 1, {share}, slopes[k]);
    }
  }
  return any_large;
}

__global__ void __launch_bounds__(kThreads, 4)
    depth_backward(const __grid_constant__ DepthJob job) {
  const Probe probe(job, job.input.height);
  if (probe.place >= job.values) return;
  const Units units(job, probe.at.image[kBounds]);
  Patch pixels[kRun];
  read_pixels<false, true>(job, units, probe.line, probe.first, pixels);
  // Loads that depend on others would hold up the ordinary case.
  float4 slopes[kRun];
  if (pull_back<false>(job, probe, units, pixels, slopes))
    pull_back<true>(job, probe, units, pixels, slopes);
  float* const out = job.gradient + probe.element(job, job.input.height, probe.first);
#pragma unroll
  for (int k = 0; k < kRun; ++k) {
    const float share = reciprocal(repeats(job, probe.first + k, job.input.height));
    store_if(probe.first + k < job.input.height, step_by(out, k, 4 * job.values),
             slopes[k].x * job.axis.norm * share * units.scale);
  }
}

}  // namespace

void launch_depth(const DepthJob& job, cudaStream_t stream) {
  const int64_t slices = job.gradient ? job.input.height : job.slices;
  const int64_t blocks =
      job.batch.size * cuda::ceil_div(slices, kRun) * cuda::ceil_div(job.values, kThreads);
  void* arguments[] = {const_cast<DepthJob*>(&job)};
  NPPSTATS_CUDA(cudaLaunchKernel,
                reinterpret_cast<const void*>(job.gradient ? depth_backward : depth_forward),
                blocks, kThreads, arguments, 0, stream);
}

}  // namespace nppstats::ssim
