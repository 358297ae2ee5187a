#pragma once

#include "xla/ffi/api/ffi.h"

namespace nppstats {

XLA_FFI_DECLARE_HANDLER_SYMBOL(DepthErrorsHandler);
XLA_FFI_DECLARE_HANDLER_SYMBOL(NppHandler);
XLA_FFI_DECLARE_HANDLER_SYMBOL(NppUncapturedHandler);
XLA_FFI_DECLARE_HANDLER_SYMBOL(PointwiseHandler);
XLA_FFI_DECLARE_HANDLER_SYMBOL(ResizeHandler);
XLA_FFI_DECLARE_HANDLER_SYMBOL(SsimHandler);
XLA_FFI_DECLARE_HANDLER_SYMBOL(SsimGradientHandler);
XLA_FFI_DECLARE_HANDLER_SYMBOL(SsimDepthHandler);

}  // namespace nppstats
