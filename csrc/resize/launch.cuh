// What the two resize kernels share.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <climits>

#include "cuda_check.h"
#include "resize/resize.h"

namespace nppstats::resize {

template <class Job>
void launch_blocks(void (*kernel)(Job), int64_t blocks, dim3 threads, int shared_bytes,
                   const Job& job, cudaStream_t stream) {
  // With room to number a block's warps too.
  if (blocks > INT_MAX / 4) throw std::length_error("the batch is too large to resize at once");
  kernel<<<blocks, threads, shared_bytes, stream>>>(job);
  check_cuda(cudaGetLastError(), "the launch of a resize kernel");
}

#define NPPSTATS_LAUNCH_FOR_EACH_TYPE(Job)                       \
  template void launch<uint8_t>(const Job&, cudaStream_t);       \
  template void launch<int8_t>(const Job&, cudaStream_t);        \
  template void launch<uint16_t>(const Job&, cudaStream_t);      \
  template void launch<int16_t>(const Job&, cudaStream_t);       \
  template void launch<__half>(const Job&, cudaStream_t);        \
  template void launch<__nv_bfloat16>(const Job&, cudaStream_t); \
  template void launch<float>(const Job&, cudaStream_t)

}  // namespace nppstats::resize
