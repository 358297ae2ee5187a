// The quick forward kernel. It leaves the steps that it doubts to forward_anchored.cu.
#include "ssim/audit.cuh"
#include "ssim/doubts.cuh"
#include "ssim/errors.cuh"
#include "ssim/halving.cuh"
#include "ssim/scoring.cuh"

namespace nppstats::ssim {
namespace {

template <class V>
__device__ void score(const Job& job, const Block& block) {
  const bool is_map = V::has(job, kMakesMap);
  const Column column = input_column(job, block);
  // The errors are of the pixels that no Block above or to the left reads.
  ErrorSums<V> errors(column.active && (block.tile == 0 || column.position >= kHalo),
                      block.step == 0 ? 0 : block.top + kHalo);
  const auto inspect = [&](int top, const auto& rows) { errors.add(job, top, rows); };
  VerticalMoments<V, V::kSliced || !V::template kMay<kHasMask | kMakesHalves>> vertical(
      job, block, column, block.top - job.down.padding, inspect);
  Doubts<Deficits> doubts(block);
  __syncthreads();
  const Run run(job, block);
  const HorizontalMoments<V> horizontal(job, block, run);
  const unsigned windows = windows_of(block, run);
  // One warp of each scheduler loads after the barrier, so that not all wait on memory at once.
  const bool loads_late = __shfl_sync(~0u, threadIdx.x < 32 * kSchedulers, 0);

#pragma unroll 1
  for (int step = 0; step < block.steps; ++step) {
    // Sums take the two buffers in turn, and so need one barrier for each step.
    const Buffers buffers(job, V::kMasked, is_map ? 0 : step & 1);
    const int top = block.top + step * kRun;
    if (V::kSliced) vertical.prefetch(job, column);
    if (column.active) vertical.step(job, block, column, buffers, inspect, [](int, float4) {});
    if (loads_late) __barrier_sync(0);  // Unlike __syncthreads, it may be met from two places.
    if (column.active && step + 1 < block.steps) vertical.load(job, column);
    if (!loads_late) __barrier_sync(0);

    float4* const map = Buffers(job, V::kMasked, 1).sums;
    if (windows && top + run.row < job.windows.height) {
      float deficits[kRun];
      Deficits sum;
      Audit<V> audit(job, block, windows);
      horizontal.step(job, run, buffers, [&](int k, float4 sums, const Window& w, float weight) {
        const bool counts = bit(windows, k) & (weight != 0);
        audit.add(k, counts, sums, w);
        sum.add(counts, w, V::template kMay<kHasWeights> ? weight : 1);
        const float deficit = w.deficit_top() * reciprocal(w.b_bottom);
        deficits[k] = counts ? deficit : 0.5f;
      });
      doubts.add(step, sum);
      if (audit.fails(job)) doubts.mark(step);
      if (is_map) {
#pragma unroll
        for (int k = 0; k < kRun; ++k) map[run.slot + k].x = fmaf(-2, __saturatef(deficits[k]), 1);
      }
    }
    if (V::has(job, kMakesHalves) && halve_step<false>(job, block, V::kMasked, top))
      doubts.mark(step);
    if (is_map) store_map(job, block, column, top, map);
  }
  const Deficits total = doubts.finish(job, block);
  if (V::has(job, kMakesSums)) store_sums(job, block, 2 * total.whole, job.sums);
  if (V::has(job, kMakesHalves)) store_sums(job, block, 2 * total.structure, job.structure_sums);
  errors.store(job, block);
}

template <class V>
__global__ void __launch_bounds__(kMaxThreads, 1) forward(const __grid_constant__ Job job) {
  if constexpr (V::kMasked) tabulate_coverages(job);
  for_own_blocks(job, job.windows, 0, [&](const Block& block) { score<V>(job, block); });
}

}  // namespace

void launch_forward(const Job& job, cudaStream_t stream) {
  constexpr unsigned kScales = kMakesSums | kMakesHalves;
  // clang-format off
  const auto kernel = first_to_serve<
      Variant<kMakesSums, 0, kSmallWindow>,
      Variant<kMakesSums>,
      Variant<kMakesHalves>,
      Variant<kMakesMap>,
      Variant<0, kScales | kMakesErrors>,
      Variant<kHasWeights, kScales>,
      Variant<kHasMask | kMakesSums>,
      Variant<kHasMask, kScales | kMakesMap | kHasWeights>,
      Variant<kHasSlices, kMakesSums | kMakesMap | kHasWeights>
  >(job, [](auto variant) { return &forward<decltype(variant)>; });
  // clang-format on
  launch_resident(kernel, job, stream);
  redo_forward(job, stream);
}

}  // namespace nppstats::ssim
