// The lists that NPP's batch functions read from device memory.
#pragma once

#include "npp/regions.h"

namespace nppstats::npp {

constexpr int kMostPlanes = 512;  // They travel among a kernel's arguments.

struct Descriptors {
  NppiImageDescriptor *x, *ref;
  NppiBufferDescriptor* buffers;
  int count;
};

// Some consecutive pairs of planes. Pair k is of image k / plane_count.
struct Slice {
  Regions regions;
  int planes[kMostPlanes], plane_count;
  int64_t first, last;
  uint8_t* buffers;
  int buffer_bytes;
};

// Descriptors beyond the slice's last pair repeat it.
void describe(const Slice& slice, const Descriptors& out, cudaStream_t stream);

}  // namespace nppstats::npp
