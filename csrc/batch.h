// Where each operand's image lies for a position in a broadcast batch. Usable on host and device.
#pragma once

#include <cstdint>

#ifdef __CUDACC__
#define NPPSTATS_HOST_DEVICE __host__ __device__
#else
#define NPPSTATS_HOST_DEVICE
#endif

namespace nppstats {

struct Batch {
  static constexpr int kMaxRank = 8;
  static constexpr int kMaxOperands = 6;

  struct Position {
    uint32_t image[kMaxOperands];
  };

  uint32_t size = 1;
  int rank = 0;
  // Innermost axis first. Strides count whole images and are 0 where an operand is broadcast.
  uint32_t extent[kMaxRank] = {};
  uint32_t stride[kMaxRank][kMaxOperands] = {};

  NPPSTATS_HOST_DEVICE Position locate(uint32_t index) const {
    Position position{};
#ifdef __CUDA_ARCH__
#pragma unroll 1
#endif
    for (int axis = 0; axis < rank; ++axis) {
      const uint32_t outer = axis + 1 < rank ? index / extent[axis] : 0;
      const uint32_t coordinate = index - outer * extent[axis];
      for (int k = 0; k < kMaxOperands; ++k) position.image[k] += coordinate * stride[axis][k];
      index = outer;
    }
    return position;
  }
};

}  // namespace nppstats
