// Checks a call of the kernel of depth_errors, and launches it.
#include <cuda/cmath>

#include "depth_errors/sums.h"
#include "ffi_support.h"
#include "handlers.h"

namespace nppstats {
namespace depth_errors {
namespace {

void run(cudaStream_t stream, ffi::RemainingArgs operands, ffi::Result<ffi::AnyBuffer> result,
         int64_t batch_rank, bool masked) {
  const MaskedImages images(operands, batch_rank, masked);
  const Batched sums(*result, batch_rank, 2);
  Job job{};
  job.batch = images.batch_of(sums);
  job.values = images.ref.extent(1) * images.ref.extent(2);
  job.chunks = narrow(cuda::ceil_div(job.values, kChunkValues), "a count of chunks");
  require(images.x && images.ref.type() == ffi::F32 &&
              images.ref.bytes_from(0) == job.values * int64_t{sizeof(float)},
          "expected two float32 images of one channel");
  require(sums.type() == ffi::F64 && sums.extent(0) == job.chunks && sums.extent(1) == kSums,
          "expected ", +kSums, " float64 sums for each of ", job.chunks, " chunks");
  job.x = reinterpret_cast<const float*>(images.x->bytes());
  job.ref = reinterpret_cast<const float*>(images.ref.bytes());
  job.mask = masked ? images.mask->bytes() : nullptr;
  job.sums = reinterpret_cast<double*>(sums.bytes());
  const int blocks = narrow(int64_t{job.batch.size} * job.chunks, "a count of chunks");
  if (blocks > 0) launch(job, blocks, stream);
}

}  // namespace
}  // namespace depth_errors

XLA_FFI_DEFINE_HANDLER_SYMBOL(DepthErrorsHandler, Reporting<depth_errors::run>::call,
                              ffi::Ffi::Bind()
                                  .Ctx<ffi::PlatformStream<cudaStream_t>>()
                                  .RemainingArgs()
                                  .Ret<ffi::AnyBuffer>()
                                  .Attr<int64_t>("batch_rank")
                                  .Attr<bool>("masked"),
                              {ffi::Traits::kCmdBufferCompatible});

}  // namespace nppstats
