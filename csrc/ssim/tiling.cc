#include <algorithm>
#include <cuda/cmath>

#include "cuda_check.h"
#include "ffi_support.h"
#include "ssim/job.h"

namespace nppstats::ssim {
namespace {

using cuda::ceil_div;

// The least number from `size` on with this remainder modulo the 8 float4 banks.
int in_bank(int size, int remainder) { return size + ((remainder - size) & 7); }

// The tiling with about this many threads for each block.
Tiling for_threads(int threads, const Grid& output, int channels, int passes, int selections) {
  Tiling t{};
  t.groups = output.pixel_stride == 1 ? channels : ceil_div(channels, kMaxGroup);
  t.group = ceil_div(channels, t.groups);
  const int inner_halo = (passes - 1) * kHalo;
  const int widest =
      std::min(threads / t.group - passes * kHalo, threads / (t.group * kRun) * kRun - inner_halo);
  t.tiles = ceil_div(output.width, std::max(widest, 1));
  t.tile_width = ceil_div(output.width, t.tiles);
  t.steps = ceil_div(output.height + inner_halo, kRun);
  t.runs = ceil_div(t.tile_width + inner_halo, kRun);
  t.threads = 32 * ceil_div(t.group * std::max(t.tile_width + passes * kHalo, t.runs * kRun), 32);
  const int used = t.runs * kRun + kHalo;
  t.channel_pitch = in_bank(used, ceil_div(8, t.group));
  t.row_pitch = in_bank((t.group - 1) * t.channel_pitch + used, 1);
  t.shared_bytes = sizeof(Header) + (selections ? kCoverages * sizeof(float) : 0) +
                   2 * t.buffer_size() * (sizeof(float4) + selections * sizeof(float));
  return t;
}

// An SM takes as long as the scheduler with the most warps, and a little longer with few warps.
double cost(const Tiling& t) {
  const int blocks = kMaxThreads / t.threads;
  const int busiest = ceil_div(blocks * t.threads / 32, kSchedulers);
  return t.tiles * (busiest + 0.5) / blocks;
}

}  // namespace

Tiling tile(const Grid& output, int channels, int passes, int selections, int shared_limit) {
  Tiling best = for_threads(96, output, channels, passes, selections);
  for (int threads = 128; threads <= kMaxThreads; threads += 32) {
    const Tiling wider = for_threads(threads, output, channels, passes, selections);
    if (wider.shared_bytes <= shared_limit && cost(wider) <= cost(best)) best = wider;
  }
  return best;
}

int64_t sums_per_channel(int height, int width, int channels, bool planar, int passes,
                         int selections) {
  const Tiling t =
      tile(Grid(height, width, channels, planar), channels, passes, selections, kLeastSharedLimit);
  return int64_t{t.tiles} * t.steps;
}

void launch_resident(void (*kernel)(Job), Job job, cudaStream_t stream) {
  const Tiling& t = job.tiling;
  const void* function = reinterpret_cast<const void*>(kernel);
  // Always to the device's limit, so that concurrent callers cannot lower it for each other.
  NPPSTATS_CUDA(cudaFuncSetAttribute, function, cudaFuncAttributeMaxDynamicSharedMemorySize,
                device_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin));
  int per_processor;
  NPPSTATS_CUDA(cudaOccupancyMaxActiveBlocksPerMultiprocessor, &per_processor, function, t.threads,
                t.shared_bytes);
  const int resident =
      std::max(per_processor, 1) * device_attribute(cudaDevAttrMultiProcessorCount);
  job.total_steps = narrow(int64_t{job.batch.size} * t.groups * t.tiles * t.steps, "a step count");
  job.block_steps = ceil_div(job.total_steps, resident);
  void* arguments[] = {&job};
  NPPSTATS_CUDA(cudaLaunchKernel, function, ceil_div(job.total_steps, job.block_steps), t.threads,
                arguments, t.shared_bytes, stream);
}

}  // namespace nppstats::ssim
