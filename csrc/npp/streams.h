// Spreads work over side streams, since one NPP call leaves most of a GPU idle.
#pragma once

#include <nppdefs.h>

#include <functional>
#include <vector>

namespace nppstats::npp {

// Runs `work` with a context for each of `count` streams, the first of them `origin`. What it
// enqueues starts after the earlier work of `origin` and ends before the later, even if it throws.
void fork_and_join(cudaStream_t origin, int count,
                   const std::function<void(const std::vector<NppStreamContext>&)>& work);

}  // namespace nppstats::npp
