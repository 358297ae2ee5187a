// What the SSIM handlers share: their attributes, and the checks of what the reader is given.
#pragma once

#include <numeric>
#include <string_view>

#include "ffi_support.h"
#include "ssim/job.h"

namespace nppstats::ssim {

// The operands and the results of a call, each taken once and in order.
class Arguments {
 public:
  Arguments(ffi::RemainingArgs operands, ffi::RemainingRets results, int64_t batch_rank)
      : operands_(operands), results_(results), batch_rank_(batch_rank) {}

  Batched operand(int rank) { return operand_at(operands_, operand_++, batch_rank_, rank); }
  Batched result(int rank) { return result_at(results_, result_++, batch_rank_, rank); }
  bool has_operand() const { return operand_ < operands_.size(); }
  bool has_result() const { return result_ < results_.size(); }

 private:
  ffi::RemainingArgs operands_;
  ffi::RemainingRets results_;
  int64_t batch_rank_;
  size_t operand_ = 0, result_ = 0;
};

// A buffer's data, as `count` of T for each image.
template <class T = float>
T* data_of(const Batched& buffer, int64_t count) {
  require(buffer.bytes_from(0) == count * static_cast<int64_t>(sizeof(T)), "expected ",
          count * sizeof(T), " bytes for each image, got ", buffer.bytes_from(0));
  return reinterpret_cast<T*>(buffer.bytes());
}

inline Border border_of(std::string_view padding) {
  if (padding == "valid") return Border::kNone;
  return padding == "zeros" ? Border::kZeros : Border::kReflect;
}

inline double sum_of(const Axis& axis) {
  return std::accumulate(axis.weights, axis.weights + kWindow, 0.0);
}

inline Axis axis_of(ffi::Span<const double> weights, Border border) {
  const int size = weights.size(), centre = size / 2, first = kCentre - centre;
  require(size >= 1 && size <= kWindow, "SSIM has no kernel for a window of ", size);
  Axis axis{};
  for (int k = 0; k < size; ++k) axis.weights[first + k] = weights[k] / weights[centre];
  axis.norm = 1 / sum_of(axis);
  axis.taps = ((1u << size) - 1) << first;
  axis.padding = border == Border::kNone ? first : kCentre;
  return axis;
}

// How many windows an axis has.
inline int windows_along(int extent, ffi::Span<const double> weights, Border border) {
  const int count =
      border == Border::kNone ? extent - static_cast<int>(weights.size()) + 1 : extent;
  require(count > 0, "the image is too small");
  return count;
}

// `origin` counts the elements before the crop's first. uint8 beside a float is mapped.
inline Image image_of(const Batched& buffer, const Batched& other, int64_t origin, bool clip) {
  Image image{};
  // clang-format off
  switch (buffer.type()) {
    case ffi::PRED: case ffi::U8: case ffi::U16: image.integer_zero = 0x4b000000; break;
    case ffi::S8: image.integer_zero = 0x4b000080; break;
    case ffi::S16: image.integer_zero = 0x4b008000; break;
    case ffi::F16: image.element = Element::kFloat16; break;
    case ffi::BF16: image.element = Element::kBfloat16; break;
    case ffi::F32: image.element = Element::kFloat32; break;
    default: throw std::invalid_argument("SSIM has no kernel for this type");
  }
  // clang-format on
  image.bytes = ffi::ByteWidth(buffer.type());
  image.data = buffer.bytes() + origin * image.bytes;
  image.is_mapped = buffer.type() == ffi::U8 && other.type() != ffi::U8;
  image.is_clipped = clip;
  return image;
}

inline void set_images(Reading& job, const Batched& x, const Batched& ref, int64_t origin,
                       bool clip) {
  job.images[kX] = image_of(x, ref, origin, clip);
  job.images[kRef] = image_of(ref, x, origin, clip);
  job.decodes = clip || x.type() != ffi::F32 || ref.type() != ffi::F32;
  require(x.bytes_from(0) / job.images[kX].bytes == ref.bytes_from(0) / job.images[kRef].bytes,
          "the images differ in size");
}

// The attributes that every SSIM handler starts with. `crop` has two numbers for each axis.
inline auto reading_binding() {
  return ffi::Ffi::Bind()
      .Ctx<ffi::PlatformStream<cudaStream_t>>()
      .RemainingArgs()
      .RemainingRets()
      .Attr<int64_t>("batch_rank")
      .Attr<ffi::Span<const int64_t>>("crop")
      .Attr<bool>("clip")
      .Attr<bool>("shifted")
      .Attr<std::string_view>("padding")
      .Attr<double>("k2")
      .Attr<ffi::Span<const double>>("first_window");
}

}  // namespace nppstats::ssim
