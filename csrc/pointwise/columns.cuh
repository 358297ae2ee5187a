// The kernel that keeps many interleaved channels apart. It sees a chunk as rows of whole pixels,
// so that a thread which reads the same word of every row always meets the same channels.
#pragma once

#include "cuda_check.h"
#include "pointwise/chunk.cuh"
#include "pointwise/staging.cuh"
#include "pointwise/totals.cuh"

namespace nppstats::pointwise {

using StagedRows = Staged<kLaneBytes>;
using StagedMask = Staged<kLaneWords>;

// A tile has kLaneWords bytes of mask for each pixel of a row. This many lanes fetch them.
__host__ __device__ inline int mask_lanes(const Reduction& job) {
  return job.row_pixels > kMinLanes ? job.row_pixels : kMinLanes;
}

// The mask over a column of words. A word holds parts of two pixels at most.
template <class T>
class ColumnMask {
  static constexpr int kQuads = kLaneWords / 4;

 public:
  __device__ ColumnMask(const Reduction& job, const Chunk& chunk) : job_(job) {
    if (!job.mask) return;
    const unsigned pixel_bytes = job.channels * sizeof(T), byte = 4 * threadIdx.x;
    start_ = chunk.whole_mask + chunk.start / pixel_bytes;
    length_ = chunk.length / pixel_bytes;
    pixel_ = byte / pixel_bytes;
    if constexpr (sizeof(T) < 4) {
      selector_ = 0x4444 << 4 * min((pixel_ + 1) * pixel_bytes - byte, 4) & 0xFFFF;
    }
  }

  __device__ void fetch(int tile, uint8_t* buffer) const {
    if (threadIdx.x < mask_lanes(job_)) staged(tile).fetch_next(buffer, threadIdx.x, job_.ends[2]);
  }

  __device__ void read(int tile, const uint8_t* buffer) {
    const uint8_t* column = staged(tile).start_in(buffer) + pixel_;
    first_bits_ += read_pixels(column, first_);
    if (selector_ != 0) second_bits_ += read_pixels(column + 1, second_);
  }

  __device__ void drop_pixels(Words& words) const {
#pragma unroll
    for (int row = 0; row < kLaneWords; ++row) {
      words[row] &= __byte_perm(first_[row / 4], second_[row / 4], selector_ + 0x1111 * (row % 4));
    }
  }

  __device__ int kept(int element) const {
    return (selector_ >> 4 * sizeof(T) * element & 4 ? second_bits_ : first_bits_) / 8;
  }

 private:
  __device__ StagedMask staged(int tile) const {
    const int pixels = kLaneWords * job_.row_pixels, first = tile * pixels;
    return StagedMask(start_ + first, min(length_ - first, pixels), false, mask_lanes(job_));
  }

  // Gives 0xFF or 0 for one pixel of each row, and returns how many bits that sets.
  __device__ int read_pixels(const uint8_t* top, uint32_t (&quads)[kQuads]) const {
    int bits = 0;
#pragma unroll
    for (int quad = 0; quad < kQuads; ++quad) {
      uint32_t bytes = 0;
#pragma unroll
      for (int k = 0; k < 4; ++k) bytes += top[(4 * quad + k) * job_.row_pixels] * (1u << 8 * k);
      quads[quad] = __vcmpne4(bytes, 0);
      bits += __popc(quads[quad]);
    }
    return bits;
  }

  const Reduction& job_;
  const uint8_t* start_ = nullptr;
  int length_ = 0, pixel_ = 0;
  uint32_t selector_ = 0;  // A nibble for each byte of the word: 4 if it is of the second pixel.
  uint32_t first_[kQuads] = {}, second_[kQuads] = {};
  uint32_t first_bits_ = 0, second_bits_ = 0;
};

__host__ __device__ inline int column_stage_bytes(const Reduction& job, int lanes) {
  return (job.x ? 2 : 1) * StagedRows::buffer_bytes(lanes) +
         (job.mask ? StagedMask::buffer_bytes(mask_lanes(job)) : 0);
}

// Merges the totals of a row's columns into those of its channels, by halving the row.
__device__ inline void store_channels(const Reduction& job, const Chunk& chunk, Statistic statistic,
                                      double* columns) {
  const bool is_peak =
      statistic == kDifferenceMax || statistic == kReferenceMax || statistic == kRelativeMax;
  __syncthreads();
  for (int pixels = job.row_pixels; pixels > 1; pixels -= pixels / 2) {
    const double* far = columns + (pixels - pixels / 2) * job.channels;
    for (int k = threadIdx.x; k < pixels / 2 * job.channels; k += blockDim.x) {
      const auto peak = max(__double_as_longlong(columns[k]), __double_as_longlong(far[k]));
      columns[k] = is_peak ? __longlong_as_double(peak) : columns[k] + far[k];
    }
    __syncthreads();
  }
  for (int k = threadIdx.x; k < job.channels; k += blockDim.x)
    chunk.store(statistic, k, columns[k]);
  __syncthreads();
}

template <class T>
__global__ void __launch_bounds__(kMaxLanes, 3)
    reduce_columns(const __grid_constant__ Reduction job) {
  constexpr int kElements = kPerWord<T>;
  extern __shared__ __align__(kLineBytes) uint4 shared[];

  const Chunk chunk(job, blockIdx.x);
  const int lane = threadIdx.x, lanes = blockDim.x;
  StagedRows x(chunk.x, chunk.length, false, lanes), ref(chunk.ref, chunk.length, false, lanes);
  ColumnMask<T> mask(job, chunk);

  const int stage_bytes = column_stage_bytes(job, lanes);
  const int x_slot = StagedRows::buffer_bytes(lanes), mask_slot = (job.x ? 2 : 1) * x_slot;
  const auto stage_of = [&](unsigned tile) {
    return reinterpret_cast<uint8_t*>(shared) + tile % kStages * stage_bytes;
  };
  const auto exists = [&](int tile) { return tile * lanes * kLaneBytes < chunk.length; };
  const auto fetch = [&](int tile) {
    if (exists(tile)) {
      ref.fetch_next(stage_of(tile), lane, job.ends[1]);
      if (job.x) x.fetch_next(stage_of(tile) + x_slot, lane, job.ends[0]);
      if (job.mask) mask.fetch(tile, stage_of(tile) + mask_slot);
    }
    __pipeline_commit();
  };

#pragma unroll 1
  for (int tile = 0; tile < kStages; ++tile) fetch(tile);
  Totals<T, kElements> totals(job.statistics);
#pragma unroll 1
  for (int tile = 0; exists(tile); ++tile) {
    Words x_words = {}, ref_words;
    const auto read = [&](const StagedRows& image, const uint8_t* buffer, Words& words) {
      image.read_column(buffer, lane, words);
      if (job.mask) mask.drop_pixels(words);
      separate_channels<T, kElements>(words);
    };
    __pipeline_wait_prior(kStages - 1);
    __syncthreads();
    if (job.mask) mask.read(tile, stage_of(tile) + mask_slot);
    read(ref, stage_of(tile), ref_words);
    if (job.x) read(x, stage_of(tile) + x_slot, x_words);
    __syncthreads();
    fetch(tile + kStages);
    totals.add(x_words, ref_words);
  }

  // Every copy has landed and been read, so the stages are free.
  double* columns = reinterpret_cast<double*>(shared);
  const auto collect = [&](Statistic statistic, int element, double total) {
    columns[threadIdx.x * kElements + element] = total;
    if (element + 1 < kElements) return;
    store_channels(job, chunk, statistic, columns);
  };
  totals.template reduce<1>(collect);
  if (!job.mask) return;
#pragma unroll
  for (int k = 0; k < kElements; ++k) collect(kCount, k, mask.kept(k));
}

template <class T>
void launch_columns(const Reduction& job, cudaStream_t stream) {
  // Always the most that any job needs, so that concurrent callers cannot lower it for each other.
  constexpr int kMostBytes =
      kStages * (2 * StagedRows::buffer_bytes(kMaxLanes) + StagedMask::buffer_bytes(kMaxLanes));
  NPPSTATS_CUDA(cudaFuncSetAttribute, reduce_columns<T>,
                cudaFuncAttributeMaxDynamicSharedMemorySize, kMostBytes);
  const int lanes = job.row_pixels * job.channels * sizeof(T) / 4;
  const int shared_bytes = kStages * column_stage_bytes(job, lanes);
  reduce_columns<T><<<job.batch.size * job.chunks, lanes, shared_bytes, stream>>>(job);
  check_cuda(cudaGetLastError(), "the launch of reduce_columns");
}

}  // namespace nppstats::pointwise
