// Rearranges a lane's share of a tile so that arithmetic need not know of channels or masks.
#pragma once

#include "pointwise/arithmetic.cuh"
#include "pointwise/reduction.h"

namespace nppstats::pointwise {

using Words = uint32_t[kLaneWords];

// Afterwards the first kLaneWords / kChannels words hold channel 0, and so on.
template <class T, int kChannels>
__device__ void separate_channels(Words& words) {
  if constexpr (kChannels > 1) {
    constexpr int kRun = kLaneWords / kChannels, kPer = kPerWord<T>;
    uint32_t separated[kLaneWords];
#pragma unroll
    for (int w = 0; w < kLaneWords; ++w) {
      const int first = w % kRun * kPer * kChannels + w / kRun;
      // Elements `at` and `at + kChannels`, side by side in the low bytes.
      const auto pair = [&](int at) {
        const int next = at + kChannels, a = at % kPer, b = next % kPer;
        const int selector = kPer == 4 ? 0x40 + a + 0x10 * b : 0x5410 + 0x22 * a + 0x2200 * b;
        return __byte_perm(words[at / kPer], words[next / kPer], selector);
      };
      if constexpr (kPer == 4) {
        separated[w] = __byte_perm(pair(first), pair(first + 2 * kChannels), 0x5410);
      } else if constexpr (kPer == 2) {
        separated[w] = pair(first);
      } else {
        separated[w] = words[first];
      }
    }
#pragma unroll
    for (int w = 0; w < kLaneWords; ++w) words[w] = separated[w];
  }
}

// Zeroes the dropped pixels of separated channels: 0 against 0 adds nothing to any statistic.
// `keep` has a byte of 0xFF or 0 for each pixel.
template <class T, int kChannels, int kKeepWords>
__device__ void drop_pixels(Words& words, const uint32_t (&keep)[kKeepWords]) {
#pragma unroll
  for (int w = 0; w < kLaneWords; ++w) {
    const int pixel = w % (kLaneWords / kChannels) * kPerWord<T>;
    const int repeating = sizeof(T) == 1 ? 0x3210 : (sizeof(T) == 2 ? 0x1100 : 0);
    words[w] &= __byte_perm(keep[pixel / 4], 0, repeating + 0x1111 * (pixel % 4));
  }
}

__device__ inline uint64_t bits_below(int count) {
  return count < 64 ? (1ull << count) - 1 : ~0ull;
}

// Which of the elements from `first` on count, when a pixel has too many channels to separate.
template <int kKeepWords>
__device__ void keep_of_wide_pixels(const Reduction& job, const uint8_t* mask, uint64_t first,
                                    uint32_t (&keep)[kKeepWords]) {
  constexpr int kElements = 4 * kKeepWords;
  int64_t pixel = first / job.channels;
  const int channel = first - pixel * job.channels;
  uint64_t bits = ~0ull;
  if (mask) {
    bits = 0;
    for (int start = -channel; start < kElements && pixel < job.pixels; start += job.channels) {
      const uint64_t own = bits_below(start + job.channels) & ~bits_below(max(start, 0));
      bits |= mask[pixel++] ? own : 0;
    }
  }
  if (job.selects_channels) {
    const uint64_t* window = job.selected + channel / 64;
    bits &= window[0] >> channel % 64 | window[1] << 1 << (63 - channel % 64);
  }
#pragma unroll
  for (int k = 0; k < kKeepWords; ++k) {
    const uint32_t nibble = bits >> 4 * k & 0xF;
    keep[k] = (nibble * 0x00204081 & 0x01010101) * 0xFF;  // A byte for each bit.
  }
}

}  // namespace nppstats::pointwise
