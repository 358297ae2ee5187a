#include "depth_errors/sums.h"
#include "module_support.h"
#include "pointwise/reduction.h"
#include "resize/resize.h"
#include "ssim/job.h"

NB_MODULE(_native, module) {
  using namespace nppstats;

  define_module(module, {{"nppstats_pointwise", PointwiseHandler},
                         {"nppstats_depth_errors", DepthErrorsHandler},
                         {"nppstats_resize", ResizeHandler},
                         {"nppstats_ssim", SsimHandler},
                         {"nppstats_ssim_gradient", SsimGradientHandler},
                         {"nppstats_ssim_depth", SsimDepthHandler}});
  module.attr("DEPTH_CHUNK_VALUES") = depth_errors::kChunkValues;
  module.attr("RESIZE_TILE") = nanobind::make_tuple(resize::kGroupRows, resize::kSpanUnit);
  const nanobind::module_ sizes = module.def_submodule("pointwise");
  sizes.attr("LANE_WORDS") = pointwise::kLaneWords;
  sizes.attr("TILE_BYTES") = pointwise::kTileBytes;
  sizes.attr("FEW_CHANNELS") = pointwise::kFewChannels;
  sizes.attr("MAX_LANES") = pointwise::kMaxLanes;
  sizes.attr("MAX_TERMS") = pointwise::kMaxTerms;
  sizes.attr("MAX_SELECTABLE_CHANNELS") = pointwise::kMaxSelectableChannels;
  module.def("ssim_sums_per_channel", &ssim::sums_per_channel);
}
