#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "handlers.h"
#include "npp/functions.h"

namespace nb = nanobind;

NB_MODULE(_native, module) {
  using namespace nppstats;

  // Goes up, with its twin in _extension.py, whenever a handler's operands or attributes change.
  module.attr("ABI_VERSION") = 1;

  module.def("handlers", [] {
    nb::dict handlers;
    handlers["nppstats_npp"] = nb::capsule(reinterpret_cast<void*>(NppHandler));
    handlers["nppstats_pointwise"] = nb::capsule(reinterpret_cast<void*>(PointwiseHandler));
    return handlers;
  });
  module.def("npp_version", &npp::version);
  module.def("npp_symbols", &npp::symbols);
  module.def("npp_scratch_bytes", [](std::string_view symbol, int height, int width) {
    return npp::find(symbol).scratch_bytes({width, height}, {});
  });
}
