#pragma once

#include <string>

namespace nppstats {

// Why this build's kernels cannot run on a GPU, in CUDA's words. Empty if they can.
std::string device_obstacle(int device);

}  // namespace nppstats
