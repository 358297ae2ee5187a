#include "npp/streams.h"

#include <deque>
#include <exception>
#include <map>

#include "cuda_check.h"

namespace nppstats::npp {
namespace {

struct SideStream {
  SideStream() {
    NPPSTATS_CUDA(cudaStreamCreateWithFlags, &stream, cudaStreamNonBlocking);
    NPPSTATS_CUDA(cudaEventCreateWithFlags, &event, cudaEventDisableTiming);
  }
  SideStream(const SideStream&) = delete;
  ~SideStream() {
    cudaEventDestroy(event);
    cudaStreamDestroy(stream);
  }

  cudaStream_t stream;
  cudaEvent_t event;
};

struct Device {
  explicit Device(int id) {
    context.nCudaDeviceId = id;
    context.nMultiProcessorCount = device_attribute(cudaDevAttrMultiProcessorCount);
    context.nMaxThreadsPerMultiProcessor = device_attribute(cudaDevAttrMaxThreadsPerMultiProcessor);
    context.nMaxThreadsPerBlock = device_attribute(cudaDevAttrMaxThreadsPerBlock);
    context.nSharedMemPerBlock = device_attribute(cudaDevAttrMaxSharedMemoryPerBlock);
    context.nCudaDevAttrComputeCapabilityMajor =
        device_attribute(cudaDevAttrComputeCapabilityMajor);
    context.nCudaDevAttrComputeCapabilityMinor =
        device_attribute(cudaDevAttrComputeCapabilityMinor);
    context.nStreamFlags = cudaStreamNonBlocking;  // As XLA's are; a capture forbids asking.
  }

  NppStreamContext context{};
  std::deque<SideStream> sides;
};

// Each host thread has its own side streams. A lock would not do: a stream that has joined a
// graph capture stays in it until the capture ends, which is after the handler has returned.
Device& own_device() {
  thread_local std::map<int, Device> devices;
  const int id = current_device();
  return devices.try_emplace(id, id).first->second;
}

}  // namespace

void fork_and_join(cudaStream_t origin, int count,
                   const std::function<void(const std::vector<NppStreamContext>&)>& work) {
  Device& device = own_device();
  const size_t side_count = count - 1;
  while (device.sides.size() < side_count) device.sides.emplace_back();

  std::vector<NppStreamContext> contexts(count, device.context);
  contexts[0].hStream = origin;
  if (side_count > 0) NPPSTATS_CUDA(cudaEventRecord, device.sides[0].event, origin);
  for (size_t k = 0; k < side_count; ++k) {
    NPPSTATS_CUDA(cudaStreamWaitEvent, device.sides[k].stream, device.sides[0].event);
    contexts[k + 1].hStream = device.sides[k].stream;
  }

  std::exception_ptr failure;
  try {
    work(contexts);
  } catch (...) {
    failure = std::current_exception();
  }

  for (size_t k = 0; k < side_count; ++k) {
    NPPSTATS_CUDA(cudaEventRecord, device.sides[k].event, device.sides[k].stream);
    NPPSTATS_CUDA(cudaStreamWaitEvent, origin, device.sides[k].event);
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace nppstats::npp
