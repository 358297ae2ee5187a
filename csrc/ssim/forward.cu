// The quick forward kernel. It leaves the steps that it doubts to forward_anchored.cu.
#include "ssim/audit.cuh"
#include "ssim/errors.cuh"
#include "ssim/halving.cuh"
#include "ssim/scoring.cuh"

namespace nppstats::ssim {
namespace {

// A plain variant either scores a last scale or makes the next; the others ask the job.
template <class V, bool kPlainHalves>
__device__ void score(const Job& job, const Block& block) {
  const bool halves = V::kGeneral ? !V::kSlices && job.structure_sums : kPlainHalves;
  const bool is_whole = V::kGeneral ? job.sums != nullptr : !kPlainHalves;
  const bool is_map = V::kGeneral && job.map;
  constexpr bool kErrors = V::kGeneral && !V::kMasked && !V::kSlices;

  const Column column = input_column(job, block);
  ErrorSums errors(job, block, column);
  const auto inspect = [&](int top, const auto& rows) {
    if constexpr (kErrors) errors.add(job, top, rows);
  };
  VerticalMoments<V> vertical(job, block, column, block.top - job.down.padding, inspect);
  const Run run(job, block);
  const HorizontalMoments<V> horizontal(job, block, run);
  const unsigned windows = windows_of(block, run);
  // One warp of each scheduler loads after the barrier, so that not all wait on memory at once.
  const bool loads_late = __shfl_sync(~0u, threadIdx.x < 32 * kSchedulers, 0);

  // Whether any thread doubts a step is known at the next step's barrier.
  Deficits total, pending;
  bool doubts = false;
  const auto settle = [&](int step, bool is_doubted) {
    if (threadIdx.x == 0 && step >= 0) job.doubts[block.first + step] = is_doubted;
    if (!is_doubted) total.add(pending);
    pending = {}, doubts = false;
  };

#pragma unroll 1
  for (int step = 0; step < block.steps; ++step) {
    // Sums take the two buffers in turn, and so need one barrier for each step.
    const Buffers buffers(job, V::kMasked, is_map ? 0 : step % 2);
    const int top = block.top + step * kRun;
    if (V::kSlices) vertical.prefetch(job, column);
    if (column.active) vertical.step(job, block, column, buffers, inspect, [](int, float4) {});
    if (loads_late) doubts = meet_with_any(doubts);
    if (column.active && step + 1 < block.steps) vertical.load(job, column);
    if (!loads_late) doubts = meet_with_any(doubts);
    settle(step - 1, doubts);

    float4* const map = Buffers(job, V::kMasked, 1).sums;
    if (windows && top + run.row < job.windows.height) {
      float deficits[kRun];
      Audit<V> audit(job, block, windows);
      horizontal.step(job, run, buffers, [&](int k, float4 sums, const Window& w, float weight) {
        const bool counts = bit(windows, k) & (weight != 0);
        audit.add(k, counts, sums, w);
        pending.add(counts, w, weight);
        const float deficit = w.deficit_top() * reciprocal(w.b_bottom);
        deficits[k] = counts ? deficit : 0.5f;
      });
      if (is_map) {
#pragma unroll
        for (int k = 0; k < kRun; ++k) map[run.slot + k].x = fmaf(-2, __saturatef(deficits[k]), 1);
      }
      doubts = audit.fails(job);
    }
    if (halves) doubts |= halve_step<false>(job, block, V::kMasked, top);
    if (is_map) store_map(job, block, column, top, map);
  }
  settle(block.steps - 1, __syncthreads_or(doubts));
  if (is_whole) store_sums(job, block, 2 * total.whole, job.sums);
  if (halves) store_sums(job, block, 2 * total.structure, job.structure_sums);
  if constexpr (kErrors) errors.store(job, block);
}

template <class V, bool kPlainHalves = false>
__global__ void __launch_bounds__(kMaxThreads, 1) forward(const __grid_constant__ Job job) {
  for_own_blocks(job, job.windows, 0,
                 [&](const Block& block) { score<V, kPlainHalves>(job, block); });
}

auto forward_for(const Job& job) {
  if (job.mask) return forward<Variant<Input::kMasked>>;
  if (job.variances) return forward<Variant<Input::kSlices>>;
  if (job.weights || job.map || job.error_sums[0] || (job.sums && job.structure_sums))
    return forward<Variant<Input::kGeneral>>;
  if (job.structure_sums) return forward<Variant<Input::kPlain>, true>;
  if (job.has_small_window()) return forward<Variant<Input::kPlain, kSmallWindow>>;
  return forward<Variant<Input::kPlain>>;
}

}  // namespace

void launch_forward(const Job& job, cudaStream_t stream) {
  launch_resident(forward_for(job), job, stream);
  redo_forward(job, stream);
}

}  // namespace nppstats::ssim
