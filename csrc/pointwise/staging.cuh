// Brings a byte range to the lanes of a warp or block through shared memory. Wherever it starts,
// the reads are aligned, 16 bytes for each lane, and cost no registers in flight.
#pragma once

#include <cuda_pipeline_primitives.h>

#include <cstdint>

#include "pointwise/reduction.h"

namespace nppstats::pointwise {

constexpr int kLineBytes = 128;
constexpr int kStages = 2;

// Both copy 16 bytes, with zeros in place of any beyond the `left` that remain.
__device__ inline void copy_bytewise(uint8_t* to, const uint8_t* from, int left) {
  *reinterpret_cast<uint4*>(to) = {};
#pragma unroll 1
  for (int k = 0; k < left; ++k) to[k] = from[k];
}

template <bool kCached>
__device__ void copy_async(uint8_t* to, const uint8_t* from, int left) {
#if __CUDA_ARCH__ >= 800
  const unsigned address = __cvta_generic_to_shared(to);
  const int count = max(min(left, 16), 0);
  if constexpr (kCached) {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 16, %2;" ::"r"(address), "l"(from),
                 "r"(count)
                 : "memory");
  } else {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(address), "l"(from),
                 "r"(count)
                 : "memory");
  }
#else
  if (left >= 16) {
    *reinterpret_cast<uint4*>(to) = __ldg(reinterpret_cast<const uint4*>(from));
  } else {
    copy_bytewise(to, from, left);
  }
#endif
}

// A tile is `kBytes` for each lane. Past the end of the range, it reads as zeros.
template <int kBytes>
class Staged {
 public:
  static constexpr int kWords = (kBytes + 3) / 4;

  // With room for a misaligned start, and for the last lane's look ahead.
  __host__ __device__ static constexpr int buffer_bytes(int lanes = 32) {
    return (lanes * kBytes + 2 * kLineBytes - 1) / kLineBytes * kLineBytes;
  }

  // `reused` says that neighbouring warps read the same range, so that it is worth caching.
  __device__ Staged(const uint8_t* start, int length, bool reused, int lanes = 32)
      : shift_(reinterpret_cast<uintptr_t>(start) % kLineBytes),
        next_(start - shift_),
        left_(shift_ + length),
        reused_(reused),
        lanes_(lanes) {}

  // Nothing is read from `buffer_end` on.
  __device__ void fetch_next(uint8_t* stage, int lane, const uint8_t* buffer_end) {
    const int tile_bytes = lanes_ * kBytes;
    const int span = tile_bytes + (shift_ + 15) / 16 * 16;
    const auto each_vector = [&](auto copy) {
#pragma unroll
      for (int k = 0; k < kBytes + kLineBytes / kMinLanes; k += 16) {
        const int at = k * lanes_ + 16 * lane;
        const bool is_needed = k * lanes_ < tile_bytes + kLineBytes && at < span;
        if (k + 16 <= kBytes || is_needed) copy(stage + at, next_ + at, left_ - at);
      }
    };
    if (left_ >= span && reused_) {
      each_vector([](uint8_t* to, const uint8_t* from, int) { copy_async<true>(to, from, 16); });
    } else if (left_ >= span) {
      each_vector([](uint8_t* to, const uint8_t* from, int) { copy_async<false>(to, from, 16); });
    } else if (next_ + span <= buffer_end) {
      each_vector(copy_async<false>);
    } else {
#pragma unroll 1
      for (int at = 16 * lane; at < span; at += 16 * lanes_) {
        if (left_ - at >= 16) {
          copy_async<false>(stage + at, next_ + at, 16);
        } else {
          copy_bytewise(stage + at, next_ + at, left_ - at);
        }
      }
    }
    next_ += tile_bytes;
    left_ -= tile_bytes;
  }

  __device__ const uint8_t* start_in(const uint8_t* buffer) const { return buffer + shift_; }

  // The lane's own run of bytes.
  __device__ void read(const uint8_t* buffer, int lane, uint32_t (&words)[kWords]) const {
    if constexpr (kBytes % 16 == 0) {
      if (shift_ % 16 == 0) {
#pragma unroll
        for (int k = 0; k < kWords; k += 4) {
          const uint4 v = *reinterpret_cast<const uint4*>(buffer + shift_ + lane * kBytes + 4 * k);
          words[k] = v.x, words[k + 1] = v.y, words[k + 2] = v.z, words[k + 3] = v.w;
        }
        return;
      }
    }
    const int offset = shift_ + lane * kBytes;
    const uint32_t* source = reinterpret_cast<const uint32_t*>(buffer) + offset / 4;
#pragma unroll
    for (int k = 0; k < kWords; ++k)
      words[k] = __funnelshift_r(source[k], source[k + 1], 8 * offset);
    if constexpr (kBytes % 4 != 0) words[kWords - 1] &= (1u << 8 * (kBytes % 4)) - 1;
  }

  // The lane's word of each row, where a row has a word for every lane.
  __device__ void read_column(const uint8_t* buffer, int lane, uint32_t (&words)[kWords]) const {
    const uint8_t* top = buffer + (shift_ & ~3) + 4 * lane;
    const auto word = [&](int row, int beside) {
      return reinterpret_cast<const uint32_t*>(top + row * 4 * lanes_)[beside];
    };
#pragma unroll
    for (int k = 0; k < kWords; ++k) words[k] = word(k, 0);
    if (shift_ % 4 == 0) return;
#pragma unroll
    for (int k = 0; k < kWords; ++k) words[k] = __funnelshift_r(words[k], word(k, 1), 8 * shift_);
  }

 private:
  int shift_;
  const uint8_t* next_;
  int left_;
  bool reused_;
  int lanes_;
};

}  // namespace nppstats::pointwise
