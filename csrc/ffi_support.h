// What every handler needs: checks that become Python exceptions, and the batch of its operands.
#pragma once

#include <algorithm>
#include <initializer_list>
#include <limits>
#include <optional>
#include <sstream>
#include <stdexcept>
#include <string>

#include "batch.h"
#include "xla/ffi/api/ffi.h"

namespace nppstats {

namespace ffi = xla::ffi;

template <class... Parts>
void require(bool condition, const Parts&... parts) {
  if (condition) return;
  std::ostringstream message;
  (message << ... << parts);
  throw std::invalid_argument(message.str());
}

inline int narrow(int64_t value, const char* what) {
  require(value <= std::numeric_limits<int>::max(), what, " of ", value, " does not fit an int");
  return static_cast<int>(value);
}

// Turns a function that throws into a handler that reports.
template <auto function>
struct Reporting;

template <class... Arguments, void (*function)(Arguments...)>
struct Reporting<function> {
  static ffi::Error call(Arguments... arguments) {
    try {
      function(arguments...);
      return ffi::Error::Success();
    } catch (const std::invalid_argument& error) {
      return ffi::Error::InvalidArgument(std::string("jax_nppstats: ") + error.what());
    } catch (const std::exception& error) {
      return ffi::Error::Internal(std::string("jax_nppstats: ") + error.what());
    }
  }
};

// A buffer seen as a batch of dense items.
class Batched {
 public:
  Batched(ffi::AnyBuffer buffer, int64_t batch_rank, size_t item_rank)
      : buffer_(buffer), batch_rank_(batch_rank) {
    require(buffer.dimensions().size() == batch_rank + item_rank, "expected a buffer of rank ",
            batch_rank + item_rank, ", got ", buffer.dimensions().size());
  }

  ffi::DataType type() const { return buffer_.element_type(); }
  uint8_t* bytes() const { return static_cast<uint8_t*>(buffer_.untyped_data()); }
  uint8_t* end() const { return bytes() + buffer_.size_bytes(); }
  int64_t batch_rank() const { return batch_rank_; }
  int64_t batch_extent(int axis) const { return buffer_.dimensions()[axis]; }
  int64_t extent(int item_axis) const { return buffer_.dimensions()[batch_rank_ + item_axis]; }

  // The size of the item's axes from `item_axis` on.
  int64_t bytes_from(size_t item_axis) const {
    int64_t size = ffi::ByteWidth(type());
    const auto shape = buffer_.dimensions();
    for (size_t axis = batch_rank_ + item_axis; axis < shape.size(); ++axis) size *= shape[axis];
    return size;
  }

  bool holds_items_like(const Batched& other) const {
    const auto shape = buffer_.dimensions(), other_shape = other.buffer_.dimensions();
    return type() == other.type() &&
           std::equal(shape.begin() + batch_rank_, shape.end(),
                      other_shape.begin() + other.batch_rank_, other_shape.end());
  }

 private:
  ffi::AnyBuffer buffer_;
  int64_t batch_rank_;
};

inline Batched operand_at(const ffi::RemainingArgs& operands, size_t index, int64_t batch_rank,
                          size_t item_rank) {
  auto buffer = operands.get<ffi::AnyBuffer>(index);
  require(buffer.has_value(), "operand ", index, " is missing");
  return {*buffer, batch_rank, item_rank};
}

inline Batched result_at(const ffi::RemainingRets& results, size_t index, int64_t batch_rank,
                         size_t item_rank) {
  auto buffer = results.get<ffi::AnyBuffer>(index);
  require(buffer.has_value(), "result ", index, " is missing");
  return {**buffer, batch_rank, item_rank};
}

// An operand is broadcast along every axis where its extent differs from the result's. That
// extent need not be 1: on several devices it holds one copy for each.
inline Batch broadcast_batch(const Batched& result,
                             std::initializer_list<std::optional<Batched>> operands) {
  Batch batch;
  int64_t dense_stride[Batch::kMaxOperands];
  std::fill(std::begin(dense_stride), std::end(dense_stride), 1);
  for (int axis = result.batch_rank() - 1; axis >= 0; --axis) {
    const int64_t extent = result.batch_extent(axis);
    int64_t stride[Batch::kMaxOperands] = {};
    bool continues_inner_axis = batch.rank > 0;
    for (size_t k = 0; k < operands.size(); ++k) {
      const auto& operand = operands.begin()[k];
      if (!operand) continue;
      if (operand->batch_extent(axis) == extent) stride[k] = dense_stride[k];
      dense_stride[k] *= operand->batch_extent(axis);
      continues_inner_axis = continues_inner_axis && stride[k] == batch.stride[batch.rank - 1][k] *
                                                                      batch.extent[batch.rank - 1];
    }
    batch.size = narrow(batch.size * extent, "a batch");
    if (continues_inner_axis) {
      batch.extent[batch.rank - 1] *= extent;
    } else if (extent != 1) {
      require(batch.rank < Batch::kMaxRank, "more than ", Batch::kMaxRank,
              " batch axes broadcast differently");
      batch.extent[batch.rank] = extent;
      std::copy(std::begin(stride), std::end(stride), batch.stride[batch.rank++]);
    }
  }
  return batch;
}

// The operands `[x], ref, [mask]` of a pointwise statistic. Images are (planes, height, width,
// channels) and a mask is (height, width) bytes.
struct MaskedImages {
  MaskedImages(const ffi::RemainingArgs& operands, int64_t batch_rank, bool masked)
      : ref(operand_at(operands, operands.size() - masked - 1, batch_rank, 4)) {
    if (operands.size() - masked > 1) {
      x = operand_at(operands, 0, batch_rank, 4);
      require(x->holds_items_like(ref), "the images differ in shape or type");
    }
    if (masked) {
      mask = operand_at(operands, operands.size() - 1, batch_rank, 2);
      require(mask->bytes_from(0) == ref.extent(1) * ref.extent(2),
              "the mask needs one byte for each pixel");
    }
  }

  Batch batch_of(const Batched& result) const { return broadcast_batch(result, {x, ref, mask}); }

  std::optional<Batched> x;
  Batched ref;
  std::optional<Batched> mask;
};

}  // namespace nppstats
