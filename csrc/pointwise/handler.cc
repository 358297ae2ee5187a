// Checks a call of the fused reduction and launches it. The result has the shape (statistics,
// planes, separate channels, chunks).
#include <bitset>

#include "element_types.h"
#include "ffi_support.h"
#include "handlers.h"
#include "pointwise/reduction.h"

namespace nppstats {
namespace {

using pointwise::Reduction;

void select_channels(Reduction& job, ffi::Span<const int64_t> channels) {
  require(job.channels <= pointwise::kMaxSelectableChannels, "too many channels to select from");
  job.selects_channels = true;
  for (int64_t channel : channels) {
    require(0 <= channel && channel < job.channels, "channel ", channel, " is out of range");
    // The pattern runs on for a word, so that a lane finds its bits in one window.
    for (int64_t bit = channel; bit < job.channels + 64; bit += job.channels) {
      job.selected[bit / 64] |= uint64_t{1} << bit % 64;
    }
  }
}

void check_chunks(const Reduction& job, int element_bytes) {
  const bool columns = job.separate_channels > pointwise::kFewChannels;
  const int64_t row_bytes = int64_t{job.row_pixels} * job.channels * element_bytes;
  const int64_t lanes = row_bytes / 4;
  require(!columns || (row_bytes % 4 == 0 && pointwise::kMinLanes <= lanes &&
                       lanes <= pointwise::kMaxLanes),
          "a row must be a word for each lane of a block");
  const int tile_bytes = columns ? pointwise::kLaneWords * row_bytes : pointwise::kTileBytes;
  require(job.chunk_bytes > 0 && job.chunk_bytes % tile_bytes == 0 &&
              job.chunk_bytes / (columns ? row_bytes : 1) <= pointwise::kMaxTerms &&
              job.chunks == (job.plane_bytes - 1) / job.chunk_bytes + 1,
          "the chunks do not cover the plane");
}

void reduce(cudaStream_t stream, ffi::RemainingArgs operands, ffi::Result<ffi::AnyBuffer> buffer,
            int64_t batch_rank, bool masked, int64_t statistics, int64_t chunk_bytes,
            int64_t row_pixels, int64_t first_plane, int64_t plane_step,
            ffi::Span<const int64_t> pooled_channels) {
  const MaskedImages images(operands, batch_rank, masked);
  const Batched result(*buffer, batch_rank, 4);

  Reduction job{};
  job.x = images.x ? images.x->bytes() : nullptr;
  job.ref = images.ref.bytes();
  job.mask = masked ? images.mask->bytes() : nullptr;
  job.ends[0] = images.x ? images.x->end() : nullptr;
  job.ends[1] = images.ref.end();
  job.ends[2] = masked ? images.mask->end() : nullptr;
  job.batch = images.batch_of(result);
  job.image_bytes = images.ref.bytes_from(0);
  job.plane_bytes = images.ref.bytes_from(1);
  job.pixels = images.ref.extent(1) * images.ref.extent(2);
  job.channels = narrow(images.ref.extent(3), "a channel count");
  job.separate_channels = narrow(result.extent(2), "a channel count");
  job.row_pixels = narrow(row_pixels, "a row");
  job.first_plane = first_plane;
  job.plane_step = plane_step;
  job.planes = narrow(result.extent(1), "a plane count");
  job.chunk_bytes = narrow(chunk_bytes, "a chunk");
  job.chunks = narrow(result.extent(3), "a chunk count");
  job.results = result.bytes();
  job.double_results = result.type() == ffi::F64;
  job.statistics = statistics;
  if (pooled_channels.size() > 0) select_channels(job, pooled_channels);

  require(job.image_bytes > 0, "the image is empty");
  require(first_plane >= 0 && plane_step > 0 &&
              first_plane + (job.planes - 1) * plane_step < images.ref.extent(0),
          "a plane is out of range");
  check_chunks(job, ffi::ByteWidth(images.ref.type()));
  require(job.double_results || result.type() == ffi::F32, "the result must be a float");
  require(statistics >> pointwise::kCount == masked &&
              std::bitset<64>(statistics).count() == static_cast<size_t>(result.extent(0)) &&
              (job.separate_channels == job.channels ||
               (job.separate_channels == 1 && job.channels > pointwise::kFewChannels)),
          "the result has the wrong shape");
  narrow(result.extent(1) * result.extent(3) * job.batch.size, "a chunk count");
  if (job.batch.size == 0) return;
  with_element_type(images.ref.type(), [&](auto tag) {
    pointwise::launch<typename decltype(tag)::Type>(job, stream);
  });
}

}  // namespace

XLA_FFI_DEFINE_HANDLER_SYMBOL(PointwiseHandler, Reporting<reduce>::call,
                              ffi::Ffi::Bind()
                                  .Ctx<ffi::PlatformStream<cudaStream_t>>()
                                  .RemainingArgs()
                                  .Ret<ffi::AnyBuffer>()
                                  .Attr<int64_t>("batch_rank")
                                  .Attr<bool>("masked")
                                  .Attr<int64_t>("statistics")
                                  .Attr<int64_t>("chunk_bytes")
                                  .Attr<int64_t>("row_pixels")
                                  .Attr<int64_t>("first_plane")
                                  .Attr<int64_t>("plane_step")
                                  .Attr<ffi::Span<const int64_t>>("pooled_channels"),
                              {ffi::Traits::kCmdBufferCompatible});

}  // namespace nppstats
