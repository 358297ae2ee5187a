// Calls each of a list of NPP functions on chosen parts of every image in a batch.
//
// A part is a plane, or a channel of interest for the functions that take one. There is a result
// of shape (parts, values) for each function, and last the scratch, of shape (streams, bytes).
#include "ffi_support.h"
#include "handlers.h"
#include "npp/functions.h"
#include "npp/streams.h"

namespace nppstats {
namespace {

struct Call {
  const npp::Function* function;
  Batched result;
};

// NPP itself accepts a channel of interest that is out of range, and an empty image.
void validate(const Call& call, const MaskedImages& images, ffi::Span<const int64_t> parts) {
  const npp::Function& function = *call.function;
  const auto expect = [&](bool condition, const char* what) {
    require(condition, function.symbol, " was given ", what);
  };
  expect(images.ref.bytes_from(0) > 0, "an empty image");
  expect(function.images == 1 || images.x, "one image");
  expect((function.masking != npp::Masking::kNone) == images.mask.has_value(),
         "a mask too many or too few");
  expect(images.ref.bytes_from(3) == function.channels * function.element_bytes,
         "pixels of the wrong size");
  expect(call.result.extent(0) == static_cast<int64_t>(parts.size()) &&
             call.result.bytes_from(1) == function.result_bytes,
         "a result of the wrong size");
  const int64_t limit = function.takes_channel() ? function.channels : images.ref.extent(0);
  for (int64_t part : parts) expect(0 <= part && part < limit, "a channel out of range");
}

template <bool kConcurrent>
void call_npp(cudaStream_t stream, ffi::RemainingArgs operands, ffi::RemainingRets results,
              int64_t batch_rank, bool masked, std::string_view symbols,
              ffi::Span<const int64_t> parts) {
  const MaskedImages images(operands, batch_rank, masked);
  const Batched scratch = result_at(results, results.size() - 1, batch_rank, 2);
  const NppiSize size{narrow(images.ref.extent(2), "a width"),
                      narrow(images.ref.extent(1), "a height")};
  const int step = narrow(images.ref.bytes_from(2), "a row's byte count");

  std::vector<Call> calls;
  std::istringstream names{std::string(symbols)};
  for (std::string symbol; names >> symbol;) {
    calls.push_back({&npp::find(symbol), result_at(results, calls.size(), batch_rank, 2)});
    validate(calls.back(), images, parts);
  }
  require(calls.size() + 1 == results.size() && !calls.empty() && scratch.extent(0) > 0,
          "expected a result for each NPP function, and scratch");

  const Batch batch = images.batch_of(calls[0].result);
  const int64_t jobs = parts.size() * calls.size() * batch.size;
  const int streams = kConcurrent ? std::clamp<int64_t>(jobs, 1, scratch.extent(0)) : 1;
  const auto work = [&](const std::vector<NppStreamContext>& contexts) {
    for (const Call& call : calls) {
      const int64_t needed = call.function->scratch_bytes(size, contexts[0]);
      require(needed <= scratch.bytes_from(1), call.function->symbol, " needs ", needed,
              " bytes of scratch, got ", scratch.bytes_from(1));
    }
    int lane = 0;
    for (int64_t index = 0; index < batch.size; ++index) {
      const Batch::Position at = batch.locate(index);
      for (size_t slot = 0; slot < parts.size(); ++slot) {
        for (const auto& [function, result] : calls) {
          const int64_t plane = function->takes_channel() ? 0 : parts[slot];
          const auto address = [](const std::optional<Batched>& buffer, int64_t item, int64_t row) {
            return buffer ? buffer->bytes() + item * buffer->bytes_from(0) +
                                row * buffer->bytes_from(1)
                          : nullptr;
          };
          function->call(
              {address(images.x, at.image[0], plane), address(images.ref, at.image[1], plane), step,
               address(images.mask, at.image[2], 0), size, static_cast<int>(parts[slot]) + 1,
               address(result, index, slot), address(scratch, 0, lane), contexts[lane]});
          lane = (lane + 1) % streams;
        }
      }
    }
  };
  kConcurrent ? npp::run_on_side_streams(stream, streams, work)
              : npp::run_on_default_stream(stream, work);
}

auto binding() {
  return ffi::Ffi::Bind()
      .Ctx<ffi::PlatformStream<cudaStream_t>>()
      .RemainingArgs()
      .RemainingRets()
      .Attr<int64_t>("batch_rank")
      .Attr<bool>("masked")
      .Attr<std::string_view>("symbols")
      .Attr<ffi::Span<const int64_t>>("parts");
}

}  // namespace

XLA_FFI_DEFINE_HANDLER_SYMBOL(NppHandler, Reporting<call_npp<true>>::call, binding(),
                              {ffi::Traits::kCmdBufferCompatible});
// For the quality scores, which may wait for the device and so cannot be captured.
XLA_FFI_DEFINE_HANDLER_SYMBOL(NppUncapturedHandler, Reporting<call_npp<false>>::call, binding());

}  // namespace nppstats
