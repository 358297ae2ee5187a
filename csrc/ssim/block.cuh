// A block's share of the images, and how its threads divide it.
//
// Each thread has two roles. As a Column it walks down one column of one channel, with the last
// rows in registers. As a Run it slides along kRun pixels of one row in shared memory.
#pragma once

#include "ssim/reader.cuh"

namespace nppstats::ssim {

// Some consecutive steps down one tile.
struct Block {
  // As many of the steps from `first` to before `end` as lie in one tile. A tile's steps start
  // `lead` rows above the output.
  __device__ static Block of(const Job& job, const Grid& output, int lead, uint32_t first,
                             uint32_t end) {
    const Tiling& t = job.tiling;
    uint32_t rest = first;
    const auto take = [&](uint32_t count) -> int {
      const uint32_t quotient = rest / count, digit = rest - quotient * count;
      rest = quotient;
      return digit;
    };
    const int step = take(t.steps), channel = take(t.groups) * t.group, tile = take(t.tiles);
    const int left = tile * t.tile_width;
    const Batch::Position at = job.batch.locate(rest);
    return {first,
            rest,
            step,
            static_cast<int>(min(end - first, t.steps - step)),
            tile,
            channel,
            min(t.group, job.channels - channel),
            step * kRun - lead,
            left,
            min(t.tile_width, output.width - left),
            at,
            Units(job, at.image[kBounds])};
  }

  __device__ const uint8_t* pixel(const Job& job, int image, int channel, int row,
                                  int column) const {
    const uint32_t which = image == kX ? at.image[kX] : at.image[kRef];
    return job.images[image].data +
           job.input.at(which, channel, row, column) * job.images[image].bytes;
  }

  __device__ const uint8_t* mask(const Job& job, int channel, int row, int column) const {
    return job.mask + job.mask_grid.at(at.image[kMask], channel, row, column);
  }

  // Moments are taken about a value that is typical of the block, so that they cancel less: the
  // median of three pixels. Returns it for x and for ref, scaled. Where it is too large to square,
  // or needs a residual, it is NaN, which makes every window doubtful.
  __device__ float2 pivots(const Job& job, bool masked, int own_channel) const {
    const int height = min(steps * kRun, job.input.height - top);
    const auto row = [&](int k) { return clamp(top + (k + 1) * height / 4, job.input.height); };
    const auto column = [&](int k) { return clamp(left + (k + 1) * width / 4, job.input.width); };
    float samples[2][3];
#pragma unroll
    for (int image = 0; image < 2; ++image) {
      load_bits(job.images[image], samples[image],
                [&](int k) { return pixel(job, image, own_channel, row(k), column(k)); });
    }
    const auto median = [&](int image) {
      float (&v)[3] = samples[image];
      decode(job, job.images[image], units, v);
      measure_from_black(job, units, v);
#pragma unroll
      for (int k = 0; k < 3; ++k) {
        if (masked && !__ldg(mask(job, own_channel, row(k), column(k))))
          v[k] = NAN;  // Passed over.
      }
      const float middle = fmaxf(fminf(v[0], v[1]), fminf(fmaxf(v[0], v[1]), v[2])) * units.scale;
      const float most = job.images[kX].residuals ? units.large(job) : kMostSquarable;
      return isnan(middle) ? units.scaled_range / 2 : fabsf(middle) < most ? middle : NAN;
    };
    return {median(kX), median(kRef)};
  }

  uint32_t first;  // Among all steps.
  uint32_t index;  // In the batch.
  int step;        // The first, among the tile's.
  int steps, tile, channel, channels, top, left, width;
  Batch::Position at;
  Units units;
};

struct Column : Line {
  // The block reads `count` input columns from `first` on.
  __device__ Column(const Job& job, const Block& block, int first, int count)
      : position(threadIdx.x / job.tiling.group) {
    const int member = threadIdx.x - position * job.tiling.group;
    const int column = first + position, inside = mirror(column, job.input.width);
    active = position < count && member < block.channels;
    channel = block.channel + min(member, block.channels - 1);
    slot = member * job.tiling.channel_pitch + position;
    is_outside = column != inside;
    images[kX] = block.pixel(job, kX, channel, 0, inside);
    images[kRef] = block.pixel(job, kRef, channel, 0, inside);
    mask = block.mask(job, channel, 0, inside);
    const int window = mirror(column + job.across.padding, job.windows.width);
    weights = job.weights + job.weight_grid.at(block.at.image[kWeights], channel, 0, window);
  }

  // Those of the kRun windows that start in this column, from the input row `top` on.
  __device__ void load_weights(const Job& job, int top, float (&values)[kRun]) const {
    with_rows<kRun, true>(top + job.down.padding, job.windows.height, [&](auto address) {
#pragma unroll
      for (int k = 0; k < kRun; ++k)
        values[k] = __ldg(address(weights, 4 * job.weight_grid.row_stride, k));
    });
  }

  // Hands the Runs a value for each row of a step.
  __device__ void share(const Job& job, const float (&values)[kRun], float* buffer) const {
#pragma unroll
    for (int k = 0; k < kRun; ++k) buffer[k * job.tiling.row_pitch + slot] = values[k];
  }

  int position, channel, slot;
  bool active;
  const float* weights;
};

struct Run {
  // Rows vary fastest, which with an odd row pitch keeps a warp free of bank conflicts.
  __device__ Run(const Job& job, const Block& block) : row(threadIdx.x % kRun) {
    const int run = threadIdx.x / kRun, member = run / job.tiling.runs;
    position = (run - member * job.tiling.runs) * kRun;
    active = member < block.channels;
    channel = block.channel + min(member, block.channels - 1);
    slot = row * job.tiling.row_pitch + member * job.tiling.channel_pitch + position;
  }

  int row, position, channel, slot;
  bool active;
};

__device__ inline Header& header() {
  extern __shared__ Header shared[];
  return shared[0];
}

__device__ inline float* coverages() { return reinterpret_cast<float*>(&header() + 1); }

// Shared memory has two sets of these, to be taken in turn. Only a mask has coverage.
struct Buffers {
  __device__ Buffers(const Job& job, bool masked, int turn) {
    float4* const first = reinterpret_cast<float4*>(coverages() + (masked ? kCoverages : 0));
    const int size = job.tiling.buffer_size();
    sums = first + turn * size;
    coverage = reinterpret_cast<float*>(first + 2 * size) + turn * size;
    weights = coverage + (masked ? 2 * size : 0);
  }

  float4* sums;
  float* coverage;
  float* weights;
};

// Hands `work` the steps from `first` to before `end`.
template <class Work>
__device__ void for_each_block(const Job& job, const Grid& output, int lead, uint32_t first,
                               uint32_t end, Work work) {
#pragma unroll 1
  while (first < end) {
    const Block block =
        Block::of(job, output, lead, first, first + min(end - first, uint32_t{kMostSteps}));
    work(block);
    first += block.steps;
    __syncthreads();
  }
}

// Hands `work` this thread block's share of all steps.
template <class Work>
__device__ void for_own_blocks(const Job& job, const Grid& output, int lead, Work work) {
  const uint32_t first = blockIdx.x * job.block_steps;
  for_each_block(job, output, lead, first, min(first + job.block_steps, job.total_steps), work);
}

// The same for doubted steps. They come in clusters, so they are dealt out a few at a time.
template <class Work>
__device__ void for_doubted_blocks(const Job& job, const Grid& output, int lead, Work work) {
  const uint32_t hand = min(job.block_steps, 8u), round = hand * gridDim.x;
  const auto any_doubted = [&](uint32_t first, uint32_t end) {
    bool doubted = false;
    for (uint32_t k = threadIdx.x, step; (step = first + k / hand * round + k % hand) < end;
         k += blockDim.x) {
      doubted |= job.doubts[step];
    }
    return __syncthreads_or(doubted);
  };
  if (!any_doubted(blockIdx.x * hand, job.total_steps)) return;
#pragma unroll 1
  for (uint32_t first = blockIdx.x * hand; first < job.total_steps; first += round) {
    const uint32_t end = min(first + hand, job.total_steps);
    if (any_doubted(first, end)) for_each_block(job, output, lead, first, end, work);
  }
}

}  // namespace nppstats::ssim
