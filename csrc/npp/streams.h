// Runs NPP on streams beside XLA's. What `work` enqueues starts after the earlier work of `origin`
// and ends before the later, even if it throws.
#pragma once

#include <nppdefs.h>

#include <functional>
#include <memory>
#include <vector>

namespace nppstats::npp {

using Work = std::function<void(const std::vector<NppStreamContext>&)>;

// The part of a context that NPP sizes its scratch by.
NppStreamContext context_of_size(int processors, int threads_per_processor);

NppStreamContext context_on(cudaStream_t stream);

// One NPP call leaves most of a GPU idle, so `work` gets `count` streams, the first being `origin`.
void run_on_side_streams(cudaStream_t origin, int count, const Work& work);

// The same as a graph. It is captured on none of XLA's streams, to which other threads may launch.
std::shared_ptr<CUgraph_st> capture_side_streams(int count, const Work& work);

// NPP's quality index reads its own intermediate results with a plain cudaMemcpy, which waits for
// no stream of XLA's. On the default stream that is in order.
void run_on_default_stream(cudaStream_t origin, const Work& work);

}  // namespace nppstats::npp
