// The kernel that keeps many interleaved channels apart. It sees a chunk as rows of whole pixels,
// so that a thread which reads the same word of every row always meets the same channels.
#pragma once

#include "cuda_check.h"
#include "pointwise/chunk.cuh"
#include "pointwise/staging.cuh"
#include "pointwise/totals.cuh"

namespace nppstats::pointwise {

using StagedRows = Staged<kLaneBytes>;

// The mask over a column of words. A word holds parts of two pixels at most.
template <class T>
class ColumnMask {
 public:
  using Tile = Staged<12>;  // Enough for pixels of 4 bytes or more.

  __device__ ColumnMask(const Reduction& job, const Chunk& chunk) {
    const unsigned pixel_bytes = job.channels * sizeof(T), byte = 4 * threadIdx.x;
    row_pixels_ = job.row_bytes / pixel_bytes;
    pixel_ = byte / pixel_bytes;
    first_bytes_ = sizeof(T) == 4 ? 4 : min((pixel_ + 1) * pixel_bytes - byte, 4);
    start_ = chunk.whole_mask + chunk.start / pixel_bytes;
    length_ = chunk.length / pixel_bytes;
  }

  __device__ Tile tile(int index) const {
    const int pixels = kLaneWords * row_pixels_, first = index * pixels;
    return Tile(start_ + first, min(length_ - first, pixels), false, blockDim.x);
  }

  __device__ void drop_pixels(int index, const uint8_t* buffer, Words& x, Words& ref) {
    const uint8_t* column = tile(index).start_in(buffer) + pixel_;
    const uint32_t of_first = bits_below(8 * first_bytes_);
#pragma unroll
    for (int row = 0; row < kLaneWords; ++row) {
      const uint32_t first = min(column[row * row_pixels_], 1);
      const uint32_t second = sizeof(T) < 4 ? min(column[row * row_pixels_ + 1], 1) : 0;
      const uint32_t keep = first * of_first + second * ~of_first;
      x[row] &= keep, ref[row] &= keep;
      kept_first_ += first, kept_second_ += second;
    }
  }

  __device__ int kept(int element) const {
    return element * sizeof(T) < first_bytes_ ? kept_first_ : kept_second_;
  }

 private:
  const uint8_t* start_;
  int length_, row_pixels_, pixel_;
  unsigned first_bytes_;  // How much of the word is of its first pixel.
  int kept_first_ = 0, kept_second_ = 0;
};

template <class T>
__host__ __device__ constexpr int column_stage_bytes(int lanes, bool has_x, bool masked) {
  return (has_x ? 2 : 1) * StagedRows::buffer_bytes(lanes) +
         (masked ? ColumnMask<T>::Tile::buffer_bytes(lanes) : 0);
}

// Merges the totals of a row's columns into those of its channels, by halving the row.
__device__ inline void store_channels(const Reduction& job, const Chunk& chunk, Statistic statistic,
                                      double* columns, int row_pixels) {
  const bool is_peak =
      statistic == kDifferenceMax || statistic == kReferenceMax || statistic == kRelativeMax;
  __syncthreads();
  for (int pixels = row_pixels; pixels > 1; pixels -= pixels / 2) {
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
  const int tiles = (chunk.length - 1) / (lanes * kLaneBytes) + 1;
  StagedRows x(chunk.x, chunk.length, false, lanes), ref(chunk.ref, chunk.length, false, lanes);
  ColumnMask<T> mask(job, chunk);

  const int stage_bytes = column_stage_bytes<T>(lanes, job.x, job.mask);
  const int x_slot = StagedRows::buffer_bytes(lanes), mask_slot = (job.x ? 2 : 1) * x_slot;
  const auto stage_of = [&](unsigned tile) {
    return reinterpret_cast<uint8_t*>(shared) + tile % kStages * stage_bytes;
  };
  const auto fetch = [&](int tile) {
    if (tile < tiles) {
      ref.fetch_next(stage_of(tile), lane, job.ends[1]);
      if (job.x) x.fetch_next(stage_of(tile) + x_slot, lane, job.ends[0]);
      if (job.mask) mask.tile(tile).fetch_next(stage_of(tile) + mask_slot, lane, job.ends[2]);
    }
    __pipeline_commit();
  };

#pragma unroll 1
  for (int tile = 0; tile < kStages; ++tile) fetch(tile);
  Totals<T, kElements> totals(job.statistics);
#pragma unroll 1
  for (int tile = 0; tile < tiles; ++tile) {
    Words x_words = {}, ref_words;
    __pipeline_wait_prior(kStages - 1);
    __syncthreads();
    ref.read_column(stage_of(tile), lane, ref_words);
    if (job.x) x.read_column(stage_of(tile) + x_slot, lane, x_words);
    if (job.mask) mask.drop_pixels(tile, stage_of(tile) + mask_slot, x_words, ref_words);
    __syncthreads();
    fetch(tile + kStages);

    separate_channels<T, kElements>(x_words);
    separate_channels<T, kElements>(ref_words);
    totals.add(x_words, ref_words);
  }

  // Every copy has landed and been read, so the stages are free.
  double* columns = reinterpret_cast<double*>(shared);
  const auto collect = [&](Statistic statistic, int element, double total) {
    columns[threadIdx.x * kElements + element] = total;
    if (element + 1 < kElements) return;
    store_channels(job, chunk, statistic, columns, job.row_bytes / (job.channels * sizeof(T)));
  };
  totals.template reduce<1>(collect);
  if (!job.mask) return;
#pragma unroll
  for (int k = 0; k < kElements; ++k) collect(kCount, k, mask.kept(k));
}

template <class T>
void launch_columns(const Reduction& job, cudaStream_t stream) {
  // Always the most that any job needs, so that concurrent callers cannot lower it for each other.
  constexpr int kMostBytes = kStages * column_stage_bytes<T>(kMaxLanes, true, true);
  NPPSTATS_CUDA(cudaFuncSetAttribute, reduce_columns<T>,
                cudaFuncAttributeMaxDynamicSharedMemorySize, kMostBytes);
  const int lanes = job.row_bytes / 4;
  const int shared_bytes = kStages * column_stage_bytes<T>(lanes, job.x, job.mask);
  reduce_columns<T><<<job.batch.size * job.chunks, lanes, shared_bytes, stream>>>(job);
  check_cuda(cudaGetLastError(), "the launch of reduce_columns");
}

}  // namespace nppstats::pointwise
