#include <algorithm>

#include "cuda_check.h"
#include "ffi_support.h"
#include "ssim/job.h"

namespace nppstats::ssim {
namespace {

constexpr int kResidentThreads = 2 * kMaxThreads;  // As many as the registers of an SM allow.
constexpr int kMaxStripSteps = 64;                 // Bounds the rounding of a thread's float sum.
constexpr double kStartUpSteps = 0.6;

constexpr int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

// The least number from `size` on with this remainder modulo the 8 float4 banks.
int in_bank(int size, int remainder) { return size + ((remainder - size) & 7); }

}  // namespace

Tiling tile(const Grid& output, int channels, int window, int passes) {
  Tiling t{};
  t.groups = output.pixel_stride == 1 ? channels : divide_up(channels, kMaxGroup);
  t.group = divide_up(channels, t.groups);
  const int halo = window - 1, inner_halo = (passes - 1) * halo;
  const int widest = std::min(kMaxThreads / t.group - passes * halo,
                              kMaxThreads / (t.group * kRun) * kRun - inner_halo);
  t.tiles = divide_up(output.width, widest);
  t.tile_width = divide_up(output.width, t.tiles);
  t.steps = divide_up(output.height, kRun);
  t.runs = divide_up(t.tile_width + inner_halo, kRun);
  t.threads = 32 * divide_up(t.group * std::max(t.tile_width + passes * halo, t.runs * kRun), 32);
  t.channel_pitch = in_bank(t.runs * kRun + halo, divide_up(8, t.group));
  t.row_pitch = in_bank(t.group * t.channel_pitch - (t.channel_pitch - t.runs * kRun - halo), 1);
  return t;
}

// Tall strips spend least on starting up, and short ones least on an unfilled last wave.
uint32_t plan_strips(Job& job, int rows, int warm_up_rows) {
  int device, processors;
  NPPSTATS_CUDA(cudaGetDevice, &device);
  NPPSTATS_CUDA(cudaDeviceGetAttribute, &processors, cudaDevAttrMultiProcessorCount, device);
  Tiling& t = job.tiling;
  const int64_t resident = processors * (kResidentThreads / t.threads);
  const int64_t columns = int64_t{job.batch.size} * t.groups * t.tiles;
  double least = std::numeric_limits<double>::infinity();
  for (int steps = 1; steps <= kMaxStripSteps; ++steps) {
    const int height = steps * kRun - warm_up_rows;
    const double cost =
        divide_up(columns * divide_up(rows, height), resident) * (steps + kStartUpSteps);
    if (cost < least) least = cost, t.strip_height = height;
  }
  t.strips = divide_up(rows, t.strip_height);
  return narrow(columns * t.strips, "a block count");
}

}  // namespace nppstats::ssim
