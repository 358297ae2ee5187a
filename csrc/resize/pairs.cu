// Filters of one or two taps, which need no shared memory. A lane walks down a few columns of the
// target, 32 apart.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>

#include <type_traits>

#include "device_support.cuh"
#include "resize/launch.cuh"

namespace nppstats::resize {
namespace {

namespace cg = cooperative_groups;

constexpr int kWarps = 4;
constexpr int kBlocksPerSm = 6;  // Leaves the registers to keep many loads in flight.
template <class T>
constexpr int kColumns = sizeof(T) == 4 ? 4 : 6;
template <class T>
constexpr int kStripHeight = sizeof(T) == 4 ? 8 : 32;

// A narrower integer would be masked again before each use.
template <class T>
using Loaded = std::conditional_t<std::is_integral_v<T>, int, T>;

template <class T>
__host__ __device__ uint2 tiles_and_strips(const Pairs& job) {
  return make_uint2((job.target_row - 1) / (32 * kColumns<T>)+1,
                    (job.target_height - 1) / kStripHeight<T> + 1);
}

template <class T>
struct Lane {
  __device__ explicit Lane(const Pairs& job) {
    const auto [tiles, strips] = tiles_and_strips<T>(job);
    const unsigned item = blockIdx.x * kWarps + __shfl_sync(~0u, threadIdx.x / 32, 0);
    const unsigned strip = item / tiles, plane = strip / strips;
    left = (item - strip * tiles) * 32 * kColumns<T> + threadIdx.x % 32;
    columns = (job.target_row - left + 31) / 32;
    top = (strip - plane * strips) * kStripHeight<T>;
    height = plane < job.count ? min(kStripHeight<T>, job.target_height - top) : 0;
    source =
        static_cast<const T*>(job.source) + int64_t{plane} * job.source_height * job.source_row;
    target = static_cast<T*>(job.target) +
             (int64_t{plane} * job.target_height + top) * job.target_row + left;
  }

  // The pixel and the channel of a column. Past the row's end, they are those of its last element.
  __device__ int2 column(const Pairs& job, int k) const {
    const unsigned element = min(left + 32 * k, job.target_row - 1), pixel = element / job.channels;
    return make_int2(pixel, element - pixel * job.channels);
  }

  // In elements, and still negative where the table's is.
  __device__ Pair column_tap(const Pairs& job, int k) const {
    const auto [pixel, channel] = column(job, k);
    const Pair tap = job.columns[pixel];
    return {tap.rest, tap.share, tap.first * job.channels + channel,
            tap.second * job.channels + channel};
  }

  // Lane k holds the tap of the strip's row k.
  __device__ Pair own_row_tap(const Pairs& job) const {
    const int row = min(top + static_cast<int>(threadIdx.x % 32), job.target_height - 1);
    return job.rows[row];
  }

  // Enlarging loads too little at a time to hide the wait for memory. So each lane asks ahead for
  // one row, from the warp's first column to its last, unless the columns skip most of that.
  __device__ void prefetch(const Pairs& job, int row, int first, int last) const {
    constexpr int kLine = 128 / sizeof(T), kMaxLines = 12;
    const auto warp = cg::tiled_partition<32>(cg::this_thread_block());
    first = cg::reduce(warp, unsigned(first), cg::less<unsigned>());  // The fill loses both.
    last = max(cg::reduce(warp, last, cg::greater<int>()), first);
    if (row < 0 || first < 0 || last - first > kMaxLines * kLine) return;
    const T* start = source + int64_t{row} * job.source_row;
#pragma unroll 1
    for (int at = first; at < last + kLine; at += kLine) prefetch_line(start + min(at, last));
  }

  __device__ Loaded<T> load(const Pairs& job, int row, int element) const {
    return __ldg(
        step_by(step_by(source, row, job.source_row * sizeof(T)), element, job.element_bytes));
  }

  __device__ void store(const Pairs& job, int row, int k, T value) const {
    T* const to = step_by(target, row, job.target_row * sizeof(T));
    __builtin_assume(__isGlobal(to));
    if (k < columns) to[32 * k] = value;
  }

  int left, columns, top, height;
  const T* source;
  T* target;
};

template <class T, bool kWeighs>
__device__ float blend(float a, float b, float rest, float share) {
  if constexpr (kWeighs) return fmaf(share, b, rest * a);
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

// Keeps the two source rows that it last blended across, so that enlarging reads each only once.
// `kWeighs` is for a gradient, whose missing taps are a fill of 0.
template <class T, bool kFills, bool kWeighs = false>
__global__ void __launch_bounds__(32 * kWarps, kBlocksPerSm) bilinear(const Pairs job) {
  constexpr int kCount = kColumns<T>;
  const Lane<T> lane(job);
  const Pair own_row = lane.own_row_tap(job);
  Pair taps[kCount];
#pragma unroll
  for (int k = 0; k < kCount; ++k) taps[k] = lane.column_tap(job, k);

  if (job.target_height > job.source_height) {
    const int lowest = max(own_row.first, own_row.second);
    const bool is_new = __shfl_up_sync(~0u, lowest, 1) != lowest;
    const Pair& last = taps[kCount - 1];
    lane.prefetch(job, is_new && threadIdx.x % 32 < lane.height ? lowest : -1, taps[0].first,
                  max(last.first, last.second));
  }

  float upper[kCount], lower[kCount];
  const auto load = [&](int row, Loaded<T>(&pairs)[2 * kCount]) {
    const auto inside = [](int index) { return kFills ? max(index, 0) : index; };
    if (kWeighs && row < 0) return;
#pragma unroll
    for (int k = 0; k < kCount; ++k) {
      pairs[2 * k] = lane.load(job, inside(row), inside(taps[k].first));
      pairs[2 * k + 1] = lane.load(job, inside(row), inside(taps[k].second));
    }
  };
  const auto blend_into_lower = [&](int row, const Loaded<T>(&pairs)[2 * kCount]) {
    const auto value = [&](Loaded<T> loaded, int column) {
      return kFills && (row | column) < 0 ? (kWeighs ? 0 : job.fill) : static_cast<float>(loaded);
    };
#pragma unroll
    for (int k = 0; k < kCount; ++k) {
      const Pair& tap = taps[k];
      lower[k] = blend<T, kWeighs>(value(pairs[2 * k], tap.first),
                                   value(pairs[2 * k + 1], tap.second), tap.rest, tap.share);
    }
  };

  int upper_row = -2, lower_row = -2;
#pragma unroll 1
  for (int row = 0; row < lane.height; ++row) {
    const int first = __shfl_sync(~0u, own_row.first, row);
    const int second = __shfl_sync(~0u, own_row.second, row);
    const float rest = kWeighs ? __shfl_sync(~0u, own_row.rest, row) : 0;
    const float share = __shfl_sync(~0u, own_row.share, row);
    if (first != upper_row || second != lower_row) {
      Loaded<T> above[2 * kCount], below[2 * kCount];
      const bool loads_above = first != lower_row, loads_below = second != first;
      if (loads_above) load(first, above);
      if (loads_below) load(second, below);
      if (loads_above) blend_into_lower(first, above);
#pragma unroll
      for (int k = 0; k < kCount; ++k) upper[k] = lower[k];
      if (loads_below) blend_into_lower(second, below);
      upper_row = first, lower_row = second;
    }
#pragma unroll
    for (int k = 0; k < kCount; ++k) {
      lane.store(job, row, k, rounded<T>(blend<T, kWeighs>(upper[k], lower[k], rest, share)));
    }
  }
}

template <class T>
__global__ void __launch_bounds__(32 * kWarps, kBlocksPerSm) nearest(const Pairs job) {
  constexpr int kCount = kColumns<T>, kRows = 8;
  const Lane<T> lane(job);
  const int own_row = lane.own_row_tap(job).first;
  int columns[kCount];
#pragma unroll
  for (int k = 0; k < kCount; ++k) columns[k] = lane.column_tap(job, k).first;

#pragma unroll 1
  for (int top = 0; top < lane.height; top += kRows) {
    Loaded<T> values[kRows][kCount];
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      const int from = __shfl_sync(~0u, own_row, top + row);
#pragma unroll
      for (int k = 0; k < kCount; ++k) values[row][k] = lane.load(job, from, columns[k]);
    }
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      // The last row is stored again, since a branch would hold back the loads for it.
      const int to = min(top + row, lane.height - 1);
#pragma unroll
      for (int k = 0; k < kCount; ++k) lane.store(job, to, k, values[row][k]);
    }
  }
}

}  // namespace

template <class T>
void launch(const Pairs& job, cudaStream_t stream) {
  const auto [tiles, strips] = tiles_and_strips<T>(job);
  auto kernel = job.fills ? bilinear<T, true> : bilinear<T, false>;
  if (job.joining == Joining::kPicks) kernel = nearest<T>;
  if (job.joining == Joining::kWeighs) kernel = bilinear<T, true, !std::is_integral_v<T>>;
  launch_blocks(kernel, (job.count * tiles * strips - 1) / kWarps + 1, 32 * kWarps, 0, job, stream);
}

NPPSTATS_LAUNCH_FOR_EACH_TYPE(Pairs);

}  // namespace nppstats::resize
