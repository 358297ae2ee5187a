// Stand-ins on the CPU for the two GPU handlers, so that their partitioning can be tested on
// several devices. They serve the sum of squared differences of one float32 plane.
#include <cmath>

#include "ffi_support.h"

namespace nppstats {
namespace {

template <bool kAsNpp>
void squared_distance(ffi::RemainingArgs operands, ffi::RemainingRets results,
                      ffi::Dictionary attributes) {
  const int64_t batch_rank = *attributes.get<int64_t>("batch_rank");
  const MaskedImages images(operands, batch_rank, *attributes.get<bool>("masked"));
  const Batched result = result_at(results, 0, batch_rank, kAsNpp ? 2 : 4);
  if (kAsNpp && batch_rank > 0) {
    require(result_at(results, 1, batch_rank, 2).batch_extent(0) == 1, "a device has no scratch");
  }
  const Batch batch = images.batch_of(result);
  const int64_t size = images.ref.bytes_from(0) / sizeof(float);
  for (int64_t index = 0; index < batch.size; ++index) {
    const Batch::Position at = batch.locate(index);
    const float* x = reinterpret_cast<float*>(images.x->bytes()) + at.image[0] * size;
    const float* ref = reinterpret_cast<float*>(images.ref.bytes()) + at.image[1] * size;
    double squares = 0, count = 0;
    for (int64_t k = 0; k < size; ++k) {
      if (images.mask && !images.mask->bytes()[at.image[2] * size + k]) continue;
      squares += std::pow(x[k] - ref[k], 2);
      ++count;
    }
    double* totals = reinterpret_cast<double*>(result.bytes() + index * result.bytes_from(0));
    totals[0] = kAsNpp ? std::sqrt(squares) : squares;
    if (!kAsNpp && images.mask) totals[1] = count;
  }
}

}  // namespace

XLA_FFI_DEFINE_HANDLER_SYMBOL(nppstats_npp, Reporting<squared_distance<true>>::call,
                              ffi::Ffi::Bind().RemainingArgs().RemainingRets().Attrs());
XLA_FFI_DEFINE_HANDLER_SYMBOL(nppstats_pointwise, Reporting<squared_distance<false>>::call,
                              ffi::Ffi::Bind().RemainingArgs().RemainingRets().Attrs());

}  // namespace nppstats
