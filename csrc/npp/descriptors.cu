#include <cuda/cmath>

#include "cuda_check.h"
#include "npp/descriptors.h"

namespace nppstats::npp {
namespace {

constexpr int kThreads = 256;

__global__ void write_descriptors(const __grid_constant__ Slice slice, Descriptors out) {
  const int k = blockIdx.x * kThreads + threadIdx.x;
  if (k >= out.count) return;
  const Regions& regions = slice.regions;
  const int64_t pair = min(slice.first + k, slice.last);
  const auto at = regions.at(pair / slice.plane_count, slice.planes[pair % slice.plane_count]);
  out.x[k] = {const_cast<uint8_t*>(at.x), regions.step, regions.size};
  out.ref[k] = {const_cast<uint8_t*>(at.ref), regions.step, regions.size};
  out.buffers[k] = {slice.buffers + int64_t{k} * slice.buffer_bytes, slice.buffer_bytes};
}

}  // namespace

void describe(const Slice& slice, const Descriptors& out, cudaStream_t stream) {
  write_descriptors<<<cuda::ceil_div(out.count, kThreads), kThreads, 0, stream>>>(slice, out);
  check_cuda(cudaGetLastError(), "writing NPP's descriptors");
}

}  // namespace nppstats::npp
