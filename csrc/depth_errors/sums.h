// The sums behind depth_errors, for each chunk of each float32 image.
#pragma once

#include <cuda_runtime_api.h>

#include "batch.h"

namespace nppstats::depth_errors {

constexpr int kChunkValues = 8192;

// In the order of `_SUMS` in _errors/fused.py, where e is ln x - ln ref.
enum Sum {
  kAbsoluteRelative,
  kSquaredRelative,
  kSquaredDifference,
  kSquaredE,
  kAbsoluteE,
  kE,
  kWithin,  // One for each of the three ratios.
  kCount = kWithin + 3,
  kSums
};

struct Job {
  Batch batch;
  const float *x, *ref;
  const uint8_t* mask;  // A byte for each value, or null.
  double* sums;         // (batch, chunks, kSums)
  int64_t values;
  int chunks;
};

void launch(const Job& job, int blocks, cudaStream_t stream);

}  // namespace nppstats::depth_errors
