// Brings a byte range to the lanes of a warp through shared memory. Wherever the range starts,
// the reads are of whole cache lines, 16 bytes for each lane, and cost no registers in flight.
#pragma once

#include <cuda_pipeline_primitives.h>

#include <cstdint>

namespace nppstats::pointwise {

constexpr int kLineBytes = 128;

// Copies 16 bytes, with zeros in place of any beyond the `left` that remain.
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
#pragma unroll 1
    for (int k = 0; k < 16; ++k) to[k] = k < left ? from[k] : 0;
  }
#endif
}

// A tile is `kBytes` for each lane. Past the end of the range, it reads as zeros.
template <int kBytes>
class Staged {
 public:
  static constexpr int kWords = (kBytes + 3) / 4;
  static constexpr int kTileBytes = 32 * kBytes;
  // With room for a misaligned start, and for the last lane's look ahead.
  static constexpr int kBufferBytes = (kTileBytes + 2 * kLineBytes - 1) / kLineBytes * kLineBytes;

  // `reused` says that neighbouring warps read the same range, so that it is worth caching.
  __device__ Staged(const uint8_t* start, int length, bool reused)
      : shift_(reinterpret_cast<uintptr_t>(start) % kLineBytes),
        next_(start - shift_),
        left_(shift_ + length),
        reused_(reused) {}

  __device__ void fetch_next(uint8_t* buffer, int lane) {
    const int span = kTileBytes + (shift_ + 15) / 16 * 16;
    if (left_ < span) {
      copy<false, true>(buffer + 16 * lane, next_ + 16 * lane, span - 16 * lane, left_ - 16 * lane);
    } else if (reused_) {
      copy<true, false>(buffer + 16 * lane, next_ + 16 * lane, span - 16 * lane);
    } else {
      copy<false, false>(buffer + 16 * lane, next_ + 16 * lane, span - 16 * lane);
    }
    next_ += kTileBytes;
    left_ -= kTileBytes;
  }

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

 private:
  template <bool kCached, bool kEndsHere>
  __device__ static void copy(uint8_t* to, const uint8_t* from, int span, int left = 0) {
#pragma unroll
    for (int k = 0; k < kTileBytes + kLineBytes; k += 512) {
      if (k + 512 <= kTileBytes || k < span) {
        copy_async<kCached>(to + k, from + k, kEndsHere ? left - k : 16);
      }
    }
  }

  int shift_;
  const uint8_t* next_;
  int left_;
  bool reused_;
};

}  // namespace nppstats::pointwise
