// Reads a warp's chunk of a row in whole aligned words, wherever the row starts.
#pragma once

#include <cstring>
#include <type_traits>

#include "device_support.cuh"

namespace nppstats::resize {

// A chunk may run on into the next row. With `kNearEnd` it may even pass the buffer's end, so it is
// read value by value.
template <class T, bool kNearEnd>
class RowReader {
 public:
  static constexpr int kInWord = 4 / sizeof(T), kWords = sizeof(T) == 4 ? 4 : 2;
  static constexpr int kValues = kInWord * kWords, kChunk = 32 * kValues;

  // A lane's words lie 32 apart. Those of a narrow type may each straddle two aligned ones.
  struct Loaded {
    uint32_t low[kWords], high[kWords], shift;
  };

  __device__ RowReader(const T* start, int row_bytes, const T* end)
      : start_(reinterpret_cast<const uint8_t*>(start) + 4 * lane()),
        end_(reinterpret_cast<const uint8_t*>(end)),
        row_bytes_(row_bytes) {}

  __device__ Loaded load(int row) const {
    const uint8_t* const from = step_by(start_, row, row_bytes_);
    Loaded loaded{};
    if constexpr (kNearEnd) {
      using Bits = std::conditional_t<kInWord == 1, uint32_t,
                                      std::conditional_t<kInWord == 2, uint16_t, uint8_t>>;
      const int left = min(end_ - from, ptrdiff_t{kChunk * sizeof(T)});
#pragma unroll
      for (int value = 0; value < kValues; ++value) {
        const int k = value / kInWord, byte = value % kInWord * sizeof(T), at = 128 * k + byte;
        if (at < left)
          loaded.low[k] |= uint32_t{*reinterpret_cast<const Bits*>(from + at)} << 8 * byte;
      }
    } else {
      const uintptr_t address = reinterpret_cast<uintptr_t>(from);
      const auto words = reinterpret_cast<const uint32_t*>(kInWord > 1 ? address & ~3ull : address);
      loaded.shift = address % 4;
#pragma unroll
      for (int k = 0; k < kWords; ++k) {
        loaded.low[k] = __ldg(words + 32 * k);
        if constexpr (kInWord > 1) loaded.high[k] = __ldg(words + 32 * k + 1);
      }
    }
    return loaded;
  }

  // Where in the chunk a lane's value lies. Lanes take a word's values in different orders, so that
  // their stores to shared memory meet in no bank.
  __device__ static int column(int value) {
    return (value / kInWord * 32 + lane()) * kInWord + (value + turn()) % kInWord;
  }

  __device__ static float unpack(const Loaded& loaded, int value) {
    const int k = value / kInWord, place = value % kInWord;
    if constexpr (kInWord == 1) {
      return __uint_as_float(loaded.low[k]);
    } else {
      const unsigned order = 0x32103210u >> 4 * sizeof(T) * turn();
      const uint32_t word = permute(loaded.low[k], loaded.high[k], order + 0x1111 * loaded.shift);
      if constexpr (std::is_integral_v<T>) {
        // Converting a whole word is faster than converting part of one.
        const unsigned pad = std::is_signed_v<T> ? 8 + (place + 1) * sizeof(T) - 1 : 4;
        const unsigned bytes =
            sizeof(T) == 1 ? pad * 0x1110 + place : pad * 0x1100 + 0x10 + 0x22 * place;
        return static_cast<int>(permute(word, 0, bytes));
      } else {
        T halves[2];
        memcpy(halves, &word, 4);
        return static_cast<float>(halves[place]);
      }
    }
  }

 private:
  __device__ static int lane() { return threadIdx.x % 32; }
  __device__ static unsigned turn() { return threadIdx.x % 8 * kInWord / 8; }

  const uint8_t *start_, *end_;
  int row_bytes_;
};

}  // namespace nppstats::resize
