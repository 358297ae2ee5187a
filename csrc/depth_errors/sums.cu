// The terms are those of _errors/depth.py. XLA's loop over them has no time left to read memory.
#include <cub/block/block_reduce.cuh>

#include "cuda_check.h"
#include "depth_errors/sums.h"

namespace nppstats::depth_errors {
namespace {

constexpr int kThreads = 128, kInFlight = 4;

__device__ float log_ratio(float x, float ref) {
  constexpr float kHuge = 0x1p100f, kLogHuge = 69.31471805599453f;
  const float gap = fabsf(x - ref), smaller = fminf(x, ref);
  const bool is_far = gap > kHuge * 0x1p20f * fabsf(smaller);  // The ratio might overflow.
  const float size = log1pf(__fdividef(gap, is_far ? kHuge * smaller : smaller));
  return copysignf(is_far ? size + kLogHuge : size, x - ref);
}

struct Totals {
  __device__ void add(float x, float ref) {
    if (!(ref > 0 && isfinite(ref))) return;
    const float gap = fabsf(x - ref), relative = __fdividef(gap, ref);
    const double wide_gap = gap, e = log_ratio(x, ref);
    sums[kAbsoluteRelative] += relative;
    sums[kSquaredRelative] += relative * gap;
    sums[kSquaredDifference] += wide_gap * wide_gap;
    sums[kE] += e;
    sums[kSquaredE] += e * e;
    sums[kAbsoluteE] += fabs(e);
    float ratio = 1;
#pragma unroll
    for (int k = 0; k < 3; ++k) {
      // Rounded only once, this has the sign of the exact difference.
      counts[k] += fmaf(ratio *= 1.25f, fminf(x, ref), -fmaxf(x, ref)) > 0;
    }
    ++counts[kCount - kWithin];
  }

  __device__ Totals operator+(Totals other) const {
    for (int k = 0; k < kWithin; ++k) other.sums[k] += sums[k];
    for (int k = 0; k < kSums - kWithin; ++k) other.counts[k] += counts[k];
    return other;
  }

  double sums[kWithin];
  int counts[kSums - kWithin];
};

__global__ void __launch_bounds__(kThreads) add_up(const __grid_constant__ Job job) {
  const Batch::Position position = job.batch.locate(blockIdx.x / job.chunks);
  const int64_t first = int64_t{blockIdx.x % job.chunks} * kChunkValues;
  const auto start = [&](int operand) { return position.image[operand] * job.values + first; };
  const float *const xs = job.x + start(0), *const refs = job.ref + start(1);
  const uint8_t* const mask = job.mask ? job.mask + start(2) : nullptr;
  const int count = min(job.values - first, int64_t{kChunkValues});

  Totals totals{};
#pragma unroll 1
  for (int done = threadIdx.x; done < count; done += kInFlight * kThreads) {
    float x[kInFlight], ref[kInFlight];
    bool is_kept[kInFlight];
#pragma unroll
    for (int k = 0; k < kInFlight; ++k) {
      const int at = done + k * kThreads;
      const bool exists = at < count;
      x[k] = exists ? __ldg(xs + at) : 0;
      ref[k] = exists ? __ldg(refs + at) : 0;
      is_kept[k] = exists && mask ? __ldg(mask + at) : 1;
    }
#pragma unroll
    for (int k = 0; k < kInFlight; ++k) totals.add(x[k], is_kept[k] ? ref[k] : 0);
  }

  totals = cub::BlockReduce<Totals, kThreads>().Sum(totals);
  if (threadIdx.x > 0) return;
  double* const sums = job.sums + int64_t{blockIdx.x} * kSums;
  for (int k = 0; k < kSums; ++k)
    sums[k] = k < kWithin ? totals.sums[k] : totals.counts[k - kWithin];
}

}  // namespace

void launch(const Job& job, int blocks, cudaStream_t stream) {
  add_up<<<blocks, kThreads, 0, stream>>>(job);
  check_cuda(cudaGetLastError(), "the launch of the kernel of depth_errors");
}

}  // namespace nppstats::depth_errors
