#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "module_support.h"
#include "npp/functions.h"
#include "npp/streams.h"

NB_MODULE(_native_npp, module) {
  using namespace nppstats;

  define_module(module,
                {{"nppstats_npp", NppHandler}, {"nppstats_npp_uncaptured", NppUncapturedHandler}});
  module.attr("MOST_BATCH_PLANES") = npp::kMostPlanes;
  module.def("version", &npp::version);
  module.def("symbols", &npp::symbols);
  module.def("scratch_bytes", [](std::string_view symbol, int height, int width, int processors,
                                 int threads_per_processor) {
    return npp::find(symbol).scratch_bytes({width, height},
                                           npp::context_of_size(processors, threads_per_processor));
  });
}
