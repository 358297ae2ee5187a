#include "module_support.h"
#include "ssim/job.h"

NB_MODULE(_native, module) {
  using namespace nppstats;

  define_module(module, {{"nppstats_pointwise", PointwiseHandler},
                         {"nppstats_resize", ResizeHandler},
                         {"nppstats_ssim", SsimHandler},
                         {"nppstats_ssim_gradient", SsimGradientHandler}});
  module.def("ssim_sums_per_channel", [](int height, int width, int channels, bool planar,
                                         int window) {
    const ssim::Grid windows(height, width, channels, planar);
    const ssim::Tiling tiling = ssim::tile(windows, channels, window, 1, ssim::kLeastSharedLimit);
    return int64_t{tiling.tiles} * tiling.steps;
  });
}
