// Replays recurring NPP calls from a CUDA graph, which spares the host a launch for each.
#pragma once

#include <string>

#include "npp/streams.h"

namespace nppstats::npp {

struct Output {
  uint8_t* data;
  int64_t bytes;
};

struct Job {
  // Jobs that are equal in this make the same calls on the same addresses. A graph is launched only
  // for such a job, so it does not matter what has been freed since it was captured.
  std::string identity;
  int64_t calls;
  int streams;
  std::vector<Output> outputs;  // The results, and last the scratch.
};

// The work keeps a reference to the outputs that it is made for.
using WorkInto = std::function<Work(const std::vector<Output>&)>;

// Does what run_on_side_streams would do with `work_into(job.outputs)`.
void run_or_replay(cudaStream_t origin, const Job& job, const WorkInto& work_into);

}  // namespace nppstats::npp
