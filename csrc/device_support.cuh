// Single instructions that kernels need, and that the compiler does not find by itself.
#pragma once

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

__device__ inline float reciprocal(float value) {
  float result;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(value));
  return result;
}

}  // namespace nppstats
