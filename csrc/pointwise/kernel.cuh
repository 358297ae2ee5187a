// Each warp reduces one chunk of one plane on its own, so a huge image and many tiny ones split
// alike, and no order of execution can change a result.
#pragma once

#include "cuda_check.h"
#include "pointwise/staging.cuh"
#include "pointwise/totals.cuh"

namespace nppstats::pointwise {

constexpr int kWarps = 4;
constexpr int kStages = 2;
constexpr int kWide = 0;  // As a channel count: too many to keep apart.

template <class T, int kPixelChannels>
struct Shape {
  static constexpr int kChannels = kPixelChannels == kWide ? 1 : kPixelChannels;
  static constexpr int kPixelBytes = kChannels * sizeof(T);
  // Caps the registers at what this many channels of totals need.
  static constexpr int kBlocksPerSm = kChannels > 2 && !std::is_integral_v<T> ? 5 : 9 - kChannels;
  using Image = Staged<kLaneBytes>;
  using Mask = Staged<kLaneBytes / kPixelBytes>;

  __host__ __device__ static int stage_bytes(const Reduction& job) {
    return (job.x ? 2 : 1) * Image::kBufferBytes +
           (job.mask && kPixelChannels != kWide ? Mask::kBufferBytes : 0);
  }
};

// Whether consecutive images share this operand.
__device__ inline bool is_shared(const Batch& batch, int operand) {
  return batch.rank > 0 && batch.stride[0][operand] == 0;
}

template <class T, int kPixelChannels>
__global__ void __launch_bounds__(32 * kWarps, (Shape<T, kPixelChannels>::kBlocksPerSm))
    reduce_chunks(const __grid_constant__ Reduction job) {
  using Layout = Shape<T, kPixelChannels>;
  using Image = typename Layout::Image;
  using Mask = typename Layout::Mask;
  constexpr int kChannels = Layout::kChannels;
  extern __shared__ __align__(kLineBytes) uint4 shared[];

  // The shuffle shows the compiler that all that follows from `warp` is the same in every lane.
  const int lane = threadIdx.x % 32, warp = __shfl_sync(~0u, threadIdx.x / 32, 0);
  const uint32_t item = blockIdx.x * kWarps + warp;
  if (item >= job.batch.size * job.planes * job.chunks) return;

  // Warps that read the same bytes run side by side, so that all but one find them cached.
  const bool shared_x = job.x && is_shared(job.batch, 0), shared_ref = is_shared(job.batch, 1);
  const bool shared_mask = job.mask && is_shared(job.batch, 2);
  const bool images_first = shared_x || shared_ref || shared_mask;
  const uint32_t rest = job.planes > 1 ? item / job.planes : item, plane = item - rest * job.planes;
  const uint32_t period = images_first ? job.batch.size : job.chunks;
  const uint32_t outer = rest / period, inner = rest - outer * period;
  const uint32_t index = images_first ? inner : outer, chunk = images_first ? outer : inner;

  const Batch::Position at = job.batch.locate(index);
  const int64_t start = int64_t{chunk} * job.chunk_tiles * kTileBytes;
  const int length = min(job.plane_bytes - start, int64_t{job.chunk_tiles * kTileBytes});
  const int tiles = (length + kTileBytes - 1) / kTileBytes;
  const int64_t offset = (job.first_plane + plane * job.plane_step) * job.plane_bytes + start;
  const uint8_t* mask_plane = job.mask ? job.mask + at.image[2] * job.pixels : nullptr;
  const bool stages_mask = job.mask && kPixelChannels != kWide;
  Image x(job.x + at.image[0] * job.image_bytes + offset, length, shared_x);
  Image ref(job.ref + at.image[1] * job.image_bytes + offset, length, shared_ref);
  Mask mask(mask_plane + start / Layout::kPixelBytes, length / Layout::kPixelBytes,
            shared_mask || job.planes > 1);

  const int stage_bytes = Layout::stage_bytes(job);
  const int x_slot = Image::kBufferBytes, mask_slot = (job.x ? 2 : 1) * Image::kBufferBytes;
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
#pragma unroll 1
  for (int tile = 0; tile < tiles; ++tile) {
    uint32_t x_words[kLaneWords] = {}, ref_words[kLaneWords], keep[Mask::kWords];
    if constexpr (kPixelChannels == kWide) {
      const uint64_t first = (start + tile * kTileBytes + lane * kLaneBytes) / sizeof(T);
      keep_of_wide_pixels(job, mask_plane, first, keep);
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
        totals.count(word);
      }
      drop_pixels<T, kChannels>(x_words, keep);
      drop_pixels<T, kChannels>(ref_words, keep);
    }
    totals.add(x_words, ref_words);
  }

  const int64_t statistic_stride = int64_t{job.planes * job.chunks} * kChannels;
  int64_t slot = statistic_stride * __popc(job.statistics) * index +
                 int64_t{plane * job.chunks} * kChannels + chunk;
  totals.reduce([&](double total, int channel) {
    if (lane == 0 && job.double_results) {
      static_cast<double*>(job.results)[slot + channel * job.chunks] = total;
    } else if (lane == 0) {
      static_cast<float*>(job.results)[slot + channel * job.chunks] = total;
    }
    if (channel == kChannels - 1) slot += statistic_stride;
  });
}

template <class T, int kPixelChannels>
void launch_shape(const Reduction& job, cudaStream_t stream) {
  const uint32_t blocks = (job.batch.size * job.planes * job.chunks + kWarps - 1) / kWarps;
  const int shared_bytes = kWarps * kStages * Shape<T, kPixelChannels>::stage_bytes(job);
  reduce_chunks<T, kPixelChannels><<<blocks, 32 * kWarps, shared_bytes, stream>>>(job);
  check_cuda(cudaGetLastError(), "the launch of reduce_chunks");
}

template <class T>
void launch(const Reduction& job, cudaStream_t stream) {
  constexpr void (*kByChannels[])(const Reduction&, cudaStream_t) = {
      launch_shape<T, kWide>, launch_shape<T, 1>, launch_shape<T, 2>, launch_shape<T, 3>,
      launch_shape<T, 4>};
  kByChannels[job.channels > kMaxSeparateChannels ? kWide : job.channels](job, stream);
}

}  // namespace nppstats::pointwise
