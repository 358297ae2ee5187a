#include "cuda_check.h"
#include "ssim/moments.cuh"

namespace nppstats::ssim {
namespace {

// The 2x2 means whose top row is from `top` to before `bottom`, kRun + 1 rows at most. The block
// has just read those pixels, so they come from its cache.
__device__ void halve_rows(const Job& job, const Block& block, int top, int bottom) {
  constexpr int kRows = (kRun + 1) / 2;
  const Grid& in = job.input;
  const bool last_tile = block.tile + 1 == job.tiling.tiles;
  const int left = (block.left + 1) / 2, first_row = (top + 1) / 2;
  const int right = last_tile ? job.halved.width : (block.left + block.width + 1) / 2;
  const int per_image = (right - left) * block.channels, rows = (bottom + 1) / 2 - first_row;
  const bool integers = job.element == Element::kUint8 || job.element == Element::kUint16;
  for (int item = threadIdx.x; item < 2 * per_image; item += blockDim.x) {
    const bool second = item >= per_image;
    const unsigned within = second ? item - per_image : item;
    const int column = left + within / block.channels;
    const int channel = block.channel + within % block.channels;
    const int beside = 2 * column + 1 < in.width ? in.pixel_stride * job.element_bytes : 0;
    const int last_row = in.height - 1 - 2 * first_row;
    const uint8_t* source = (second ? block.ref : block.x) +
                            in.at(0, channel, 2 * first_row, 2 * column) * job.element_bytes;
    float values[4 * kRows];
    with_storage(job, [&](auto storage) {
#pragma unroll
      for (int k = 0; k < 2 * kRows; ++k) {
        const int row = min(k, last_row), stride = in.row_stride * sizeof(storage);
        values[2 * k] = load_bits<decltype(storage)>(step_by(source, row, stride));
        values[2 * k + 1] = load_bits<decltype(storage)>(step_by(source + beside, row, stride));
      }
    });
    decode(job, values);
    const float origin =
        job.centred ? 0 : job.origin[int64_t{block.index} * job.channels + channel];
    // Subnormal integers come back to their values by two factors, since 2^149 is no float.
    const float before = integers ? 0x1p127f : 1, after = integers ? 0x1p22f : 1;
    float* out = job.images_out[second] + job.halved.at(block.index, channel, first_row, column);
#pragma unroll
    for (int k = 0; k < kRows; ++k) {
      const auto at = [&](int corner) {
        return fmaf(values[4 * k + corner], before, -origin * (integers ? 0x1p-22f : 1));
      };
      if (k < rows)
        *step_by(out, k, 4 * job.halved.row_stride) = (at(0) + at(1) + at(2) + at(3)) * (after / 4);
    }
  }
}

// Each channel's total goes to the block's first step, and zeros to its others.
__device__ void store_sums(const Job& job, const Block& block, float total, float* shared) {
  shared[threadIdx.x] = total;
  __syncthreads();
  const int lane = threadIdx.x % 32, per_channel = job.tiling.runs * kRun;
  for (int member = threadIdx.x / 32; member < block.channels; member += blockDim.x / 32) {
    float sum = 0;
    for (int k = lane; k < per_channel; k += 32) sum += shared[member * per_channel + k];
    for (int distance = 16; distance > 0; distance /= 2) sum += __shfl_xor_sync(~0u, sum, distance);
    const int64_t plane = int64_t{block.index} * job.channels + block.channel + member;
    float* out =
        job.sums + (plane * job.tiling.tiles + block.tile) * job.tiling.steps + block.top / kRun;
    for (int step = lane; step * kRun < block.height; step += 32) out[step] = step == 0 ? sum : 0;
  }
}

enum Output { kSums, kSumsAndHalves, kMap };

template <int kWindow, Output kOutput>
__global__ void __launch_bounds__(kMaxThreads, 2) forward(const __grid_constant__ Job job) {
  extern __shared__ float4 shared[];
  const Block block(job, job.windows);
  const Column column(job, block, block.left - job.padding, block.width + kWindow - 1);
  VerticalMoments<kWindow> vertical(job, column, block.top - job.padding);
  const Run run(job, block);
  const Formula formula(job, block, run.channel);
  const int outputs = run.active ? block.width - run.position : 0;

  float total = 0;
  for (int done = 0; done < block.height; done += kRun) {
    if (column.active) {
      vertical.step(job, column, shared);
      if (done + kRun < block.height) vertical.prefetch(job, column);
    }
    __syncthreads();

    const bool slides = outputs > 0 && done + run.row < block.height;
    float values[kRun];
    if (slides) {
      float luminance = 0, structure = 0;
      blur_across<kWindow>(job, shared + run.slot, [&](int k, float4 sums) {
        const Ratios r = formula.ratios(job, sums);
        if constexpr (kOutput == kMap) {
          values[k] = fmaf(-2, r.a, 1) * fmaf(-2, r.b, 1);
        } else {
          // A scale with a coarser one after it has no luminance term.
          const float with_a = fmaf(r.a, fmaf(-2, r.b, 1), luminance);
          if (kOutput == kSums) luminance = k < outputs ? with_a : luminance;
          structure = k < outputs ? structure + r.b : structure;
        }
      });
      total += 2 * (luminance + structure);
    }
    if constexpr (kOutput == kSumsAndHalves) {
      const int top = block.top + done;
      const bool last = top + kRun >= job.windows.height;
#pragma unroll 1
      for (int row = top; row < (last ? job.input.height : top + kRun); row += kRun) {
        if (row + row % 2 < job.input.height) {
          halve_rows(job, block, row, min(row + kRun, job.input.height));
        }
      }
    }
    __syncthreads();

    if constexpr (kOutput == kMap) {
      // Back through shared memory, so that the stores are coalesced.
      if (slides) {
#pragma unroll
        for (int k = 0; k < kRun; ++k) shared[run.slot + k].x = values[k];
      }
      __syncthreads();
      if (column.active && column.position < block.width) {
        float* out = job.map + job.windows.at(block.index, column.channel, block.top + done,
                                              block.left + column.position);
#pragma unroll
        for (int k = 0; k < kRun; ++k) {
          if (done + k >= block.height) break;
          *step_by(out, k, 4 * job.windows.row_stride) =
              shared[k * job.tiling.row_pitch + column.slot].x;
        }
      }
    }
  }
  if constexpr (kOutput != kMap) store_sums(job, block, total, reinterpret_cast<float*>(shared));
}

template <int kWindow>
auto kernel_for(const Job& job) {
  if (job.map) return forward<kWindow, kMap>;
  return job.images_out[0] ? forward<kWindow, kSumsAndHalves> : forward<kWindow, kSums>;
}

}  // namespace

void launch_forward(Job job, cudaStream_t stream) {
  const uint32_t blocks = plan_strips(job, job.windows.height, 0);
  const auto kernel = job.window == 11 ? kernel_for<11>(job) : kernel_for<7>(job);
  kernel<<<blocks, job.tiling.threads, shared_bytes(job.tiling), stream>>>(job);
  check_cuda(cudaGetLastError(), "the launch of the SSIM kernel");
}

}  // namespace nppstats::ssim
