// Any separable filter. Each warp blends source rows into a group of the tile's rows, in shared
// memory. Then each thread blends those across, into whole columns of the tile.
#include "resize/launch.cuh"
#include "resize/row_reader.cuh"

namespace nppstats::resize {
namespace {

constexpr int kThreads = 32 * kGroups, kTileRows = kGroups * kGroupRows;
constexpr int kRowsInFlight = 4,
              kBlocksPerSm = 6;  // More of one leaves registers for fewer of the other.

struct alignas(16) GroupColumn {
  float value[kGroupRows];
};

// With a pivot, it adds up differences from the heaviest tap, so that flat images stay exactly
// flat. They are halved, so that they cannot overflow.
template <bool kPivots>
class Sum {
 public:
  __device__ void pivot_on(float value, bool exists) {
    half_ = exists && isfinite(value) ? 0.5f * value : 0;
  }
  __device__ void add(float weight, float value) {
    total_ = fmaf(weight, kPivots ? fmaf(0.5f, value, -half_) : value, total_);
  }
  __device__ float value() const { return kPivots ? 2 * (total_ + half_) : total_; }

 private:
  float half_, total_ = 0;
};

// A weight of 0 must not let a NaN through.
template <class T>
__device__ bool counts(float weight) {
  return std::is_integral_v<T> || weight != 0;
}

// Without a branch, so that the loads are in flight together.
template <int kCount, class T, bool kNearEnd, bool kPivots, int kValues>
__device__ void add_rows(const RowReader<T, kNearEnd>& reader, const GroupTap* taps,
                         Sum<kPivots> (&sums)[kGroupRows][kValues]) {
  decltype(reader.load(0)) loaded[kCount];
#pragma unroll
  for (int k = 0; k < kCount; ++k) loaded[k] = reader.load(__ldg(taps[k].row));
#pragma unroll
  for (int k = 0; k < kCount; ++k) {
    const float4 four = __ldg(reinterpret_cast<const float4*>(taps[k].weight));
    const float weights[kGroupRows] = {four.x, four.y, four.z, four.w};
#pragma unroll
    for (int v = 0; v < kValues; ++v) {
      const float value = reader.unpack(loaded[k], v);
#pragma unroll
      for (int r = 0; r < kGroupRows; ++r) {
        if (counts<T>(weights[r])) sums[r][v].add(weights[r], value);
      }
    }
  }
}

template <class T, bool kPivots, bool kNearEnd>
__device__ void blend_chunk_down(const Filter& job, const RowReader<T, kNearEnd> reader,
                                 const GroupTap* heading, GroupColumn* blended) {
  constexpr int kValues = RowReader<T, kNearEnd>::kValues;
  Sum<kPivots> sums[kGroupRows][kValues];
  const GroupTap head = *heading;
#pragma unroll
  for (int r = 0; r < kGroupRows && kPivots; ++r) {
    const auto loaded = reader.load(max(head.row[r], 0));
#pragma unroll
    for (int v = 0; v < kValues; ++v)
      sums[r][v].pivot_on(reader.unpack(loaded, v), head.row[r] >= 0);
  }
  if (job.fills) {
#pragma unroll
    for (int r = 0; r < kGroupRows; ++r) {
#pragma unroll
      for (int v = 0; v < kValues && counts<T>(head.weight[r]); ++v)
        sums[r][v].add(head.weight[r], job.fill);
    }
  }

  const GroupTap* taps = heading + 1;
  int left = job.row_taps;
  if constexpr (!kNearEnd) {
#pragma unroll 1
    for (; left >= kRowsInFlight; left -= kRowsInFlight, taps += kRowsInFlight) {
      add_rows<kRowsInFlight>(reader, taps, sums);
    }
  }
#pragma unroll 1
  for (; left > 0; left -= 2, taps += 2) add_rows<2>(reader, taps, sums);
#pragma unroll
  for (int v = 0; v < kValues; ++v) {
    blended[reader.column(v)] = {sums[0][v].value(), sums[1][v].value(), sums[2][v].value(),
                                 sums[3][v].value()};
  }
}

template <class T, bool kPivots>
__device__ void blend_down(const Filter& job, int64_t plane, Span span, int group,
                           GroupColumn* blended) {
  constexpr int kChunk = RowReader<T, false>::kChunk;
  const int64_t plane_size = int64_t{job.source_height} * job.source_row;
  const T* const start = static_cast<const T*>(job.source) + plane * plane_size + span.first;
  const T* const end = static_cast<const T*>(job.source) + job.count * plane_size;
  const GroupTap* const heading = job.rows + int64_t{group} * (1 + job.row_taps);

  const int row_bytes = job.source_row * sizeof(T);
  const int last_row = heading[job.row_taps].row[0];
  const bool is_near_end = step_by(start, last_row, row_bytes) + job.span + 4 > end;
#pragma unroll 1
  for (int chunk = 0; chunk < span.count; chunk += kChunk) {
    const auto blend = [&](auto reader) {
      blend_chunk_down<T, kPivots>(job, reader, heading, blended + chunk);
    };
    is_near_end ? blend(RowReader<T, true>(start + chunk, row_bytes, end))
                : blend(RowReader<T, false>(start + chunk, row_bytes, end));
  }
}

template <class T, bool kPivots>
__device__ void blend_across(const Filter& job, const GroupColumn* blended, Span span,
                             unsigned element, T* target, int height) {
  const unsigned pixel = element / job.by_channels;
  const int channel = element - pixel * job.channels;
  Sum<kPivots> sums[kTileRows];
  const auto each_row = [&](int source_pixel, auto use) {
    const int at = source_pixel * job.channels + channel - span.first;
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
      const GroupColumn column = blended[group * job.span + at];
#pragma unroll
      for (int r = 0; r < kGroupRows; ++r) use(sums[group * kGroupRows + r], column.value[r]);
    }
  };

  const ColumnTap* next = job.columns + pixel;
  const ColumnTap head = *next;
  ColumnTap ahead = *(next += job.target_width);
  if constexpr (kPivots) {
    each_row(head.pixel >= 0 ? head.pixel : ahead.pixel,
             [&](auto& sum, float value) { sum.pivot_on(value, head.pixel >= 0); });
  }
  if (head.weight != 0) {
#pragma unroll
    for (auto& sum : sums) sum.add(head.weight, job.fill);
  }
#pragma unroll 1
  for (int k = 1; k <= job.column_taps; ++k) {
    const ColumnTap tap = ahead;
    if (k < job.column_taps) ahead = *(next += job.target_width);
    if (!counts<T>(tap.weight)) continue;
    each_row(tap.pixel, [&](auto& sum, float value) { sum.add(tap.weight, value); });
  }

  const auto store = [&](int rows) {
#pragma unroll
    for (int row = 0; row < kTileRows; ++row) {
      T* const to = step_by(target + element, row, job.target_row * sizeof(T));
      __builtin_assume(__isGlobal(to));
      if (row < rows) *to = saturated<T>(sums[row].value());
    }
  };
  height >= kTileRows ? store(kTileRows) : store(height);
}

template <class T, bool kPivots>
__global__ void __launch_bounds__(kThreads, kBlocksPerSm)
    filter(const __grid_constant__ Filter job) {
  extern __shared__ GroupColumn blended[];  // (kGroups, job.span)
  // From the end, so that the slow blocks there do not finish alone.
  const unsigned block = gridDim.x - 1 - blockIdx.x;
  const unsigned strip = block / job.by_tiles, plane = strip / job.by_bands;
  const unsigned tile = block - strip * job.tiles, band = strip - plane * job.bands;
  const int warp = __shfl_sync(~0u, threadIdx.x / 32, 0), top = band * kTileRows;
  const Span span = job.spans[tile];
  if (top + warp * kGroupRows < job.target_height) {
    blend_down<T, kPivots>(job, plane, span, band * kGroups + warp, blended + warp * job.span);
  }
  __syncthreads();

  T* const target =
      static_cast<T*>(job.target) + (int64_t{plane} * job.target_height + top) * job.target_row;
  const int left = tile * job.tile_width, right = min(left + job.tile_width, job.target_row);
#pragma unroll 1
  for (int element = left + threadIdx.x; element < right; element += kThreads) {
    blend_across<T, kPivots>(job, blended, span, element, target, job.target_height - top);
  }
}

}  // namespace

template <class T>
void launch(const Filter& job, cudaStream_t stream) {
  // Rounding to 8 bits hides the error of a plain sum. Integers have no gradient.
  constexpr bool kPivots = sizeof(T) > 1;
  const auto scales = filter<T, kPivots>,
             transposes = filter<T, (kPivots && std::is_integral_v<T>)>;
  launch_blocks(job.is_gradient ? transposes : scales, job.count * job.bands * job.tiles, kThreads,
                kGroups * job.span * sizeof(GroupColumn), job, stream);
}

NPPSTATS_LAUNCH_FOR_EACH_TYPE(Filter);

}  // namespace nppstats::resize
