#pragma once

#include "xla/ffi/api/ffi.h"

namespace nppstats {

XLA_FFI_DECLARE_HANDLER_SYMBOL(NppHandler);
XLA_FFI_DECLARE_HANDLER_SYMBOL(PointwiseHandler);

}  // namespace nppstats
