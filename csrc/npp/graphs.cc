#include "npp/graphs.h"

#include <algorithm>
#include <map>
#include <mutex>

#include "cuda_check.h"
#include "npp/replay_cache.h"

namespace nppstats::npp {
namespace {

// The driver does not say what a graph takes, so these are allowances.
constexpr int64_t kBytesPerCall = 16 << 10, kBytesPerGraph = 512 << 10, kBudget = 256 << 20;
// The host's launches are then the limit, and more streams slow them down.
constexpr int kMostStreamsWithoutGraph = 16;

// It writes to memory of its own, since XLA's results and scratch move more often than its inputs.
class Graph {
 public:
  Graph(cudaStream_t origin, const Job& job, const WorkInto& work_into) {
    for (const Output& output : job.outputs) {
      void* data;
      NPPSTATS_CUDA(cudaMallocAsync, &data, output.bytes, origin);
      memory_.emplace_back(data, [origin](void* own) { cudaFreeAsync(own, origin); });
      outputs_.push_back({static_cast<uint8_t*>(data), output.bytes});
    }
    cudaGraphExec_t executable;
    NPPSTATS_CUDA(cudaGraphInstantiate, &executable,
                  capture_side_streams(job.streams, work_into(outputs_)).get());
    executable_.reset(executable, cudaGraphExecDestroy);  // Which lets a launch finish first.
  }

  void launch(cudaStream_t origin, const Job& job) const {
    NPPSTATS_CUDA(cudaGraphLaunch, executable_.get(), origin);
    for (size_t k = 0; k + 1 < outputs_.size(); ++k) {
      NPPSTATS_CUDA(cudaMemcpyAsync, job.outputs[k].data, outputs_[k].data, outputs_[k].bytes,
                    cudaMemcpyDeviceToDevice, origin);
    }
  }

 private:
  std::vector<std::shared_ptr<void>> memory_;
  std::vector<Output> outputs_;
  std::shared_ptr<CUgraphExec_st> executable_;
};

// A graph serves one stream, whose order then guards the graph's memory.
struct StreamGraphs {
  std::mutex mutex;
  ReplayCache<Graph> cache{kBudget};
};

StreamGraphs& graphs_of(cudaStream_t stream) {
  static std::mutex mutex;
  // Never destroyed, since XLA's streams may be gone by then.
  static auto& all = *new std::map<std::pair<int, cudaStream_t>, StreamGraphs>;
  const std::lock_guard lock(mutex);
  return all[{current_device(), stream}];
}

bool is_being_captured(cudaStream_t stream) {
  cudaStreamCaptureStatus status;
  NPPSTATS_CUDA(cudaStreamIsCapturing, stream, &status);
  return status != cudaStreamCaptureStatusNone;
}

}  // namespace

void run_or_replay(cudaStream_t origin, const Job& job, const WorkInto& work_into) {
  const bool is_captured = is_being_captured(origin);
  if (job.streams > 1 && !is_captured) {
    int64_t cost = kBytesPerGraph + job.calls * kBytesPerCall;
    for (const Output& output : job.outputs) cost += output.bytes;
    const auto capture = [&] { return std::make_unique<Graph>(origin, job, work_into); };
    StreamGraphs& graphs = graphs_of(origin);
    const std::lock_guard lock(graphs.mutex);
    if (const Graph* graph = graphs.cache.visit(job.identity, cost, capture))
      return graph->launch(origin, job);
  }
  const int streams = is_captured ? job.streams : std::min(job.streams, kMostStreamsWithoutGraph);
  run_on_side_streams(origin, streams, work_into(job.outputs));
}

}  // namespace nppstats::npp
