// The quick backward kernel: the sums of 1 - SSIM, and SSIM's gradient, in one pass over the
// images. It leaves the steps that it doubts to backward_anchored.cu.
#include <utility>

#include "ssim/audit.cuh"
#include "ssim/doubts.cuh"
#include "ssim/errors.cuh"
#include "ssim/slopes.cuh"
#include "ssim/sums.cuh"

namespace nppstats::ssim {
namespace {

template <class V, bool kBoth>
__device__ void differentiate(const Job& job, const Block& block) {
  const Buffers buffers(job, V::kMasked, 0);
  float4 *const shared = buffers.sums, *const functions = Buffers(job, V::kMasked, 1).sums;
  const Roles roles(job, block);
  const Column& column = roles.column;
  const Run& run = roles.run;
  const auto for_storing = [](float4 f) -> float4 {
    return {f.x, f.y, f.z, kBoth ? f.w : anything()};
  };
  ErrorSums<V> errors(roles.writes, block.top + kHalo);
  const auto inspect = [&](int top, const auto& rows) { errors.add(job, top, rows); };

  // Within a tile, the step before the first is made again for its windows.
  const int first = block.step == 0 ? 0 : -1;
  VerticalMoments<V, V::kSliced> vertical(job, block, column, block.top + first * kRun, inspect);
  Doubts<float> doubts(block);
  __syncthreads();
  const HorizontalMoments<V> horizontal(job, block, run);
  float4 above[kHalo + kRun] = {};

#pragma unroll 1
  for (int step = first; step < block.steps; ++step) {
    const int top = block.top + step * kRun;
    float2 pixels[kRun];
    unsigned kept = 0;
    if (column.active) {
      kept = vertical.step(job, block, column, buffers, inspect,
                           [&](int k, float4 v) { pixels[k] = {v.x, v.y}; });
    }
    vertical.prefetch(job, column);
    __syncthreads();

    if (roles.has_windows) {
      float sum = 0;
      const unsigned exist = roles.windows(job, top), own = roles.own_windows(job, top);
      Audit<V> audit(job, block, exist);
      horizontal.step(job, run, buffers, [&](int k, float4 sums, const Window& w, float weight) {
        audit.add(k, bit(exist, k) & (weight != 0), sums, w);
        const Slopes slopes(roles.cotangents, w, V::template kMay<kHasWeights> ? weight : 1);
        sum = bit(own, k) & (weight != 0) ? sum + slopes.deficit : sum;
        functions[run.slot + k] = for_storing(weight != 0 ? slopes.coefficients : float4{});
      });
      doubts.add(step, sum);
      if (audit.fails(job)) doubts.mark(step), doubts.mark(step + 1);
      roles.mend_edges(job, top, functions + run.slot);
    }
    __syncthreads();

    if (roles.has_pixels) {
      blur_across<V::kTaps, true>(job, functions + run.slot, [&](int k, float4 sums) {
        shared[run.slot + kHalo + k] = for_storing(sums);
      });
    }
    vertical.load(job, column);
    __syncthreads();

    if (roles.writes) {
      const unsigned rows = step < 0 ? 0 : bits_inside(top, kRun, job.input.height);
#pragma unroll
      for (int k = 0; k < kRun; ++k) {
        above[kHalo + k] = shared[k * job.tiling.row_pitch + column.slot];
        const float4 f = blur<V::kTaps, true>(job.down, above + k);
        float2 slopes = evaluate(f, pixels[k]);
        if (V::template kMay<kHasWeights>) slopes.x = evaluate_weighted(f, pixels[k]);
        if (V::kMasked && !bit(kept, k)) slopes.x = 0;
        roles.store(job, block, kX, top, k, bit(rows, k), slopes.x);
        if (kBoth) roles.store(job, block, kRef, top, k, bit(rows, k), slopes.y);
        if (V::kSliced) roles.store_by_variances(job, block, top, k, bit(rows, k), {f.x, f.y});
      }
#pragma unroll
      for (int k = 0; k < kHalo; ++k) above[k] = above[kRun + k];
      roles.halve_edges(job, block, top, rows);
    }
  }
  store_sums(job, block, 2 * doubts.finish(job, block), job.sums);
  errors.store(job, block);
}

template <class V, bool kBoth>
__global__ void __launch_bounds__(kMaxThreads, 1) backward(const __grid_constant__ Job job) {
  if constexpr (V::kMasked) tabulate_coverages(job);
  for_own_blocks(job, job.input, kHalo,
                 [&](const Block& block) { differentiate<V, kBoth>(job, block); });
}

auto backward_for(const Job& job) {
  // clang-format off
  return first_to_serve<
      Variant<0, 0, kSmallWindow>,
      Variant<0>,
      Variant<kMakesErrors>,
      Variant<kHasWeights>,
      Variant<kHasMask, kHasWeights>,
      Variant<kHasSlices, kHasWeights>
  >(job, [](auto variant) { return &backward<decltype(variant), false>; });
  // clang-format on
}

// SSIM is symmetric, so the gradient by ref is that by x with the images swapped.
Job by_one_image(Job job, int image) {
  if (image == kRef) {
    std::swap(job.images[kX], job.images[kRef]);
    for (auto& strides : job.batch.stride) std::swap(strides[kX], strides[kRef]);
  }
  job.images_out[kX] = job.images_out[image];
  job.images_out[kRef] = nullptr;
  return job;
}

}  // namespace

void launch_backward(const Job& job, cudaStream_t stream) {
  const bool at_once = job.images_out[kRef] && Variant<0>::serves(job);
  if (at_once) launch_resident(backward<Variant<0>, true>, job, stream);
  for (const int image : {kX, kRef}) {
    if (!job.images_out[image]) continue;
    Job one = by_one_image(job, image);
    if (!at_once) launch_resident(backward_for(one), one, stream);
    if (at_once && image == kRef) one.sums = nullptr;  // They have been mended once.
    redo_backward(one, stream);
  }
}

}  // namespace nppstats::ssim
