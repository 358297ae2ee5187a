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

#define NPPSTATS_CUDA(function, ...) ::nppstats::check_cuda(function(__VA_ARGS__), #function)

// XLA makes the stream's device the current one before it calls a handler.
inline int current_device() {
  int device;
  NPPSTATS_CUDA(cudaGetDevice, &device);
  return device;
}

inline int device_attribute(cudaDeviceAttr name) {
  int value;
  NPPSTATS_CUDA(cudaDeviceGetAttribute, &value, name, current_device());
  return value;
}

}  // namespace nppstats
