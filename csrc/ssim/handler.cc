// Checks a call of the SSIM kernels on images, and launches them.
//
// The operands are `x, ref, bounds`, and then those that `has` names, in its order. The results are
// the doubts, those that `makes` names, and backward the sums and one gradient or two.
#include <cmath>

#include "cuda_check.h"
#include "handlers.h"
#include "ssim/arguments.h"

namespace nppstats {
namespace ssim {
namespace {

// The grid of a (rows, columns, channels) or planar buffer, with strides of 0 on axes of extent 1.
Grid grid_of(const Batched& buffer, bool planar) {
  narrow(4 * buffer.extent(2) * (planar ? 1 : buffer.extent(1)),
         "the byte count of a row of floats");
  const int channels = narrow(buffer.extent(planar ? 0 : 2), "a channel count");
  Grid grid(narrow(buffer.extent(planar), "a height"), buffer.extent(1 + planar), channels, planar);
  if (grid.height == 1) grid.row_stride = 0;
  if (grid.width == 1) grid.pixel_stride = 0;
  if (channels == 1) grid.channel_stride = 0;
  return grid;
}

void require_broadcasts(const Batched& buffer, int64_t height, int64_t width, int64_t channels,
                        bool planar) {
  const int64_t wanted[] = {height, width, channels};
  for (int k = 0; k < 3; ++k) {
    const int64_t extent = buffer.extent((k + planar) % 3);
    require(extent == 1 || extent == wanted[k], "a mask or weights do not fit the images");
  }
}

// The rounding of `norm` would bias every variance alike, so one modest weight makes up for it.
void set_norm(Job& job) {
  const double total = sum_of(job.down) * sum_of(job.across);
  job.total = total;
  job.norm = 1 / total;
  Axis& axis = sum_of(job.down) > sum_of(job.across) ? job.down : job.across;
  float* const centre = axis.weights + kCentre;
  float* const tap = std::find_if(axis.weights, centre, [](float w) { return w > 0.02f; });
  if (tap != centre) *tap += sum_of(axis) * (1 / (job.norm * total) - 1);
  axis.norm = 1 / sum_of(axis);
}

bool names(std::string_view list, std::string_view name) { return list.find(name) != list.npos; }

void set_error_sums(Job& job, Arguments& arguments) {
  require(job.down.padding + job.across.padding == 0, "errors need whole windows, unpadded");
  for (double*& out : job.error_sums)
    out = data_of<double>(arguments.result(2), int64_t{job.channels} * job.sums_per_channel);
}

unsigned features_of(const Job& job, bool backward) {
  const auto when = [](const void* given, Feature feature) { return given ? feature : 0u; };
  return when(job.mask, kHasMask) | when(job.weights, kHasWeights) |
         when(job.variances, kHasSlices) | when(backward ? nullptr : job.sums, kMakesSums) |
         when(job.structure_sums, kMakesHalves) | when(job.error_sums[0], kMakesErrors) |
         when(job.map, kMakesMap);
}

void set_forward_results(Job& job, Arguments& arguments, std::string_view makes) {
  const int64_t sums = int64_t{job.channels} * job.sums_per_channel;
  if (names(makes, "sums")) job.sums = data_of(arguments.result(2), sums);
  if (names(makes, "map")) job.map = data_of(arguments.result(3), job.windows.size);

  if (names(makes, "halves")) {
    require(job.border == Border::kNone && !job.variances, "scales need windows inside an image");
    job.structure_sums = data_of(arguments.result(2), sums);
    for (float*& out : job.images_out) out = data_of(arguments.result(3), job.output.size);
    for (float*& out : job.residuals_out) out = data_of(arguments.result(3), job.output.size);
  }
}

void set_backward_results(Job& job, Arguments& arguments) {
  job.sums = data_of(arguments.result(2), int64_t{job.channels} * job.sums_per_channel);
  job.images_out[kX] = data_of(arguments.result(3), job.output.size);
  if (job.variances) {
    job.by_variances = data_of<float2>(arguments.result(4), job.output.size);
  } else if (arguments.has_result()) {
    job.images_out[kRef] = data_of(arguments.result(3), job.output.size);
  }
}

template <bool kBackward>
void run(cudaStream_t stream, ffi::RemainingArgs operands, ffi::RemainingRets results,
         int64_t batch_rank, ffi::Span<const int64_t> crop, bool clip, bool shifted,
         std::string_view padding, double k2, ffi::Span<const double> down,
         ffi::Span<const double> across, double k1, bool planar, std::string_view has,
         std::string_view makes) {
  Arguments arguments(operands, results, batch_rank);
  const Batched x = arguments.operand(3), ref = arguments.operand(3), bounds = arguments.operand(1);
  const Batched doubts = arguments.result(2);
  require(crop.size() == 4, "expected a crop of two axes");
  const int top = crop[0], left = crop[2];

  Job job{};
  job.bounds = data_of<Bounds>(bounds, 1);
  job.is_shifted = shifted;
  job.border = border_of(padding);
  job.k1 = k1;
  job.k2 = k2;
  job.down = axis_of(down, job.border);
  job.across = axis_of(across, job.border);
  set_norm(job);
  // Keeps a window within 1e-3. A small k1 needs the means to be more exact as well.
  job.most_cancellation = 600 * std::min(1.0, std::pow(10 * k1 / k2, 2));

  job.channels = narrow(x.extent(planar ? 0 : 2), "a channel count");
  const Grid stored = job.input = grid_of(x, planar);
  set_images(job, x, ref, stored.at(0, 0, top, left), clip);
  const int height = job.input.height -= top + crop[1], width = job.input.width -= left + crop[3];
  job.windows = Grid(windows_along(height, down, job.border),
                     windows_along(width, across, job.border), job.channels, planar);
  job.output = kBackward ? Grid(height, width, job.channels, planar)
                         : Grid((height + 1) / 2, (width + 1) / 2, job.channels, planar);

  std::optional<Batched> mask, weights, cotangents;
  if (names(has, "residuals")) {
    for (Image& image : job.images) image.residuals = data_of(arguments.operand(3), stored.size);
  }
  if (names(has, "variances")) job.variances = data_of<float2>(arguments.operand(4), stored.size);
  if (names(has, "mask")) {
    mask = arguments.operand(3);
    require_broadcasts(*mask, stored.height, stored.width, job.channels, planar);
    job.mask_grid = grid_of(*mask, planar);
    job.mask = data_of<uint8_t>(*mask, job.mask_grid.size) + job.mask_grid.at(0, 0, top, left);
  }
  // A window has the weight of its centre pixel, or else an entry of a map's cotangent.
  if (const bool by_pixel = names(has, "weights"); by_pixel || names(has, "cotangent")) {
    weights = arguments.operand(3);
    const Grid& full = by_pixel ? stored : job.windows;
    require_broadcasts(*weights, full.height, full.width, job.channels, planar);
    job.weight_grid = grid_of(*weights, planar);
    const int64_t centre = job.weight_grid.at(0, 0, top + kCentre - job.down.padding,
                                              left + kCentre - job.across.padding);
    job.weights = data_of(*weights, job.weight_grid.size) + (by_pixel ? centre : 0);
  }
  if (names(has, "shares")) {
    cotangents = arguments.operand(2);
    job.cotangents = data_of<float2>(*cotangents, job.channels);
  }
  job.batch = broadcast_batch(doubts, {x, ref, bounds, mask, weights, cotangents});

  job.tiling = tile(kBackward ? job.output : job.windows, job.channels, 1 + kBackward,
                    mask.has_value() + weights.has_value(),
                    device_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin));
  job.sums_per_channel = narrow(doubts.extent(1), "a sum count");
  require(int64_t{job.tiling.tiles} * job.tiling.steps <= job.sums_per_channel, "too few sums");
  job.doubts = data_of<uint8_t>(doubts, int64_t{job.channels} * job.sums_per_channel);
  if (names(makes, "errors")) set_error_sums(job, arguments);
  kBackward ? set_backward_results(job, arguments) : set_forward_results(job, arguments, makes);
  job.features = features_of(job, kBackward);
  if (job.batch.size > 0) (kBackward ? launch_backward : launch_forward)(job, stream);
}

auto binding() {
  return reading_binding()
      .Attr<ffi::Span<const double>>("second_window")
      .Attr<double>("k1")
      .Attr<bool>("planar")
      .Attr<std::string_view>("has")
      .Attr<std::string_view>("makes");
}

}  // namespace
}  // namespace ssim

XLA_FFI_DEFINE_HANDLER_SYMBOL(SsimHandler, Reporting<ssim::run<false>>::call, ssim::binding(),
                              {ffi::Traits::kCmdBufferCompatible});
XLA_FFI_DEFINE_HANDLER_SYMBOL(SsimGradientHandler, Reporting<ssim::run<true>>::call,
                              ssim::binding(), {ffi::Traits::kCmdBufferCompatible});

}  // namespace nppstats
