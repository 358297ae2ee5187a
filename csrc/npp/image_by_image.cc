#include <algorithm>

#include "npp/request.h"

namespace nppstats::npp {
namespace {

// All that the calls depend on, but for the addresses that they write to.
std::string identity(const Request& request) {
  std::string bytes;
  const auto append = [&](auto value) {
    static_assert(std::has_unique_object_representations_v<decltype(value)>);
    bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
  };
  append(request.regions);
  append(request.scratch_rows);
  append(request.scratch_row_bytes);
  append(request.parts.size());
  for (int64_t part : request.parts) append(part);
  for (const Function* function : request.functions) append(function);
  return bytes;
}

// The streams take the calls in turn, each with its own row of scratch.
void deal_out(const Request& request, const std::vector<Output>& outputs,
              const std::vector<NppStreamContext>& contexts) {
  const Regions& regions = request.regions;
  size_t lane = 0;
  for (int64_t item = 0; item < request.items(); ++item) {
    const int index = item / request.parts.size(),
              part = request.parts[item % request.parts.size()];
    for (size_t k = 0; k < request.functions.size(); ++k) {
      const Function& function = *request.functions[k];
      function.call({regions.at(index, function.takes_channel() ? 0 : part), regions.step,
                     regions.mask_step, regions.size, part + 1,
                     outputs[k].data + item * function.result_bytes,
                     outputs.back().data + lane * request.scratch_row_bytes, contexts[lane]});
      lane = (lane + 1) % contexts.size();
    }
  }
}

}  // namespace

void call_image_by_image(const Request& request, cudaStream_t stream, bool concurrent) {
  const WorkInto work_into = [&](const std::vector<Output>& outputs) -> Work {
    return [&](const auto& contexts) { deal_out(request, outputs, contexts); };
  };
  if (!concurrent) return run_on_default_stream(stream, work_into(request.outputs));
  const int64_t calls = request.items() * request.functions.size();
  const int streams = std::clamp<int64_t>(calls, 1, request.scratch_rows);
  run_or_replay(stream, {identity(request), calls, streams, request.outputs}, work_into);
}

}  // namespace nppstats::npp
