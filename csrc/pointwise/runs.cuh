// The kernel in which a lane takes a run of pixels. Each warp reduces one chunk of one plane on its
// own, so a huge image and many tiny ones split alike, and no order of execution changes a result.
#pragma once

#include "cuda_check.h"
#include "pointwise/chunk.cuh"
#include "pointwise/staging.cuh"
#include "pointwise/totals.cuh"

namespace nppstats::pointwise {

constexpr int kWarps = 4;
constexpr int kWide = 0;  // As a channel count: too many for a lane, and pooled.

template <class T, int kPixelChannels>
struct Shape {
  static constexpr int kChannels = kPixelChannels == kWide ? 1 : kPixelChannels;
  static constexpr int kPixelBytes = kChannels * sizeof(T);
  // Caps the registers at what this many channels of totals need.
  static constexpr int kBlocksPerSm = kChannels > 2 && !std::is_integral_v<T> ? 5 : 9 - kChannels;
  using Image = Staged<kLaneBytes>;
  using Mask = Staged<kLaneBytes / kPixelBytes>;

  __host__ __device__ static int stage_bytes(const Reduction& job) {
    return (job.x ? 2 : 1) * Image::buffer_bytes() +
           (job.mask && kPixelChannels != kWide ? Mask::buffer_bytes() : 0);
  }
};

template <class T, int kPixelChannels>
__global__ void __launch_bounds__(32 * kWarps, (Shape<T, kPixelChannels>::kBlocksPerSm))
    reduce_runs(const __grid_constant__ Reduction job) {
  using Layout = Shape<T, kPixelChannels>;
  using Image = typename Layout::Image;
  using Mask = typename Layout::Mask;
  constexpr int kChannels = Layout::kChannels;
  extern __shared__ __align__(kLineBytes) uint4 shared[];

  // The shuffle shows the compiler that all that follows from `warp` is the same in every lane.
  const int lane = threadIdx.x % 32, warp = __shfl_sync(~0u, threadIdx.x / 32, 0);
  const uint32_t item = blockIdx.x * kWarps + warp;
  if (item >= job.batch.size * job.planes * job.chunks) return;

  const Chunk chunk(job, item);
  const int tiles = (chunk.length + kTileBytes - 1) / kTileBytes;
  const bool stages_mask = job.mask && kPixelChannels != kWide;
  Image x(chunk.x, chunk.length, chunk.shares_x());
  Image ref(chunk.ref, chunk.length, chunk.shares_ref());
  Mask mask(chunk.whole_mask + chunk.start / Layout::kPixelBytes,
            chunk.length / Layout::kPixelBytes, chunk.shares_mask() || job.planes > 1);

  const int stage_bytes = Layout::stage_bytes(job);
  const int x_slot = Image::buffer_bytes(), mask_slot = (job.x ? 2 : 1) * Image::buffer_bytes();
  const auto stage_of = [&](int tile) {
    return reinterpret_cast<uint8_t*>(shared) +
           (warp * kStages + tile % unsigned{kStages}) * stage_bytes;
  };
  const auto fetch = [&](int tile) {
    if (tile < tiles) {
      ref.fetch_next(stage_of(tile), lane, job.ends[1]);
      if (job.x) x.fetch_next(stage_of(tile) + x_slot, lane, job.ends[0]);
      if (stages_mask) mask.fetch_next(stage_of(tile) + mask_slot, lane, job.ends[2]);
    }
    __pipeline_commit();
  };

#pragma unroll 1
  for (int tile = 0; tile < kStages; ++tile) fetch(tile);
  Totals<T, kChannels> totals(job.statistics);
  uint32_t kept_bits = 0;
#pragma unroll 1
  for (int tile = 0; tile < tiles; ++tile) {
    uint32_t x_words[kLaneWords] = {}, ref_words[kLaneWords], keep[Mask::kWords];
    if constexpr (kPixelChannels == kWide) {
      const uint64_t first = (chunk.start + tile * kTileBytes + lane * kLaneBytes) / sizeof(T);
      keep_of_wide_pixels(job, chunk.whole_mask, first, keep);
    }
    __pipeline_wait_prior(kStages - 1);
    __syncwarp();
    ref.read(stage_of(tile), lane, ref_words);
    if (job.x) x.read(stage_of(tile) + x_slot, lane, x_words);
    if (stages_mask) mask.read(stage_of(tile) + mask_slot, lane, keep);
    __syncwarp();
    fetch(tile + kStages);

    separate_channels<T, kChannels>(x_words);
    separate_channels<T, kChannels>(ref_words);
    if (stages_mask || kPixelChannels == kWide) {
#pragma unroll
      for (uint32_t& word : keep) {
        if (stages_mask) word = __vcmpne4(word, 0);
        kept_bits += __popc(word);
      }
      drop_pixels<T, kChannels>(x_words, keep);
      drop_pixels<T, kChannels>(ref_words, keep);
    }
    totals.add(x_words, ref_words);
  }

  const auto store = [&](Statistic statistic, int channel, double total) {
    if (lane == 0) chunk.store(statistic, channel, total);
  };
  totals.template reduce<32>(store);
  if (!job.mask) return;
  const uint32_t kept = sum_over<32>(kept_bits) / 8;
  for (int channel = 0; channel < kChannels; ++channel) store(kCount, channel, kept);
}

template <class T, int kPixelChannels>
void launch_runs(const Reduction& job, cudaStream_t stream) {
  const uint32_t blocks = (job.batch.size * job.planes * job.chunks + kWarps - 1) / kWarps;
  const int shared_bytes = kWarps * kStages * Shape<T, kPixelChannels>::stage_bytes(job);
  reduce_runs<T, kPixelChannels><<<blocks, 32 * kWarps, shared_bytes, stream>>>(job);
  check_cuda(cudaGetLastError(), "the launch of reduce_runs");
}

}  // namespace nppstats::pointwise
