// A lane's running statistics. Which ones are wanted is decided at run time, once for each tile,
// so that a single kernel serves every set of metrics.
#pragma once

#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>

#include "pointwise/tile.cuh"

namespace nppstats::pointwise {

namespace cg = cooperative_groups;

template <int kLanes, class Value>
__device__ Value sum_over(Value value) {
  return cg::reduce(cg::tiled_partition<kLanes>(cg::this_thread_block()), value, cg::plus<Value>());
}

template <int kLanes>
__device__ float peak_over(float value) {
  const auto lanes = cg::tiled_partition<kLanes>(cg::this_thread_block());
  return __uint_as_float(cg::reduce(lanes, __float_as_uint(value), cg::greater<uint32_t>()));
}

template <class T, int kChannels>
class Totals {
  using Math = Arithmetic<T>;
  static constexpr int kRun = kLaneWords / kChannels;

 public:
  __device__ explicit Totals(unsigned statistics) : statistics_(statistics) {}

  __device__ void add(const Words& x, const Words& ref) {
    add_distances(difference_, kDifferenceSum, x, ref);
    add_distances(reference_, kReferenceSum, ref, Words{});
    if (wants(kRelativeSum)) add_relative_errors(x, ref);
    if (wants(kRelativeMax)) {
#pragma unroll
      for (int k = 0; k < kLaneWords * kPerWord<T>; ++k) {
        const int w = k / kPerWord<T>;
        uint32_t& peak = relative_peak_[w / kRun];
        peak = larger_bits(peak, relative_error<T, true>(x[w], ref[w], k % kPerWord<T>));
      }
    }
  }

  // Hands `store(statistic, channel, total)` each wanted total of `kLanes` neighbouring lanes.
  template <int kLanes, class Store>
  __device__ void reduce(Store store) const {
    const auto emit = [&](int statistic, auto total_of) {
      if (!wants(statistic)) return;
#pragma unroll
      for (int c = 0; c < kChannels; ++c) store(Statistic(statistic), c, total_of(c));
    };
    const auto emit_distances = [&](const Distances& totals, int first) {
      emit(first, [&](int c) { return sum_over<kLanes>(totals.sum[c]); });
      emit(first + 1, [&](int c) { return sum_over<kLanes>(totals.squares[c]); });
      emit(first + 2, [&](int c) { return peak_over<kLanes>(Math::peak_value(totals.peak[c])); });
    };
    emit_distances(difference_, kDifferenceSum);
    emit_distances(reference_, kReferenceSum);
    emit(kRelativeSum, [&](int c) { return sum_over<kLanes>(relative_sum_[c]); });
    emit(kRelativeMax,
         [&](int c) { return peak_over<kLanes>(__uint_as_float(relative_peak_[c])); });
  }

 private:
  struct Distances {
    typename Math::Sum sum[kChannels] = {};
    typename Math::Squares squares[kChannels] = {};
    uint32_t peak[kChannels] = {};
  };

  __device__ bool wants(int statistic) const { return statistics_ >> statistic & 1; }

  template <class Total, class Step>
  __device__ void fold(int statistic, Total (&totals)[kChannels], const Words& a, const Words& b,
                       Step step) const {
    if (!wants(statistic)) return;
#pragma unroll
    for (int w = 0; w < kLaneWords; ++w) totals[w / kRun] = step(totals[w / kRun], a[w], b[w]);
  }

  __device__ void add_distances(Distances& totals, int first, const Words& a, const Words& b) {
    fold(first, totals.sum, a, b, Math::add);
    fold(first + 1, totals.squares, a, b, Math::add_squares);
    fold(first + 2, totals.peak, a, b, Math::larger);
  }

  // Runs of at most 12 floats, too short for their rounding to matter, feed the double.
  __device__ void add_relative_errors(const Words& x, const Words& ref) {
    constexpr int kWordsPerFlush = kRun % 3 == 0 ? 3 : 2;
#pragma unroll
    for (int first = 0; first < kLaneWords; first += kWordsPerFlush) {
      float run = 0;
#pragma unroll
      for (int k = 0; k < kWordsPerFlush * kPerWord<T>; ++k) {
        const int w = first + k / kPerWord<T>;
        run += relative_error<T, false>(x[w], ref[w], k % kPerWord<T>);
      }
      relative_sum_[first / kRun] += run;
    }
  }

  unsigned statistics_;
  Distances difference_, reference_;
  double relative_sum_[kChannels] = {};
  uint32_t relative_peak_[kChannels] = {};
};

}  // namespace nppstats::pointwise
