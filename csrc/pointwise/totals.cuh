// A lane's running statistics. Which ones are wanted is decided at run time, once for each tile,
// so that a single kernel serves every set of metrics.
#pragma once

#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>

#include "pointwise/tile.cuh"

namespace nppstats::pointwise {

template <class T, int kChannels>
class Totals {
  using Math = Arithmetic<T>;
  using Words = uint32_t[kLaneWords];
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
        peak = raise_bits(peak, relative_error<T, true>(x[w], ref[w], k % kPerWord<T>));
      }
    }
  }

  __device__ void count(uint32_t keep) { kept_bits_ += __popc(keep); }

  // Hands `store(value, channel)` the warp's total of each wanted statistic, in order.
  template <class Store>
  __device__ void reduce(Store store) const {
    namespace cg = cooperative_groups;
    const auto warp = cg::tiled_partition<32>(cg::this_thread_block());
    const auto sum = [&](auto value) {
      return cg::reduce(warp, value, cg::plus<decltype(value)>());
    };
    const auto largest = [&](float value) {
      return __uint_as_float(cg::reduce(warp, __float_as_uint(value), cg::greater<uint32_t>()));
    };
    const auto emit = [&](int statistic, auto total_of) {
      if (!wants(statistic)) return;
#pragma unroll
      for (int c = 0; c < kChannels; ++c) store(static_cast<double>(total_of(c)), c);
    };
    const auto emit_distances = [&](const Distances& totals, int first) {
      emit(first, [&](int c) { return sum(totals.sum[c]); });
      emit(first + 1, [&](int c) { return sum(totals.squares[c]); });
      emit(first + 2, [&](int c) { return largest(Math::peak_value(totals.peak[c])); });
    };
    emit_distances(difference_, kDifferenceSum);
    emit_distances(reference_, kReferenceSum);
    emit(kRelativeSum, [&](int c) { return sum(relative_sum_[c]); });
    emit(kRelativeMax, [&](int c) { return largest(__uint_as_float(relative_peak_[c])); });
    emit(kCount, [&](int) { return sum(kept_bits_) / 8; });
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
    fold(first + 2, totals.peak, a, b, Math::raise);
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
  uint32_t kept_bits_ = 0;
};

}  // namespace nppstats::pointwise
