#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "handlers.h"
#include "npp/functions.h"
#include "ssim/job.h"

namespace nb = nanobind;

NB_MODULE(_native, module) {
  using namespace nppstats;

  // Goes up, with its twin in _extension.py, whenever a handler's operands or attributes change.
  module.attr("ABI_VERSION") = 2;

  module.def("handlers", [] {
    nb::dict handlers;
    const auto add = [&](const char* target, XLA_FFI_Handler* handler) {
      handlers[target] = nb::capsule(reinterpret_cast<void*>(handler));
    };
    add("nppstats_npp", NppHandler);
    add("nppstats_npp_uncaptured", NppUncapturedHandler);
    add("nppstats_pointwise", PointwiseHandler);
    add("nppstats_resize", ResizeHandler);
    add("nppstats_ssim", SsimHandler);
    add("nppstats_ssim_gradient", SsimGradientHandler);
    return handlers;
  });
  module.def("npp_version", &npp::version);
  module.def("npp_symbols", &npp::symbols);
  module.def("npp_scratch_bytes", [](std::string_view symbol, int height, int width) {
    return npp::find(symbol).scratch_bytes({width, height}, {});
  });
  module.def("ssim_sums_per_channel", [](int height, int width, int channels, bool planar,
                                         int window) {
    const ssim::Grid windows(height, width, channels, planar);
    const ssim::Tiling tiling = ssim::tile(windows, channels, window, 1, ssim::kLeastSharedLimit);
    return int64_t{tiling.tiles} * tiling.steps;
  });
}
