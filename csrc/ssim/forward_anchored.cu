// Redoes the steps that forward.cu doubted. On ordinary images there are none.
#include "ssim/halving.cuh"
#include "ssim/scoring.cuh"
#include "ssim/sums.cuh"

namespace nppstats::ssim {
namespace {

template <bool kGeneral>
__device__ void score(const Job& job, const Block& block) {
  const Column column = input_column(job, block);
  const Run run(job, block);
  const unsigned windows = windows_of(block, run);
  Deficits total;
#pragma unroll 1
  for (int step = 0; step < block.steps; ++step) {
    if (!job.doubts[block.first + step]) continue;
    const int top = block.top + step * kRun;
    const bool wanted = windows && top + run.row < job.windows.height;
    float values[kRun];
    const auto use = [&](int k, const Window& w, float weight) {
      const bool counts = bit(windows, k) && weight != 0;
      total.add(counts, w, weight);
      const float half = w.deficit_top() * reciprocal(w.b_bottom);
      values[k] = counts ? fmaf(-2, isnan(half) ? half : __saturatef(half), 1) : 0;
    };
    anchored_windows<kGeneral>(job, block, column, run, top - job.down.padding, wanted, use);
    if (job.structure_sums) halve_step<true>(job, block, kGeneral && job.mask, top);
    if (!job.map) continue;
    float4* const map = Buffers(job, job.mask, 0).sums;
#pragma unroll
    for (int k = 0; k < kRun; ++k) {
      if (wanted) map[run.slot + k].x = values[k];
    }
    store_map(job, block, column, top, map);
  }
  if (job.sums) add_to_sums(job, block, 2 * total.whole, job.sums);
  if (job.structure_sums) add_to_sums(job, block, 2 * total.structure, job.structure_sums);
}

template <bool kGeneral>
__global__ void __launch_bounds__(kMaxThreads, 1)
    forward_anchored(const __grid_constant__ Job job) {
  for_doubted_blocks(job, job.windows, 0, [&](const Block& block) { score<kGeneral>(job, block); });
}

}  // namespace

void redo_forward(const Job& job, cudaStream_t stream) {
  const bool general = job.mask || job.variances;
  launch_resident(general ? forward_anchored<true> : forward_anchored<false>, job, stream);
}

}  // namespace nppstats::ssim
