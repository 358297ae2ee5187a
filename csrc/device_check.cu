#include <thread>

#include "device_check.h"

namespace nppstats {
namespace {

__global__ void nothing() {}

}  // namespace

std::string device_obstacle(int device) {
  cudaError_t status;
  // On a thread of its own, so that the caller's current device stays as it is.
  std::thread([&] {
    cudaFuncAttributes unused;
    status = cudaSetDevice(device);
    if (status == cudaSuccess) status = cudaFuncGetAttributes(&unused, nothing);
  }).join();
  return status == cudaSuccess ? "" : cudaGetErrorString(status);
}

}  // namespace nppstats
