#include "cuda_check.h"
#include "ffi_support.h"
#include "npp/request.h"

namespace nppstats::npp {
namespace {

constexpr int kLeastBatch = 2;  // NPP refuses fewer, so a lone pair is given twice.
static_assert(2 * sizeof(NppiImageDescriptor) + sizeof(NppiBufferDescriptor) + 3 * sizeof(Npp32f) <=
              kDescriptorBytes);

}  // namespace

void call_batch_functions(const Request& request, cudaStream_t stream) {
  const int rows = request.scratch_rows;
  require(rows >= kLeastBatch, "NPP's batch functions need scratch for two pairs");
  require(request.parts.size() <= kMostPlanes, "NPP's batch functions were given too many planes");

  // The scratch holds the three lists, a lone pair's two results, and NPP's buffers.
  uint8_t* const scratch = request.outputs.back().data;
  Descriptors lists;
  lists.x = reinterpret_cast<NppiImageDescriptor*>(scratch);
  lists.ref = lists.x + rows;
  lists.buffers = reinterpret_cast<NppiBufferDescriptor*>(lists.ref + rows);
  void* const lone_results = lists.buffers + rows;

  Slice slice{};
  slice.regions = request.regions;
  slice.plane_count = request.parts.size();
  std::copy(request.parts.begin(), request.parts.end(), slice.planes);
  slice.buffers = scratch + int64_t{rows} * kDescriptorBytes;
  slice.buffer_bytes = narrow(request.scratch_row_bytes - kDescriptorBytes, "a pair's scratch");

  for (; slice.first < request.items(); slice.first += rows) {
    const int count = std::min<int64_t>(rows, request.items() - slice.first);
    const bool is_lone = count < kLeastBatch;
    slice.last = slice.first + count - 1;
    lists.count = std::max(count, kLeastBatch);
    describe(slice, lists, stream);
    for (size_t k = 0; k < request.functions.size(); ++k) {
      const Function& function = *request.functions[k];
      void* const results = request.outputs[k].data + slice.first * function.result_bytes;
      function.call(lists, request.regions.size, is_lone ? lone_results : results,
                    context_on(stream));
      if (!is_lone) continue;
      NPPSTATS_CUDA(cudaMemcpyAsync, results, lone_results, function.result_bytes,
                    cudaMemcpyDeviceToDevice, stream);
    }
  }
}

}  // namespace nppstats::npp
