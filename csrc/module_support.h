// What both extension modules offer.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>

#include <initializer_list>
#include <utility>

#include "device_check.h"
#include "handlers.h"

namespace nppstats {

inline void define_module(nanobind::module_& module,
                          std::initializer_list<std::pair<const char*, XLA_FFI_Handler*>> targets) {
  // Goes up, with its twin in extension.py, whenever a handler's operands or attributes change.
  module.attr("ABI_VERSION") = 8;
  nanobind::dict handlers;
  for (const auto& [target, handler] : targets) {
    handlers[target] = nanobind::capsule(reinterpret_cast<void*>(handler));
  }
  module.attr("HANDLERS") = handlers;
  module.def("device_obstacle", &device_obstacle);
}

}  // namespace nppstats
