// From XLA's element types to those that the kernels are instantiated for.
#pragma once

#include <stdexcept>

#include "xla/ffi/api/ffi.h"

struct __half;
struct __nv_bfloat16;

namespace nppstats {

template <class T>
struct Tag {
  using Type = T;
};

template <class Use>
void with_element_type(xla::ffi::DataType type, Use use) {
  // clang-format off
  switch (type) {
    case xla::ffi::PRED:
    case xla::ffi::U8: return use(Tag<uint8_t>{});
    case xla::ffi::S8: return use(Tag<int8_t>{});
    case xla::ffi::U16: return use(Tag<uint16_t>{});
    case xla::ffi::S16: return use(Tag<int16_t>{});
    case xla::ffi::F16: return use(Tag<__half>{});
    case xla::ffi::BF16: return use(Tag<__nv_bfloat16>{});
    case xla::ffi::F32: return use(Tag<float>{});
    default: throw std::invalid_argument("there is no kernel for this element type");
  }
  // clang-format on
}

}  // namespace nppstats
