#include "npp/streams.h"

#include <exception>
#include <map>

#include "cuda_check.h"

namespace nppstats::npp {
namespace {

struct Device {
  explicit Device(int id)
      : context(context_of_size(device_attribute(cudaDevAttrMultiProcessorCount),
                                device_attribute(cudaDevAttrMaxThreadsPerMultiProcessor))) {
    context.nCudaDeviceId = id;
    context.nSharedMemPerBlock = device_attribute(cudaDevAttrMaxSharedMemoryPerBlock);
    context.nCudaDevAttrComputeCapabilityMajor =
        device_attribute(cudaDevAttrComputeCapabilityMajor);
    context.nCudaDevAttrComputeCapabilityMinor =
        device_attribute(cudaDevAttrComputeCapabilityMinor);
    context.nStreamFlags = cudaStreamNonBlocking;  // As XLA's are; a capture forbids asking.
    NPPSTATS_CUDA(cudaEventCreateWithFlags, &event, cudaEventDisableTiming);
  }
  Device(const Device&) = delete;
  ~Device() {
    cudaEventDestroy(event);
    for (cudaStream_t stream : sides) cudaStreamDestroy(stream);
  }

  cudaStream_t side_stream(size_t index) {
    for (cudaStream_t stream; sides.size() <= index; sides.push_back(stream)) {
      NPPSTATS_CUDA(cudaStreamCreateWithFlags, &stream, cudaStreamNonBlocking);
    }
    return sides[index];
  }

  NppStreamContext context;
  cudaEvent_t event;
  std::vector<cudaStream_t> sides;
};

// Each host thread has its own side streams. A lock would not do: a stream that has joined a
// graph capture stays in it until the capture ends, which is after the handler has returned.
Device& own_device() {
  thread_local std::map<int, Device> devices;
  const int id = current_device();
  return devices.try_emplace(id, id).first->second;
}

// Events are recorded anew for each use; a wait keeps to the record that came before it.
void fork_and_join(cudaStream_t origin, cudaEvent_t event,
                   const std::vector<NppStreamContext>& contexts, const Work& work) {
  const bool forks = contexts.back().hStream != origin;
  if (forks) NPPSTATS_CUDA(cudaEventRecord, event, origin);
  for (const NppStreamContext& context : contexts) {
    if (context.hStream != origin) NPPSTATS_CUDA(cudaStreamWaitEvent, context.hStream, event);
  }

  std::exception_ptr failure;
  try {
    work(contexts);
  } catch (...) {
    failure = std::current_exception();
  }

  for (const NppStreamContext& context : contexts) {
    if (context.hStream == origin) continue;
    NPPSTATS_CUDA(cudaEventRecord, event, context.hStream);
    NPPSTATS_CUDA(cudaStreamWaitEvent, origin, event);
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace

NppStreamContext context_of_size(int processors, int threads_per_processor) {
  NppStreamContext context{};
  context.nMultiProcessorCount = processors;
  context.nMaxThreadsPerMultiProcessor = threads_per_processor;
  context.nMaxThreadsPerBlock = 1024;  // On every GPU.
  return context;
}

void run_on_side_streams(cudaStream_t origin, int count, const Work& work) {
  Device& device = own_device();
  std::vector<NppStreamContext> contexts(count, device.context);
  contexts[0].hStream = origin;
  for (int k = 1; k < count; ++k) contexts[k].hStream = device.side_stream(k - 1);
  fork_and_join(origin, device.event, contexts, work);
}

void run_on_default_stream(cudaStream_t origin, const Work& work) {
  Device& device = own_device();
  NppStreamContext context = device.context;
  context.hStream = nullptr;
  context.nStreamFlags = cudaStreamDefault;
  fork_and_join(origin, device.event, {context}, work);
}

}  // namespace nppstats::npp
