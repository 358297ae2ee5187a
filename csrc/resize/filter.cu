// Any separable filter. Each warp blends source rows into a group of the tile's rows, in shared
// memory. Then each thread blends those across, into whole columns of the tile. A block has one or
// more teams, which share out the tile's chunks. A team has a warp for each group.
#include "resize/launch.cuh"
#include "resize/row_reader.cuh"

namespace nppstats::resize {
namespace {

constexpr int kTeamThreads = 32 * kGroups, kTileRows = kGroups * kGroupRows;
constexpr int kRowsInFlight = 4;

struct alignas(16) GroupColumn {
  float value[kGroupRows];
};

// With a pivot, it adds up differences from the heaviest tap, so that flat images stay exactly
// flat. They are halved, so that they cannot overflow.
template <bool kPivots>
class Sum {
 public:
  // An output that is all fill has no tap to pivot on.
  __device__ void start(float heaviest, float fill_weight) {
    half_ = fill_weight != 1 && isfinite(heaviest) ? 0.5f * heaviest : 0;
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

__device__ float4 weights_at(const void* entry) { return __ldg(static_cast<const float4*>(entry)); }
__device__ float nth(const float4& four, int k) { return (&four.x)[k]; }

// Without a branch, so that the loads are in flight together. `kStarts` takes them as pivots.
template <int kCount, bool kStarts, class T, bool kNearEnd, bool kPivots, int kValues>
__device__ void add_rows(const RowReader<T, kNearEnd>& reader, const GroupTap* taps,
                         Sum<kPivots> (&sums)[kGroupRows][kValues]) {
  decltype(reader.load(0)) loaded[kCount];
#pragma unroll
  for (int k = 0; k < kCount; ++k) loaded[k] = reader.load(__ldg(&taps[k].row));
#pragma unroll
  for (int r = 0; r < kGroupRows && kStarts; ++r) {
#pragma unroll
    for (int v = 0; v < kValues; ++v)
      sums[r][v].start(reader.unpack(loaded[r], v), nth(weights_at(taps - 1), r));
  }
#pragma unroll
  for (int k = 0; k < kCount; ++k) {
    const float4 weights = weights_at(taps + k);
#pragma unroll
    for (int v = 0; v < kValues; ++v) {
      const float value = reader.unpack(loaded[k], v);
#pragma unroll
      for (int r = 0; r < kGroupRows; ++r) {
        if (counts<T>(nth(weights, r))) sums[r][v].add(nth(weights, r), value);
      }
    }
  }
}

template <class T, bool kPivots, bool kNearEnd>
__device__ void blend_chunk_down(const Filter& job, const RowReader<T, kNearEnd> reader,
                                 const GroupTap* heading, GroupColumn* blended) {
  constexpr int kValues = RowReader<T, kNearEnd>::kValues;
  Sum<kPivots> sums[kGroupRows][kValues];
  const GroupTap* taps = heading + 1;
  int left = job.row_taps;
  if constexpr (kPivots) {
    add_rows<kGroupRows, true>(reader, taps, sums);
    left -= kGroupRows, taps += kGroupRows;
  }
  if constexpr (!kNearEnd) {
#pragma unroll 1
    for (; left >= kRowsInFlight; left -= kRowsInFlight, taps += kRowsInFlight) {
      add_rows<kRowsInFlight, false>(reader, taps, sums);
    }
  }
#pragma unroll 1
  for (; left > 0; left -= 2, taps += 2) add_rows<2, false>(reader, taps, sums);
  if (job.fills) {
#pragma unroll
    for (int r = 0; r < kGroupRows; ++r) {
#pragma unroll
      for (int v = 0; v < kValues && counts<T>(heading->weight[r]); ++v)
        sums[r][v].add(heading->weight[r], job.fill);
    }
  }
#pragma unroll
  for (int v = 0; v < kValues; ++v) {
    blended[reader.column(v)] = {sums[0][v].value(), sums[1][v].value(), sums[2][v].value(),
                                 sums[3][v].value()};
  }
}

template <class T, bool kPivots>
__device__ void blend_down(const Filter& job, int64_t plane, Span span, int group, int team,
                           GroupColumn* blended) {
  constexpr int kChunk = RowReader<T, false>::kChunk;
  const int64_t plane_size = int64_t{job.source_height} * job.source_row;
  const T* const start = static_cast<const T*>(job.source) + plane * plane_size + span.first;
  const T* const end = static_cast<const T*>(job.source) + job.count * plane_size;
  const GroupTap* const heading = job.rows + int64_t{group} * (1 + job.row_taps);

  const int row_bytes = job.source_row * sizeof(T);
  // Each lane's read brings one entry into the cache, where the loop would wait for them in turn.
  const int last_row =
      __shfl_sync(~0u, __ldg(&heading[min(int(threadIdx.x % 32), job.row_taps)].row), 0);
  const bool is_near_end = step_by(start, last_row, row_bytes) + job.span + 4 > end;
#pragma unroll 1
  for (int chunk = team * kChunk; chunk < span.count; chunk += blockDim.y * kChunk) {
    const auto blend = [&](auto reader) {
      blend_chunk_down<T, kPivots>(job, reader, heading, blended + chunk);
    };
    is_near_end ? blend(RowReader<T, true>(start + chunk, row_bytes, end))
                : blend(RowReader<T, false>(start + chunk, row_bytes, end));
  }
}

// The start of an element's taps. It is read well before its use, since it is seldom in the cache.
struct Column {
  __device__ Column(const Filter& job, unsigned element) {
    const unsigned pixel = element / job.by_channels;
    channel = element - pixel * job.channels;
    entry = job.columns + pixel;
    heading = *entry;
    weights = weights_at(entry += job.target_width);
  }

  const ColumnHeading* entry;
  ColumnHeading heading;
  float4 weights;
  int channel;
};

template <class T, bool kPivots>
__device__ void blend_across(const Filter& job, const GroupColumn* blended, Column column,
                             T* target, int height) {
  Sum<kPivots> sums[kTileRows];
  const auto each_row = [&](const GroupColumn* at, auto use) {
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
      const GroupColumn four = at[group * job.span];
#pragma unroll
      for (int r = 0; r < kGroupRows; ++r) use(sums[group * kGroupRows + r], four.value[r]);
    }
  };

  const auto [fill_weight, first, heaviest] = column.heading;
  if constexpr (kPivots) {
    each_row(blended + heaviest * job.channels + column.channel,
             [&, weight = fill_weight](auto& sum, float value) { sum.start(value, weight); });
  }
  const GroupColumn* tap = blended + first * job.channels + column.channel;
#pragma unroll 1
  for (int left = job.column_taps; left > 0; left -= 4) {
    const float4 weights = column.weights;
    if (left > 4) column.weights = weights_at(column.entry += job.target_width);
#pragma unroll
    for (int k = 0; k < 4; ++k, tap += job.channels) {
      const float weight = nth(weights, k);
      if (weight != 0) each_row(tap, [&](auto& sum, float value) { sum.add(weight, value); });
    }
  }
  if (fill_weight != 0) {
#pragma unroll
    for (auto& sum : sums) sum.add(fill_weight, job.fill);
  }

  const auto store = [&](int rows) {
#pragma unroll
    for (int row = 0; row < kTileRows; ++row) {
      T* const to = step_by(target, row, job.target_row * sizeof(T));
      __builtin_assume(__isGlobal(to));
      if (row < rows) *to = saturated<T>(sums[row].value());
    }
  };
  height >= kTileRows ? store(kTileRows) : store(height);
}

template <class T, bool kPivots, int kThreadsPerSm = 7 * kTeamThreads>
__global__ void __launch_bounds__(kThreadsPerSm, 1) filter(const __grid_constant__ Filter job) {
  extern __shared__ GroupColumn blended[];  // (kGroups, job.span)
  // From the end, so that the slow blocks there do not finish alone.
  const unsigned block = gridDim.x - 1 - blockIdx.x;
  const unsigned strip = block / job.by_tiles, plane = strip / job.by_bands;
  const unsigned tile = block - strip * job.tiles, band = strip - plane * job.bands;
  const int warp = __shfl_sync(~0u, threadIdx.x / 32, 0), top = band * kTileRows;
  const int team = __shfl_sync(~0u, threadIdx.y, 0);
  const Span span = job.spans[tile];
  if (top + warp * kGroupRows < job.target_height) {
    blend_down<T, kPivots>(job, plane, span, band * kGroups + warp, team,
                           blended + warp * job.span);
  }
  T* const target =
      static_cast<T*>(job.target) + (int64_t{plane} * job.target_height + top) * job.target_row;
  const int left = tile * job.tile_width, right = min(left + job.tile_width, job.target_row);
  const int first = left + team * kTeamThreads + threadIdx.x, threads = blockDim.y * kTeamThreads;
  Column next(job, min(first, right - 1));
  __syncthreads();
#pragma unroll 1
  for (int element = first; element < right; element += threads) {
    const Column column = next;
    if (element + threads < right) next = Column(job, element + threads);
    blend_across<T, kPivots>(job, blended - span.first, column, target + element,
                             job.target_height - top);
  }
}

}  // namespace

template <class T>
void launch(const Filter& job, cudaStream_t stream) {
  // Only the kernels that tables can ask for are built: bytes never pivot, and only floats have
  // gradients.
  auto kernel = job.has_pivots ? filter<T, (sizeof(T) > 1)>
                               : filter<T, (sizeof(T) > 1 && std::is_integral_v<T>)>;
  const int64_t blocks = job.count * job.bands * job.tiles;
  const int chunks = job.span / RowReader<T, false>::kChunk;
  // A team waits for its reads in turn, so it gets only one chunk while the GPU has room to spare.
  const bool has_few_blocks = blocks <= 2 * device_attribute(cudaDevAttrMultiProcessorCount);
  int teams = has_few_blocks ? chunks : cuda::ceil_div(chunks, 2);
  // Here long windows gain more from few warps, which leave registers for loads.
  if constexpr (std::is_same_v<T, float>) {
    if (job.has_pivots && job.span > kSpanUnit && !has_few_blocks) {
      kernel = filter<T, true, 5 * kTeamThreads>;
      teams = 1;
    }
  }
  launch_blocks(kernel, blocks, dim3(kTeamThreads, teams), kGroups * job.span * sizeof(GroupColumn),
                job, stream);
}

NPPSTATS_LAUNCH_FOR_EACH_TYPE(Filter);

}  // namespace nppstats::resize
