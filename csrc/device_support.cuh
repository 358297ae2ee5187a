// Single instructions that kernels need, and that the compiler does not find by itself.
#pragma once

#include <cstdint>
#include <type_traits>

namespace nppstats {

// `count` strides of bytes on. C++ and mad.wide both take two or three instructions for this.
template <class T>
__device__ T* step_by(T* address, int count, int stride) {
  asm("{ .reg .s64 t; mul.wide.s32 t, %1, %2; add.s64 %0, %0, t; }"
      : "+l"(address)
      : "r"(stride), "r"(count));
  return address;
}

__device__ inline void prefetch_line(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

// As a branch, this would pull the value's arithmetic in after it, and serialise a run of stores.
__device__ inline void store_if(bool condition, float* address, float value) {
  asm volatile(
      "{ .reg .pred p; setp.ne.b32 p, %0, 0; @p st.global.f32 [%1], %2; }" ::"r"(int{condition}),
      "l"(address), "f"(value));
}

__device__ inline void store_if(bool condition, float2* address, float2 value) {
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %0, 0; @p st.global.v2.f32 [%1], {%2, %3}; }" ::"r"(
                   int{condition}),
               "l"(address), "f"(value.x), "f"(value.y));
}

// So spelled, one instruction turns several bits into predicates. C++ takes three for each.
__device__ inline bool bit(unsigned bits, int k) {
  unsigned masked;
  asm("and.b32 %0, %1, %2;" : "=r"(masked) : "r"(bits), "r"(1u << k));
  return masked != 0;
}

// Keeps a NaN, as fminf and fmaxf would not. In C++ this becomes a branch for each value.
__device__ inline float clip(float value, float low, float high) {
#if __CUDA_ARCH__ >= 800
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(value) : "f"(low));
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(value) : "f"(high));
  return value;
#else
  return isnan(value) ? value : fminf(fmaxf(value, low), high);
#endif
}

// Four of the eight bytes, one for each nibble of `order`. __byte_perm would mask those first.
__device__ inline uint32_t permute(uint32_t low, uint32_t high, uint32_t order) {
  uint32_t bytes;
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(bytes) : "r"(low), "r"(high), "r"(order));
  return bytes;
}

// Rounds to the nearest T, and for an integer type stops at its limits.
template <class T>
__device__ T saturated(float value) {
  if constexpr (std::is_integral_v<T>) {
    int whole;
    if (std::is_same_v<T, uint8_t>) asm("cvt.rni.u8.f32 %0, %1;" : "=r"(whole) : "f"(value));
    if (std::is_same_v<T, int8_t>) asm("cvt.rni.s8.f32 %0, %1;" : "=r"(whole) : "f"(value));
    if (std::is_same_v<T, uint16_t>) asm("cvt.rni.u16.f32 %0, %1;" : "=r"(whole) : "f"(value));
    if (std::is_same_v<T, int16_t>) asm("cvt.rni.s16.f32 %0, %1;" : "=r"(whole) : "f"(value));
    return whole;
  } else {
    return static_cast<T>(value);
  }
}

// For a part of a vector that nothing reads: any register will do.
__device__ inline float anything() {
  float value;
  asm("" : "=f"(value));
  return value;
}

__device__ inline float reciprocal(float value) {
  float result;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(value));
  return result;
}

}  // namespace nppstats
