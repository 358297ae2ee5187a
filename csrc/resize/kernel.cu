// Each lane walks down a few output columns. It keeps the two source rows that it last blended
// across, so that enlarging reads each source row once.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <climits>
#include <type_traits>

#include "cuda_check.h"
#include "resize/resize.h"

namespace nppstats::resize {
namespace {

constexpr int kWarps = 4;
constexpr int kColumns = 4;  // For each lane, 32 apart.
constexpr int kTileWidth = 32 * kColumns;
constexpr int kStripHeight = 16;

template <class T>
__device__ float blend(float a, float b, float share) {
  if constexpr (std::is_integral_v<T>) return fmaf(share, b - a, a);
  // This form keeps an infinity; the comparison keeps flat images exactly flat.
  return a == b ? a : fmaf(share, b, (1 - share) * a);
}

template <class T>
__device__ T rounded(float value) {
  // Adding 1.5 * 2^23 leaves the nearest integer in the low bits, faster than a conversion would.
  if constexpr (std::is_integral_v<T>) return static_cast<T>(__float_as_int(value + 0x1.8p23f));
  return static_cast<T>(value);
}

template <class T, bool kFills>
struct Columns {
  struct Row {
    T first[kColumns], second[kColumns];
  };

  __device__ Columns(const Job& job, int left) {
#pragma unroll
    for (int k = 0; k < kColumns; ++k) {
      const unsigned element = min(left + 32 * k, job.target_row - 1);
      const int pixel = element / job.channels, channel = element - pixel * job.channels;
      const Tap tap = job.columns[pixel];
      // Still negative where the index is.
      taps[k] = {tap.first * job.channels + channel, tap.second * job.channels + channel,
                 tap.share};
    }
  }

  __device__ void load(const Job& job, const T* plane, int index, Row& row) const {
    const auto inside = [](int at) { return kFills ? max(at, 0) : at; };
    const T* source = plane + int64_t{inside(index)} * job.source_row;
#pragma unroll
    for (int k = 0; k < kColumns; ++k) {
      row.first[k] = __ldg(source + static_cast<unsigned>(inside(taps[k].first)));
      row.second[k] = __ldg(source + static_cast<unsigned>(inside(taps[k].second)));
    }
  }

  __device__ void blend_across(const Job& job, int index, const Row& row, float* out) const {
    const auto value = [&](T loaded, int at) {
      if constexpr (std::is_integral_v<T>) {
        return kFills && (index | at) < 0 ? job.fill
                                          : __int_as_float(0x4B400000 + loaded) - 0x1.8p23f;
      } else {
        return kFills && (index | at) < 0 ? job.fill : static_cast<float>(loaded);
      }
    };
#pragma unroll
    for (int k = 0; k < kColumns; ++k) {
      out[k] = blend<T>(value(row.first[k], taps[k].first), value(row.second[k], taps[k].second),
                        taps[k].share);
    }
  }

  Tap taps[kColumns];
};

template <class T, bool kFills>
__global__ void __launch_bounds__(32 * kWarps)
    scale(const Job job, unsigned tiles, unsigned strips) {
  const int lane = threadIdx.x % 32;
  const unsigned item = blockIdx.x * kWarps + __shfl_sync(~0u, threadIdx.x / 32, 0);
  const unsigned strip = item / tiles, plane = strip / strips;
  if (plane >= job.planes) return;
  const int left = (item - strip * tiles) * kTileWidth + lane;
  const int top = (strip - plane * strips) * kStripHeight;
  const int height = min(kStripHeight, job.target_height - top);

  const Tap own_row = job.rows[top + min(lane, height - 1)];
  const Columns<T, kFills> columns(job, left);
  const T* source =
      static_cast<const T*>(job.source) + int64_t{plane} * job.source_height * job.source_row;
  T* target = static_cast<T*>(job.target) +
              (int64_t{plane} * job.target_height + top) * job.target_row + left;

  float upper[kColumns], lower[kColumns];
  int upper_index = -2, lower_index = -2;
#pragma unroll 1
  for (int row = 0; row < height; ++row, target += job.target_row) {
    const int first = __shfl_sync(~0u, own_row.first, row);
    const int second = __shfl_sync(~0u, own_row.second, row);
    const float share = __shfl_sync(~0u, own_row.share, row);
    if (first != upper_index || second != lower_index) {
      typename Columns<T, kFills>::Row above, below;
      const bool loads_above = first != lower_index, loads_below = second != first;
      if (loads_above) columns.load(job, source, first, above);
      if (loads_below) columns.load(job, source, second, below);
      if (loads_above) columns.blend_across(job, first, above, lower);
#pragma unroll
      for (int k = 0; k < kColumns; ++k) upper[k] = lower[k];
      if (loads_below) columns.blend_across(job, second, below, lower);
      upper_index = first, lower_index = second;
    }
#pragma unroll
    for (int k = 0; k < kColumns; ++k) {
      if (left + 32 * k < job.target_row)
        target[32 * k] = rounded<T>(blend<T>(upper[k], lower[k], share));
    }
  }
}

}  // namespace

template <class T>
void launch(const Job& job, cudaStream_t stream) {
  const unsigned tiles = (job.target_row - 1) / kTileWidth + 1;
  const unsigned strips = (job.target_height - 1) / kStripHeight + 1;
  const int64_t items = job.planes * tiles * strips;
  if (items > INT_MAX) throw std::length_error("the batch is too large to resize in one launch");
  const auto kernel = job.fills ? scale<T, true> : scale<T, false>;
  kernel<<<(items + kWarps - 1) / kWarps, 32 * kWarps, 0, stream>>>(job, tiles, strips);
  check_cuda(cudaGetLastError(), "the launch of the resize kernel");
}

template void launch<uint8_t>(const Job&, cudaStream_t);
template void launch<int8_t>(const Job&, cudaStream_t);
template void launch<uint16_t>(const Job&, cudaStream_t);
template void launch<int16_t>(const Job&, cudaStream_t);
template void launch<__half>(const Job&, cudaStream_t);
template void launch<__nv_bfloat16>(const Job&, cudaStream_t);
template void launch<float>(const Job&, cudaStream_t);

}  // namespace nppstats::resize
