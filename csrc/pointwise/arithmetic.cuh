// Statistics of |a - b| over words of packed elements. Integers accumulate exactly.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>
#include <type_traits>

#include "device_support.cuh"

namespace nppstats::pointwise {

template <class T>
constexpr int kPerWord = 4 / sizeof(T);

// Flipping the sign bits turns signed integers into unsigned ones the same distance apart.
template <class T>
constexpr uint32_t kSignBits =
    std::is_unsigned_v<T> ? 0 : (sizeof(T) == 1 ? 0x80808080 : 0x80008000);

template <class T>
__device__ float element(uint32_t word, int k) {
  if constexpr (std::is_integral_v<T>) {
    // Written into the mantissa of 2^23, which is four times as fast as a conversion.
    const uint32_t selector = sizeof(T) == 1 ? 0x7440 + k : 0x7410 + 0x22 * k;
    constexpr float kZero = 0x1p23f + (kSignBits<T> >> (32 - 8 * sizeof(T)));
    return __uint_as_float(__byte_perm(word ^ kSignBits<T>, 0x4B000000, selector)) - kZero;
  } else if constexpr (std::is_same_v<T, __half>) {
    return __half2float(__ushort_as_half(word >> 16 * k));
  } else if constexpr (std::is_same_v<T, __nv_bfloat16>) {
    return __uint_as_float(k ? word & 0xFFFF0000 : word << 16);
  } else {
    return __uint_as_float(word);
  }
}

template <class T>
struct Bytes {
  using Sum = uint32_t;
  using Squares = uint32_t;

  __device__ static uint32_t distance(uint32_t a, uint32_t b) {
    return __vabsdiffu4(a ^ kSignBits<T>, b ^ kSignBits<T>);
  }
  __device__ static Sum add(Sum total, uint32_t a, uint32_t b) {
    return __dp4a(distance(a, b), 0x01010101u, total);
  }
  __device__ static Squares add_squares(Squares total, uint32_t a, uint32_t b) {
    return __dp4a(distance(a, b), distance(a, b), total);
  }
  // There is no instruction for a maximum of bytes; they compete as the high halves of shorts.
  __device__ static uint32_t larger(uint32_t peak, uint32_t a, uint32_t b) {
    return __vimax3_u16x2(peak, distance(a, b), distance(a, b) << 8);
  }
  __device__ static float peak_value(uint32_t peak) { return max(peak >> 24, peak >> 8 & 0xFF); }
};

template <class T>
struct Shorts {
  using Sum = uint32_t;
  using Squares = uint64_t;

  __device__ static uint32_t distance(uint32_t a, uint32_t b) {
    a ^= kSignBits<T>, b ^= kSignBits<T>;
    return __vmaxu2(a, b) - __vminu2(a, b);
  }
  __device__ static Sum add(Sum total, uint32_t a, uint32_t b) {
    return __dp2a_lo(distance(a, b), 0x0101u, total);
  }
  __device__ static Squares add_squares(Squares total, uint32_t a, uint32_t b) {
    const uint64_t low = distance(a, b) & 0xFFFF, high = distance(a, b) >> 16;
    return total + low * low + high * high;
  }
  __device__ static uint32_t larger(uint32_t peak, uint32_t a, uint32_t b) {
    return __vmaxu2(peak, distance(a, b));
  }
  __device__ static float peak_value(uint32_t peak) { return max(peak >> 16, peak & 0xFFFF); }
};

// Compared as bits, magnitudes keep their order and NaN beats them all.
__device__ inline uint32_t larger_bits(uint32_t peak, float value) {
  return max(peak, __float_as_uint(value) & 0x7FFFFFFF);
}

template <class T>
struct Floats {
  using Sum = double;
  using Squares = double;

  __device__ static float difference(uint32_t a, uint32_t b, int k) {
    return element<T>(a, k) - element<T>(b, k);
  }
  __device__ static Sum add(Sum total, uint32_t a, uint32_t b) {
    float sum = fabsf(difference(a, b, 0));
    if constexpr (kPerWord<T> == 2) sum += fabsf(difference(a, b, 1));
    return total + sum;
  }
  // In doubles, because the square of a float need not be one.
  __device__ static Squares add_squares(Squares total, uint32_t a, uint32_t b) {
#pragma unroll
    for (int k = 0; k < kPerWord<T>; ++k) {
      const double value = difference(a, b, k);
      total = fma(value, value, total);
    }
    return total;
  }
  __device__ static uint32_t larger(uint32_t peak, uint32_t a, uint32_t b) {
#pragma unroll
    for (int k = 0; k < kPerWord<T>; ++k) peak = larger_bits(peak, difference(a, b, k));
    return peak;
  }
  __device__ static float peak_value(uint32_t peak) { return __uint_as_float(peak); }
};

template <class T>
using Arithmetic = std::conditional_t<!std::is_integral_v<T>, Floats<T>,
                                      std::conditional_t<sizeof(T) == 1, Bytes<T>, Shorts<T>>>;

// |a - b| / max(|a|, |b|), or 0 where both are 0. It is within 2 ulp; `kRefined` rounds it well,
// so that a maximum of 1 is exactly 1.
template <class T, bool kRefined>
__device__ float relative_error(uint32_t a_word, uint32_t b_word, int k) {
  float a = element<T>(a_word, k), b = element<T>(b_word, k);
  float larger = fmaxf(fabsf(a), fabsf(b));
  if constexpr (!std::is_integral_v<T> && !std::is_same_v<T, __half>) {
    // Keeps the difference and the reciprocal in range.
    const float scale = larger < 1 ? 0x1p60f : 0x1p-60f;
    a *= scale, b *= scale, larger *= scale;
  }
  const float inverse = reciprocal(larger + 0x1p-120f);
  const float distance = fabsf(a - b), ratio = distance * inverse;
  return kRefined ? fmaf(fmaf(-larger, ratio, distance), inverse, ratio) : ratio;
}

}  // namespace nppstats::pointwise
