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

template <class Action>
std::exception_ptr failure_of(Action action) {
  try {
    action();
    return nullptr;
  } catch (...) {
    return std::current_exception();
  }
}

// Events are recorded anew for each use; a wait keeps to the record that came before it.
void fork_and_join(cudaStream_t origin, cudaEvent_t event,
                   const std::vector<NppStreamContext>& contexts, const Work& work) {
  const bool forks = contexts.back().hStream != origin;
  if (forks) NPPSTATS_CUDA(cudaEventRecord, event, origin);
  for (const NppStreamContext& context : contexts) {
    if (context.hStream != origin) NPPSTATS_CUDA(cudaStreamWaitEvent, context.hStream, event);
  }

  const std::exception_ptr failure = failure_of([&] { work(contexts); });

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

NppStreamContext context_on(cudaStream_t stream) {
  NppStreamContext context = own_device().context;
  context.hStream = stream;
  return context;
}

void run_on_side_streams(cudaStream_t origin, int count, const Work& work) {
  Device& device = own_device();
  std::vector<NppStreamContext> contexts(count, context_on(origin));
  for (int k = 1; k < count; ++k) contexts[k].hStream = device.side_stream(k - 1);
  fork_and_join(origin, device.event, contexts, work);
}

std::shared_ptr<CUgraph_st> capture_side_streams(int count, const Work& work) {
  const cudaStream_t origin = own_device().side_stream(count - 1);
  NPPSTATS_CUDA(cudaStreamBeginCapture, origin, cudaStreamCaptureModeThreadLocal);
  const std::exception_ptr failure = failure_of([&] { run_on_side_streams(origin, count, work); });
  cudaGraph_t graph;
  NPPSTATS_CUDA(cudaStreamEndCapture, origin, &graph);
  const std::shared_ptr<CUgraph_st> owned(graph, cudaGraphDestroy);
  if (failure) std::rethrow_exception(failure);
  return owned;
}

void run_on_default_stream(cudaStream_t origin, const Work& work) {
  NppStreamContext context = context_on(nullptr);
  context.nStreamFlags = cudaStreamDefault;
  fork_and_join(origin, own_device().event, {context}, work);
}

}  // namespace nppstats::npp
