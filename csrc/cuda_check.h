#pragma once

#include <cuda_runtime_api.h>

#include <stdexcept>
#include <string>

namespace nppstats {

inline void check_cuda(cudaError_t status, const char* what) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Otherwise the next, good launch would report this failure again.
  throw std::runtime_error(std::string(what) + " failed: " + cudaGetErrorString(status));
}

}  // namespace nppstats

#define NPPSTATS_CUDA(function, ...) ::nppstats::check_cuda(function(__VA_ARGS__), #function)
