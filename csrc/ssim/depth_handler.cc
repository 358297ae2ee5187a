// Checks a call of the pass through the depth of (slices, rows, columns, channels) volumes.
//
// The operands are `x, ref, bounds`, and the results both means, their residuals and the variances.
// For the gradient by x, the means, their residuals and the gradients by x's means and by the
// variances are operands too.
#include "handlers.h"
#include "ssim/arguments.h"

namespace nppstats {
namespace ssim {
namespace {

void run(cudaStream_t stream, ffi::RemainingArgs operands, ffi::RemainingRets results,
         int64_t batch_rank, ffi::Span<const int64_t> crop, bool clip, bool shifted,
         std::string_view padding, double k2, ffi::Span<const double> window) {
  Arguments arguments(operands, results, batch_rank);
  const Batched x = arguments.operand(4), ref = arguments.operand(4), bounds = arguments.operand(1);
  require(crop.size() == 6, "expected a crop of three axes");
  const auto inside = [&](int axis) {
    return x.extent(axis) - crop[2 * axis] - crop[2 * axis + 1];
  };

  DepthJob job{};
  job.bounds = data_of<Bounds>(bounds, 1);
  job.is_shifted = shifted;
  job.border = border_of(padding);
  job.k2 = k2;
  job.axis = axis_of(window, job.border);

  const int64_t channels = x.extent(3), slice = x.extent(1) * x.extent(2) * channels;
  narrow(8 * slice, "the byte count of a slice of variances");
  job.input = Grid(narrow(x.extent(0), "a depth"), slice, 1, true);
  job.input.height = inside(0);
  job.row_pitch = x.extent(2) * channels;
  job.row_values = inside(2) * channels;
  job.values = inside(1) * job.row_values;
  job.slices = windows_along(job.input.height, window, job.border);
  set_images(job, x, ref, crop[0] * slice + crop[2] * job.row_pitch + crop[4] * channels, clip);
  job.batch = broadcast_batch(result_at(results, 0, batch_rank, 4), {x, ref, bounds});

  const bool backward = arguments.has_operand();
  const int64_t count = int64_t{job.slices} * job.values;
  const auto next = [&] { return backward ? arguments.operand(4) : arguments.result(4); };
  for (float*& means : job.means) means = data_of(next(), count);
  for (float*& residuals : job.mean_residuals) residuals = data_of(next(), count);
  if (backward) {
    job.by_means = data_of(arguments.operand(4), count);
    job.by_variances = data_of<float2>(arguments.operand(5), count);
    job.gradient = data_of(arguments.result(4), int64_t{job.input.height} * job.values);
  } else {
    job.variances_out = data_of<float2>(arguments.result(5), count);
  }
  if (job.batch.size > 0) launch_depth(job, stream);
}

}  // namespace
}  // namespace ssim

XLA_FFI_DEFINE_HANDLER_SYMBOL(SsimDepthHandler, Reporting<ssim::run>::call, ssim::reading_binding(),
                              {ffi::Traits::kCmdBufferCompatible});

}  // namespace nppstats
