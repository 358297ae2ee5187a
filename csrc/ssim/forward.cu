#include "ssim/halving.cuh"

namespace nppstats::ssim {
namespace {

// Each channel's total goes to the block's first step, and zeros to its others and to the spares.
__device__ void store_sums(const Job& job, const Block& block, float total, float* shared) {
  shared[threadIdx.x] = total;
  __syncthreads();
  const Tiling& t = job.tiling;
  const int lane = threadIdx.x % 32, per_channel = t.runs * kRun;
  const int first = block.tile * t.steps + block.top / kRun;
  const int end =
      first + block.steps == t.tiles * t.steps ? job.sums_per_channel : first + block.steps;
  for (int member = threadIdx.x / 32; member < block.channels; member += blockDim.x / 32) {
    float sum = 0;
#pragma unroll 1
    for (int k = lane; k < per_channel; k += 32) sum += shared[member * per_channel + k];
    for (int distance = 16; distance > 0; distance /= 2) sum += __shfl_xor_sync(~0u, sum, distance);
    const int64_t plane = int64_t{block.index} * job.channels + block.channel + member;
    float* out = job.sums + plane * job.sums_per_channel;
#pragma unroll 1
    for (int k = first + lane; k < end; k += 32) out[k] = k == first ? sum : 0;
  }
}

// Through shared memory, so that the stores are coalesced.
__device__ void store_map(const Job& job, const Block& block, const Column& column, int done,
                          const float4* shared) {
  __syncthreads();
  if (!column.active || column.position >= block.width) return;
  float* out = job.map + job.windows.at(block.index, column.channel, block.top + done,
                                        block.left + column.position);
#pragma unroll
  for (int k = 0; k < kRun; ++k) {
    if (done + k >= block.height) break;
    *step_by(out, k, 4 * job.windows.row_stride) = shared[k * job.tiling.row_pitch + column.slot].x;
  }
}

enum Output { kSums, kSumsAndHalves, kMap };

// Half of 1 - SSIM, times b_bottom. A scale with a coarser one after it has no luminance term.
template <Output kOutput>
__device__ float deficit_top(const Window& w) {
  if constexpr (kOutput == kSumsAndHalves) return w.b_top;
  return fmaf(w.a_top * reciprocal(w.a_bottom), fmaf(-2, w.b_top, w.b_bottom), w.b_top);
}

template <int kWindow>
__device__ Column input_column(const Job& job, const Block& block) {
  return {job, block, block.top - job.padding, block.left - job.padding, block.width + kWindow - 1};
}

// The same Block, worked out afresh, so that the quick loop need keep nothing in registers for it.
__device__ Block again(const Job& job, const Block& block) {
  uint32_t first = block.first;
  asm volatile("" : "+r"(first));
  return {job, job.windows, 0, first, first + block.steps};
}

// Redoes the doubted runs, and returns their total. Inlined, it would slow the quick loop.
template <int kWindow, Output kOutput>
__device__ __noinline__ float redo(const Job& parameter, const Block block, const Doubts& doubts) {
  extern __shared__ float4 shared[];
  const Job job = parameter;  // In registers, or each store would have it read again.
  const Column column = input_column<kWindow>(job, block);
  const Run run(job, block);
  float total = 0;
#pragma unroll 1
  for (int step = 0; step < block.steps; ++step) {
    if (!doubts.any_has(step)) continue;
    const bool exists = run.active && step * kRun + run.row < block.height;
    const bool wanted = exists && (kOutput == kMap || doubts.has(step));
    float halves[kRun], sum = 0;
    anchored_windows<kWindow>(job, block, column, run, column.top + step * kRun, wanted, shared,
                              [&](int k, const Window& w) {
                                const float half = deficit_top<kOutput>(w) * reciprocal(w.b_bottom);
                                halves[k] = isnan(half) ? half : __saturatef(half);
                                if (run.position + k < block.width) sum += half;
                              });
    total += 2 * sum;
    if constexpr (kOutput == kMap) {
#pragma unroll
      for (int k = 0; k < kRun; ++k) {
        if (wanted) shared[run.slot + k].x = fmaf(-2, halves[k], 1);
      }
      store_map(job, block, column, step * kRun, shared);
    }
  }
  return total;
}

__device__ void halve_with_residuals(const Job& job, const Block& block) {
#pragma unroll 1
  for (int done = 0; done < block.height; done += kRun)
    halve_step<true>(job, block, block.top + done);
}

template <int kWindow, Output kOutput>
__device__ void score(const Job& job, const Block& block, float4* buffers) {
  const Column column = input_column<kWindow>(job, block);
  VerticalMoments<kWindow> vertical(job, block, column);
  const Run run(job, block);
  const Formula formula(job, block, run.channel);
  // As bits, since one instruction turns several of those into predicates.
  const unsigned outputs = run.active ? (1u << clamp(block.width - run.position, kRun + 1)) - 1 : 0;
  // One warp of each scheduler loads after the barrier, so that not all wait on memory at once.
  const bool loads_late = __shfl_sync(~0u, threadIdx.x < 32 * kSchedulers, 0);

  // Sums take the two buffers in turn, and so need one barrier for each step.
  float4 *shared = buffers, *other = buffers + job.tiling.buffer_size();
  float total = 0;
  Doubts doubts;
  bool has_doubts = false, needs_residuals = false;
  for (int done = 0; done < block.height; done += kRun) {
    if (column.active) vertical.step(job, column, shared, [](int, float4) {});
    if (loads_late) __barrier_sync(0);  // Unlike __syncthreads, it may be met from two places.
    if (column.active && done + kRun < block.height) vertical.load(job, column);
    if (!loads_late) __barrier_sync(0);

    if (outputs > 0 && done + run.row < block.height) {
      float sum = 0;
      Audit audit(outputs);
      MapAudit map_audit(job, block);
      blur_across<kWindow>(job, shared + run.slot, [&](int k, float4 sums) {
        const Window w = formula.window(job, sums);
        const float top = deficit_top<kOutput>(w), scale = reciprocal(w.b_bottom);
        if constexpr (kOutput == kMap) {
          other[run.slot + k].x = fmaf(-2, __saturatef(top * scale), 1);
          map_audit.add(job, outputs >> k & 1, sums, w);
        }
        if (k == 0) audit.check_for_bias(sums, w);
        audit.add(k, sums, w);
        sum = outputs >> k & 1 ? fmaf(top, scale, sum) : sum;
      });
      if (kOutput == kMap ? map_audit.passes() : audit.passes(job)) {
        total += 2 * sum;
      } else {
        doubts.add(done / kRun);
        has_doubts = true;
      }
    }

    if constexpr (kOutput == kSumsAndHalves) {
      needs_residuals |= halve_step<false>(job, block, block.top + done);
    }
    if constexpr (kOutput == kMap) {
      store_map(job, block, column, done, other);
    } else {
      float4* const used = shared;
      shared = other, other = used;
    }
  }
  if (__syncthreads_or(has_doubts || needs_residuals)) {
    const Block same = again(job, block);
    total += redo<kWindow, kOutput>(job, same, doubts);
    if (kOutput == kSumsAndHalves && __syncthreads_or(needs_residuals))
      halve_with_residuals(job, same);
  }
  if constexpr (kOutput != kMap) store_sums(job, block, total, reinterpret_cast<float*>(buffers));
}

template <int kWindow, Output kOutput>
__global__ void __launch_bounds__(kMaxThreads, 1) forward(const __grid_constant__ Job job) {
  extern __shared__ float4 shared[];
  // So few steps also bound the rounding of a thread's float sum.
  for_each_block(job, job.windows, 0, Doubts::kSteps,
                 [&](const Block& block) { score<kWindow, kOutput>(job, block, shared); });
}

template <int kWindow>
auto forward_for(const Job& job) {
  if (job.map) return forward<kWindow, kMap>;
  return job.images_out[0] ? forward<kWindow, kSumsAndHalves> : forward<kWindow, kSums>;
}

}  // namespace

void launch_forward(const Job& job, cudaStream_t stream) {
  launch_resident(job.window == 11 ? forward_for<11>(job) : forward_for<7>(job), job, stream);
}

}  // namespace nppstats::ssim
