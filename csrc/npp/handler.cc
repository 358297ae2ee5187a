// Checks a call of a list of NPP functions on chosen parts of every image in a batch.
//
// A part is a plane, or a channel of interest for the functions that take one. There is a result
// of shape (parts, values) for each function, and last the scratch, of shape (rows, bytes).
#include "ffi_support.h"
#include "handlers.h"
#include "npp/request.h"

namespace nppstats {
namespace npp {
namespace {

// `crop` is the rows above and below the region, and the pixels to its left and right.
Regions regions_of(const MaskedImages& images, const Batched& result,
                   ffi::Span<const int64_t> crop) {
  const Batched& ref = images.ref;
  require(crop.size() == 4 && *std::min_element(crop.begin(), crop.end()) >= 0,
          "expected a crop of two axes");
  const int64_t top = crop[0], left = crop[2];
  const int64_t corner = top * ref.extent(2) + left, corner_bytes = corner * ref.bytes_from(3);
  Regions regions{};
  regions.batch = images.batch_of(result);
  regions.first = {images.x ? images.x->bytes() + corner_bytes : nullptr,
                   ref.bytes() + corner_bytes,
                   images.mask ? images.mask->bytes() + corner : nullptr};
  regions.image_bytes = ref.bytes_from(0);
  regions.plane_bytes = ref.bytes_from(1);
  regions.mask_bytes = ref.extent(1) * ref.extent(2);
  regions.step = narrow(ref.bytes_from(2), "a row's byte count");
  regions.mask_step = narrow(ref.extent(2), "a width");
  regions.size = {narrow(ref.extent(2) - left - crop[3], "a width"),
                  narrow(ref.extent(1) - top - crop[1], "a height")};
  return regions;
}

// NPP itself accepts a channel of interest that is out of range, and an empty image.
void validate(const Function& function, const Batched& result, const MaskedImages& images,
              const Request& request, const NppStreamContext& context) {
  const auto expect = [&](bool condition, const auto&... what) {
    require(condition, function.symbol, " was given ", what...);
  };
  const NppiSize size = request.regions.size;
  expect(size.width > 0 && size.height > 0, "an empty image");
  expect(function.images == 1 || images.x, "one image");
  expect((function.masking != Masking::kNone) == images.mask.has_value(),
         "a mask too many or too few");
  expect(images.ref.bytes_from(3) == function.channels * function.element_bytes,
         "pixels of the wrong size");
  expect(result.extent(0) == static_cast<int64_t>(request.parts.size()) &&
             result.bytes_from(1) == function.result_bytes,
         "a result of the wrong size");
  const int64_t limit = function.takes_channel() ? function.channels : images.ref.extent(0);
  for (int64_t part : request.parts) expect(0 <= part && part < limit, "a channel out of range");
  const int64_t needed = function.scratch_bytes(size, context);
  expect(needed <= request.scratch_row_bytes, request.scratch_row_bytes, " bytes of scratch for ",
         needed);
  expect(function.takes_batch() == request.functions[0]->takes_batch(),
         "beside a function of the other kind");
}

template <bool kConcurrent>
void call_npp(cudaStream_t stream, ffi::RemainingArgs operands, ffi::RemainingRets results,
              int64_t batch_rank, bool masked, std::string_view symbols,
              ffi::Span<const int64_t> parts, ffi::Span<const int64_t> crop) {
  const MaskedImages images(operands, batch_rank, masked);
  const Batched scratch = result_at(results, results.size() - 1, batch_rank, 2);
  Request request;
  request.regions = regions_of(images, result_at(results, 0, batch_rank, 2), crop);
  request.parts.assign(parts.begin(), parts.end());
  request.scratch_rows = narrow(scratch.extent(0), "a count of scratch rows");
  request.scratch_row_bytes = scratch.bytes_from(1);

  std::istringstream names{std::string(symbols)};
  for (std::string symbol; names >> symbol;) {
    const Batched result = result_at(results, request.functions.size(), batch_rank, 2);
    request.functions.push_back(&find(symbol));
    validate(*request.functions.back(), result, images, request, context_on(stream));
    request.outputs.push_back({result.bytes(), result.end() - result.bytes()});
  }
  request.outputs.push_back({scratch.bytes(), scratch.bytes_from(0)});
  require(request.outputs.size() == results.size() && results.size() > 1 && scratch.extent(0) > 0,
          "expected a result for each NPP function, and scratch");

  if (request.functions[0]->takes_batch()) return call_batch_functions(request, stream);
  call_image_by_image(request, stream, kConcurrent);
}

auto binding() {
  return ffi::Ffi::Bind()
      .Ctx<ffi::PlatformStream<cudaStream_t>>()
      .RemainingArgs()
      .RemainingRets()
      .Attr<int64_t>("batch_rank")
      .Attr<bool>("masked")
      .Attr<std::string_view>("symbols")
      .Attr<ffi::Span<const int64_t>>("parts")
      .Attr<ffi::Span<const int64_t>>("crop");
}

}  // namespace
}  // namespace npp

XLA_FFI_DEFINE_HANDLER_SYMBOL(NppHandler, Reporting<npp::call_npp<true>>::call, npp::binding(),
                              {ffi::Traits::kCmdBufferCompatible});
// For the quality scores, which may wait for the device and so cannot be captured.
XLA_FFI_DEFINE_HANDLER_SYMBOL(NppUncapturedHandler, Reporting<npp::call_npp<false>>::call,
                              npp::binding());

}  // namespace nppstats
