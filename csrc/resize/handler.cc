// Checks a call of a resize kernel and launches it. The operands are the images, the tables of the
// rows and of the columns, and for a filter the tiles' spans.
#include "element_types.h"
#include "ffi_support.h"
#include "handlers.h"
#include "resize/resize.h"

namespace nppstats {
namespace resize {
namespace {

Planes planes_of(const Batched& source, const Batched& target, bool planar, bool fills,
                 double fill) {
  const int64_t batch = broadcast_batch(target, {}).size, channels = source.extent(planar ? 0 : 2);
  require(source.type() == target.type() && target.extent(planar ? 0 : 2) == channels &&
              broadcast_batch(source, {}).size == batch,
          "the result differs from the images in more than its size");
  Planes planes{};
  planes.source = source.bytes();
  planes.target = target.bytes();
  planes.count = planar ? batch * channels : batch;
  planes.channels = planar ? 1 : narrow(channels, "a channel count");
  planes.element_bytes = ffi::ByteWidth(source.type());
  planes.source_height = narrow(source.extent(planar), "a height");
  planes.target_height = narrow(target.extent(planar), "a height");
  planes.source_row = narrow(source.bytes_from(1 + planar), "a row") / planes.element_bytes;
  planes.target_row = narrow(target.bytes_from(1 + planar), "a row") / planes.element_bytes;
  planes.fills = fills;
  planes.fill = fill;
  return planes;
}

template <class Entry>
const Entry* entries_of(const Batched& table, int64_t lists, int64_t entries) {
  require(table.extent(0) == lists && table.extent(1) == entries &&
              table.bytes_from(2) == sizeof(Entry),
          "expected a table of ", lists, " by ", entries, " entries of ", sizeof(Entry), " bytes");
  return reinterpret_cast<const Entry*>(table.bytes());
}

void run(cudaStream_t stream, ffi::RemainingArgs operands, ffi::Result<ffi::AnyBuffer> result,
         int64_t batch_rank, bool planar, std::string_view kernel, int64_t tile_width, int64_t span,
         int64_t column_taps, bool fills, double fill) {
  const auto operand = [&](size_t index) { return operand_at(operands, index, batch_rank, 3); };
  const Planes planes = planes_of(operand(0), {*result, batch_rank, 3}, planar, fills, fill);
  const Batched rows = operand(1), columns = operand(2);
  const int width = planes.target_row / planes.channels;
  const auto start = [&](const auto& job) {
    if (planes.count == 0) return;
    with_element_type(result->element_type(),
                      [&](auto tag) { launch<typename decltype(tag)::Type>(job, stream); });
  };

  if (kernel == "nearest" || kernel == "bilinear" || kernel == "weighed") {
    const Joining joining = kernel == "nearest"    ? Joining::kPicks
                            : kernel == "bilinear" ? Joining::kBlends
                                                   : Joining::kWeighs;
    return start(Pairs{planes, entries_of<Pair>(rows, planes.target_height, 1),
                       entries_of<Pair>(columns, width, 1), joining});
  }
  require(kernel == "plain" || kernel == "pivoted", kernel, " is no way to resize");
  require(tile_width > 0 && span % kSpanUnit == 0 && rows.extent(1) > 1 && rows.extent(1) % 2 &&
              column_taps > 0,
          "expected tiles and taps");
  Filter job{};
  static_cast<Planes&>(job) = planes;
  job.row_taps = narrow(rows.extent(1) - 1, "a count of taps");
  job.target_width = width;
  job.column_taps = narrow(column_taps, "a count of taps");
  job.tile_width = narrow(tile_width, "a tile's width");
  job.span = narrow(span, "a span");
  job.bands = cuda::ceil_div(job.target_height, kGroups * kGroupRows);
  job.tiles = cuda::ceil_div(job.target_row, job.tile_width);
  job.rows =
      entries_of<GroupTap>(rows, cuda::ceil_div(job.target_height, kGroupRows), 1 + job.row_taps);
  job.columns = entries_of<ColumnHeading>(columns, 1 + cuda::ceil_div(column_taps, 4), width);
  job.spans = entries_of<Span>(operand(3), job.tiles, 1);
  job.has_pivots = kernel == "pivoted";
  require(!job.has_pivots || job.row_taps >= kGroupRows, "expected a tap for each pivot");
  job.by_channels = Divisor(job.channels);
  job.by_bands = Divisor(job.bands);
  job.by_tiles = Divisor(job.tiles);
  start(job);
}

}  // namespace
}  // namespace resize

XLA_FFI_DEFINE_HANDLER_SYMBOL(ResizeHandler, Reporting<resize::run>::call,
                              ffi::Ffi::Bind()
                                  .Ctx<ffi::PlatformStream<cudaStream_t>>()
                                  .RemainingArgs()
                                  .Ret<ffi::AnyBuffer>()
                                  .Attr<int64_t>("batch_rank")
                                  .Attr<bool>("planar")
                                  .Attr<std::string_view>("kernel")
                                  .Attr<int64_t>("tile_width")
                                  .Attr<int64_t>("span")
                                  .Attr<int64_t>("column_taps")
                                  .Attr<bool>("fills")
                                  .Attr<double>("fill"),
                              {ffi::Traits::kCmdBufferCompatible});

}  // namespace nppstats
