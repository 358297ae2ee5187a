#include "npp/functions.h"

#include <nppcore.h>

#include <algorithm>
#include <stdexcept>
#include <tuple>

#include "cuda_check.h"

namespace nppstats::npp {
namespace {

template <bool condition, class... Values>
auto only_if(Values... values) {
  if constexpr (condition) {
    return std::tuple(values...);
  } else {
    return std::tuple();
  }
}

// Every parameter list is a selection from this one. A wrong row below does not compile.
template <auto function, class T, class Result, int images, Masking masking>
NppStatus invoke(const Arguments& a) {
  return std::apply(
      function,
      std::tuple_cat(only_if<images == 2>(reinterpret_cast<const T*>(a.at.x), a.step),
                     std::tuple(reinterpret_cast<const T*>(a.at.ref), a.step),
                     only_if<masking != Masking::kNone>(a.at.mask, a.mask_step), std::tuple(a.size),
                     only_if<masking == Masking::kMaskAndChannel>(a.channel_of_interest),
                     std::tuple(static_cast<Result*>(a.result), a.scratch, a.context)));
}

// A family is four arguments: its name, the scratch query's spelling of it, the number of images
// and the result type.
// clang-format off
#define ROW(type, layout, masking, channels, results, name, stem, images, Result)             \
  {"nppi" #name "_" #type "_" #layout "_Ctx", images, Masking::masking, channels,             \
   sizeof(Npp##type), results * sizeof(Result),                                               \
   invoke<nppi##name##_##type##_##layout##_Ctx, Npp##type, Result, images, Masking::masking>, \
   nullptr, nppi##stem##GetBufferHostSize_##type##_##layout##_Ctx}
#define BATCH_ROW(name, channels)                                                             \
  {"nppi" #name "Batch_8u_C" #channels "R_Ctx", 2, Masking::kNone, channels, sizeof(Npp8u),   \
   channels * sizeof(Npp32f), nullptr, nppi##name##Batch_8u_C##channels##R_Ctx,               \
   nppi##name##BatchGetBufferHostSize_8u_C##channels##R_Ctx}

#define GREY(t, ...) ROW(t, C1R, kNone, 1, 1, __VA_ARGS__)
#define GREY_OR_RGB(t, ...) GREY(t, __VA_ARGS__), ROW(t, C3R, kNone, 3, 3, __VA_ARGS__)
#define PLAIN(t, ...) GREY_OR_RGB(t, __VA_ARGS__), ROW(t, C4R, kNone, 4, 4, __VA_ARGS__)
#define NO_ALPHA(t, ...) ROW(t, AC4R, kNone, 4, 3, __VA_ARGS__)
#define MASKED(t, ...) \
  ROW(t, C1MR, kMask, 1, 1, __VA_ARGS__), ROW(t, C3CMR, kMaskAndChannel, 3, 1, __VA_ARGS__)
#define EVERY_LAYOUT(...) PLAIN(__VA_ARGS__), NO_ALPHA(__VA_ARGS__), MASKED(__VA_ARGS__)
#define NORM_BUT_16S_AC4R(...)                                                           \
  EVERY_LAYOUT(8u, __VA_ARGS__, Npp64f), EVERY_LAYOUT(16u, __VA_ARGS__, Npp64f),         \
  EVERY_LAYOUT(32f, __VA_ARGS__, Npp64f), MASKED(8s, __VA_ARGS__, Npp64f),               \
  PLAIN(16s, __VA_ARGS__, Npp64f)
#define NORM(...) NORM_BUT_16S_AC4R(__VA_ARGS__), NO_ALPHA(16s, __VA_ARGS__, Npp64f)
#define POOLED(t, f)                                                                     \
  GREY(t, f, f, 2, Npp64f), ROW(t, C2R, kNone, 2, 1, f, f, 2, Npp64f),                   \
  ROW(t, C3R, kNone, 3, 1, f, f, 2, Npp64f), ROW(t, C4R, kNone, 4, 1, f, f, 2, Npp64f)
#define ERROR(f)                                                                         \
  POOLED(8u, f), POOLED(8s, f), POOLED(16u, f), POOLED(16s, f), POOLED(16sc, f),         \
  POOLED(32u, f), POOLED(32s, f), POOLED(32sc, f), POOLED(32f, f), POOLED(32fc, f), POOLED(64f, f)
#define BATCH(name) BATCH_ROW(name, 1), BATCH_ROW(name, 3)
#define QUALITY_INDEX(t) GREY(t, QualityIndex, QualityIndex, 2, Npp32f)

// The quality index has its result's type in its name too.
using Npp8u32f = Npp8u;
using Npp16u32f = Npp16u;

constexpr Function kFunctions[] = {
    NORM(Norm_L1, NormL1, 1), NORM(NormDiff_L1, NormDiffL1, 2), NORM(NormRel_L1, NormRelL1, 2),
    NORM(Norm_L2, NormL2, 1), NORM(NormDiff_L2, NormDiffL2, 2), NORM(NormRel_L2, NormRelL2, 2),
    NORM(NormDiff_Inf, NormDiffInf, 2),
    // The two functions left out here misread negative values.
    NORM_BUT_16S_AC4R(Norm_Inf, NormInf, 1), NORM_BUT_16S_AC4R(NormRel_Inf, NormRelInf, 2),
    GREY(32s, Norm_Inf, NormInf, 1, Npp64f),
    ERROR(MaximumError), ERROR(MaximumRelativeError),
    ERROR(AverageError), ERROR(AverageRelativeError),
    GREY_OR_RGB(8u, MSE, MSE, 2, Npp32f), GREY_OR_RGB(8u, PSNR, PSNR, 2, Npp32f),
    GREY_OR_RGB(8u, SSIM, SSIM, 2, Npp32f), GREY_OR_RGB(8u, WMSSSIM, WMSSSIM, 2, Npp32f),
    GREY(8u, MSSSIM, MSSSIM, 2, Npp32f),
    BATCH(MSE), BATCH(PSNR), BATCH(SSIM), BATCH(WMSSSIM),
    // The forms for several channels are wrong.
    QUALITY_INDEX(8u32f), QUALITY_INDEX(16u32f), QUALITY_INDEX(32f),
};
// clang-format on

void check(NppStatus status, const char* what, std::string_view symbol) {
  if (status == NPP_SUCCESS) return;
  // A number, since NPP has renumbered its status names within one soname.
  throw std::runtime_error(what + std::string(symbol) + " failed with status " +
                           std::to_string(status) + " in NPP " + version());
}

}  // namespace

void Function::call(const Arguments& arguments) const {
  const NppStatus status = invoke(arguments);
  if (status != NPP_QUALITY_INDEX_ERROR) return check(status, "", symbol);
  // A constant image has no quality index. That is no reason to fail the rest of the batch.
  constexpr int kNanBytes = 0xFF;
  NPPSTATS_CUDA(cudaMemsetAsync, arguments.result, kNanBytes, result_bytes,
                arguments.context.hStream);
}

void Function::call(const Descriptors& lists, NppiSize size, void* results,
                    const NppStreamContext& context) const {
  check(invoke_batch(lists.x, lists.ref, lists.count, size, static_cast<Npp32f*>(results),
                     lists.buffers, context),
        "", symbol);
}

size_t Function::scratch_bytes(NppiSize size, const NppStreamContext& context) const {
  size_t bytes = 0;
  check(query_scratch(size, &bytes, context), "the scratch query of ", symbol);
  return bytes + (takes_batch() ? kDescriptorBytes : 0);
}

const Function& find(std::string_view symbol) {
  const auto* found = std::find_if(std::begin(kFunctions), std::end(kFunctions),
                                   [&](const Function& f) { return f.symbol == symbol; });
  if (found == std::end(kFunctions)) {
    throw std::invalid_argument(std::string(symbol) + " is not a bound NPP function");
  }
  return *found;
}

std::vector<std::string_view> symbols() {
  std::vector<std::string_view> names;
  for (const Function& function : kFunctions) names.push_back(function.symbol);
  return names;
}

std::string version() {
  const NppLibraryVersion* running = nppGetLibVersion();
  return std::to_string(running->major) + "." + std::to_string(running->minor) + "." +
         std::to_string(running->build);
}

}  // namespace nppstats::npp
