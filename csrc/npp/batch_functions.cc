#include "cuda_check.h"
#include "ffi_support.h"
#include "npp/request.h"

namespace nppstats::npp {
namespace {

constexpr int kLeastBatch = 2;  // NPP refuses fewer, so a lone pair is given twice.
constexpr int kMostLanes = 3;
static_assert(2 * sizeof(NppiImageDescriptor) + sizeof(NppiBufferDescriptor) + 3 * sizeof(Npp32f) <=
              kDescriptorBytes);

// Part of the scratch, and the stream whose order guards it.
class Lane {
 public:
  // The scratch holds the three lists, a lone pair's two results, and NPP's buffers.
  Lane(const Request& request, int index, int rows, const NppStreamContext& context)
      : request_(request), context_(context), rows_(rows) {
    uint8_t* const scratch = request.outputs.back().data + index * rows * request.scratch_row_bytes;
    lists_.x = reinterpret_cast<NppiImageDescriptor*>(scratch);
    lists_.ref = lists_.x + rows;
    lists_.buffers = reinterpret_cast<NppiBufferDescriptor*>(lists_.ref + rows);
    slice_.regions = request.regions;
    slice_.plane_count = request.parts.size();
    std::copy(request.parts.begin(), request.parts.end(), slice_.planes);
    slice_.buffers = scratch + int64_t{rows} * kDescriptorBytes;
    slice_.buffer_bytes = narrow(request.scratch_row_bytes - kDescriptorBytes, "a pair's scratch");
  }

  void call_from(int64_t first) {
    const int count = std::min<int64_t>(rows_, request_.items() - first);
    const bool is_lone = count < kLeastBatch;
    void* const lone_results = lists_.buffers + rows_;
    slice_.first = first;
    slice_.last = first + count - 1;
    lists_.count = std::max(count, kLeastBatch);
    describe(slice_, lists_, context_.hStream);
    for (size_t k = 0; k < request_.functions.size(); ++k) {
      const Function& function = *request_.functions[k];
      void* const results = request_.outputs[k].data + first * function.result_bytes;
      function.call(lists_, request_.regions.size, is_lone ? lone_results : results, context_);
      if (!is_lone) continue;
      NPPSTATS_CUDA(cudaMemcpyAsync, results, lone_results, function.result_bytes,
                    cudaMemcpyDeviceToDevice, context_.hStream);
    }
  }

 private:
  const Request& request_;
  NppStreamContext context_;
  int rows_;
  Descriptors lists_;
  Slice slice_{};
};

}  // namespace

void call_batch_functions(const Request& request, cudaStream_t stream) {
  require(request.scratch_rows >= kLeastBatch, "NPP's batch functions need scratch for two pairs");
  require(request.parts.size() <= kMostPlanes, "NPP's batch functions were given too many planes");

  // Each call ends in kernels that leave the GPU nearly idle, so slices overlap.
  const bool is_sliced = request.items() > request.scratch_rows;
  const int count = is_sliced ? std::min(kMostLanes, request.scratch_rows / kLeastBatch) : 1;
  const int rows = request.scratch_rows / count;
  run_on_side_streams(stream, count, [&](const std::vector<NppStreamContext>& contexts) {
    for (int64_t slice = 0; slice * rows < request.items(); ++slice) {
      Lane(request, slice % count, rows, contexts[slice % count]).call_from(slice * rows);
    }
  });
}

}  // namespace nppstats::npp
