// Checks a call of an SSIM kernel and launches it.
//
// The operands are `x, ref, data_range`, at a coarser scale both images' residuals, and backward
// the cotangent. Forward, the results are the sums or the map, and unless luminance counts, both
// images halved and their residuals. Backward, they are the gradient of x, and of ref if wanted.
#include <cmath>
#include <numeric>

#include "cuda_check.h"
#include "ffi_support.h"
#include "handlers.h"
#include "ssim/job.h"

namespace nppstats {
namespace {

using ssim::Element;
using ssim::Grid;
using ssim::Job;

Element element_of(ffi::DataType type) {
  // clang-format off
  switch (type) {
    case ffi::U8: return Element::kUint8;
    case ffi::U16: return Element::kUint16;
    case ffi::F16: return Element::kFloat16;
    case ffi::BF16: return Element::kBfloat16;
    case ffi::F32: return Element::kFloat32;
    default: throw std::invalid_argument("SSIM has no kernel for this type");
  }
  // clang-format on
}

float* floats(const Batched& buffer, int64_t count) {
  require(buffer.type() == ffi::F32 && buffer.bytes_from(0) == 4 * count, "expected ", count,
          " float32 values for each image");
  return reinterpret_cast<float*>(buffer.bytes());
}

void set_window(Job& job, ffi::Span<const double> weights) {
  job.window = weights.size();
  require(job.window == 7 || job.window == 11, "SSIM has no kernel for a window of ", job.window);
  for (int k = 0; k < job.window; ++k) job.weights[k] = weights[k] / weights[job.window / 2];
  const double sum = std::accumulate(job.weights, job.weights + job.window, 0.0);
  job.norm = 1 / (sum * sum);
  job.axis_norm = 1 / sum;
}

template <bool kBackward>
void run_ssim(cudaStream_t stream, ffi::RemainingArgs operands, ffi::RemainingRets results,
              int64_t batch_rank, bool planar, ffi::Span<const double> weights, bool padded,
              double k1, double k2, bool luminance, bool coarser, bool map) {
  const Batched x = operand_at(operands, 0, batch_rank, 3);
  const Batched ref = operand_at(operands, 1, batch_rank, 3);
  const Batched data_range = operand_at(operands, 2, batch_rank, 0);
  const Batched first = result_at(results, 0, batch_rank, kBackward || map ? 3 : 2);
  require(x.holds_items_like(ref), "the images differ in shape or type");
  narrow(4 * x.extent(2) * (planar ? 1 : x.extent(1)), "the byte count of a row of floats");

  Job job{};
  set_window(job, weights);
  job.x = x.bytes();
  job.ref = ref.bytes();
  job.data_range = floats(data_range, 1);
  job.batch = broadcast_batch(first, {x, ref, data_range});
  job.element = element_of(x.type());
  job.element_bytes = ffi::ByteWidth(x.type());
  job.channels = narrow(x.extent(planar ? 0 : 2), "a channel count");
  job.padding = padded ? job.window / 2 : 0;
  const int height = narrow(x.extent(planar), "a height"), width = x.extent(1 + planar);
  const int lost = job.window - 1 - 2 * job.padding;
  require(height > lost && width > lost && job.channels > 0, "the image is too small");
  job.input = Grid(height, width, job.channels, planar);
  job.windows = Grid(height - lost, width - lost, job.channels, planar);
  job.halved = Grid((height + 1) / 2, (width + 1) / 2, job.channels, planar);
  job.tiling = ssim::tile(kBackward ? job.input : job.windows, job.channels, job.window,
                          1 + kBackward, device_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin));
  job.k1 = k1;
  job.k2 = k2;
  job.luminance = luminance;
  // Keeps a window within 1e-3. A small k1 needs the means to be more exact as well.
  job.most_cancellation = 600 * std::min(1.0, std::pow(10 * k1 / k2, 2));
  for (int k = 0; k < 2 && coarser; ++k) {
    const Batched residuals = operand_at(operands, 3 + k, batch_rank, 3);
    require(residuals.end() - residuals.bytes() == (k ? ref : x).end() - (k ? ref : x).bytes(),
            "the residuals differ from their images in size");
    job.residuals[k] = floats(residuals, job.input.size);
  }

  if constexpr (kBackward) {
    const Batched cotangent = operand_at(operands, operands.size() - 1, batch_rank, map ? 3 : 1);
    job.cotangent = floats(cotangent, map ? job.windows.size : job.channels);
    job.cotangent_is_map = map;
    for (size_t k = 0; k < std::min<size_t>(results.size(), 2); ++k) {
      job.images_out[k] = floats(result_at(results, k, batch_rank, 3), job.input.size);
    }
  } else if (map) {
    job.map = floats(first, job.windows.size);
  } else {
    job.sums_per_channel = narrow(first.extent(1), "a sum count");
    job.sums = floats(first, job.channels * first.extent(1));
    require(int64_t{job.tiling.tiles} * job.tiling.steps <= job.sums_per_channel, "too few sums");
    require(luminance || !padded, "several scales need windows inside the image");
    for (int k = 0; k < 2 && !luminance; ++k) {
      job.images_out[k] = floats(result_at(results, 1 + k, batch_rank, 3), job.halved.size);
      job.residuals_out[k] = floats(result_at(results, 3 + k, batch_rank, 3), job.halved.size);
    }
  }
  if (job.batch.size > 0) (kBackward ? ssim::launch_backward : ssim::launch_forward)(job, stream);
}

auto binding() {
  return ffi::Ffi::Bind()
      .Ctx<ffi::PlatformStream<cudaStream_t>>()
      .RemainingArgs()
      .RemainingRets()
      .Attr<int64_t>("batch_rank")
      .Attr<bool>("planar")
      .Attr<ffi::Span<const double>>("weights")
      .Attr<bool>("padded")
      .Attr<double>("k1")
      .Attr<double>("k2")
      .Attr<bool>("luminance")
      .Attr<bool>("coarser")
      .Attr<bool>("map");
}

}  // namespace

XLA_FFI_DEFINE_HANDLER_SYMBOL(SsimHandler, Reporting<run_ssim<false>>::call, binding(),
                              {ffi::Traits::kCmdBufferCompatible});
XLA_FFI_DEFINE_HANDLER_SYMBOL(SsimGradientHandler, Reporting<run_ssim<true>>::call, binding(),
                              {ffi::Traits::kCmdBufferCompatible});

}  // namespace nppstats
