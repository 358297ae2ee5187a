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

__global__ void __launch_bounds__(kThreads) depth_forward(const __grid_constant__ DepthJob job) {
  const Probe probe(job, job.slices);
  if (probe.place >= job.values) return;
  const Units units(job, probe.at.image[kBounds]);
  const float unscale = 1 / units.scale;
  Patch taps[kHalo + kRun];
  read_pixels<false>(job, units, probe.line, probe.first - job.axis.padding, taps);
#pragma unroll
  for (int k = 0; k < kRun; ++k) {
    if (probe.first + k >= job.slices) break;
    const Patch patch = join<false>(job.axis, taps + k, taps[k + kCentre].anchor);
    const int64_t at = probe.element(job, job.slices, probe.first + k);
    const auto store = [&](int image, float anchor, float offset) {
      const float mean = anchor + offset;
      job.means[image][at] = mean * unscale;
      if (fabsf(mean) > units.large(job))
        job.mean_residuals[image][at] = (anchor - mean + offset) * unscale;
    };
    store(kX, patch.anchor.x, (patch.offset.x + patch.offset.y) / 2);
    store(kRef, patch.anchor.y, (patch.offset.x - patch.offset.y) / 2);
    job.variances_out[at] = patch.variance;
  }
}

__global__ void __launch_bounds__(kThreads) depth_backward(const __grid_constant__ DepthJob job) {
  const Probe probe(job, job.input.height);
  if (probe.place >= job.values) return;
  const Units units(job, probe.at.image[kBounds]);
  Patch pixels[kRun];
  read_pixels<false>(job, units, probe.line, probe.first, pixels);
  float slopes[kRun] = {};
#pragma unroll
  for (int window = 0; window < kHalo + kRun; ++window) {
    const int slice = probe.first - kHalo + window + job.axis.padding;
    const bool exists = slice >= -reach(job) && slice < job.slices + reach(job);
    const int64_t at = probe.element(job, job.slices, mirror(slice, job.slices));
    const float2 by_variances = __ldg(job.by_variances + at);
    float4 f = {by_variances.x, by_variances.y, __ldg(job.by_means + at)};
    const float2 mean = {__ldg(job.means[kX] + at) * units.scale,
                         __ldg(job.means[kRef] + at) * units.scale};
    const auto rest = [&](int image, float value) {
      return fabsf(value) > units.large(job) ? __ldg(job.mean_residuals[image] + at) : 0;
    };
    const float x = rest(kX, mean.x) * units.scale, ref = rest(kRef, mean.y) * units.scale;
    f.z = evaluate(f, {-x - ref, ref - x}).x;
    const float count = repeats(job, slice, job.slices);
#pragma unroll
    for (int k = max(window - kHalo, 0); k <= min(window, kRun - 1); ++k) {
      const int tap = k + kHalo - window;
      const float x = pixels[k].anchor.x - mean.x, ref = pixels[k].anchor.y - mean.y;
      const float share = evaluate_weighted(f, {x + ref, x - ref});
      if (exists && has_tap(job.axis, tap))
        slopes[k] = fmaf(job.axis.weights[tap] * count, share, slopes[k]);
    }
  }
#pragma unroll
  for (int k = 0; k < kRun; ++k) {
    const int slice = probe.first + k;
    if (slice >= job.input.height) break;
    job.gradient[probe.element(job, job.input.height, slice)] =
        slopes[k] * job.axis.norm / repeats(job, slice, job.input.height) * units.scale;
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
