// One checked custom call, and the two ways to serve it.
#pragma once

#include "npp/functions.h"
#include "npp/graphs.h"

namespace nppstats::npp {

struct Request {
  std::vector<const Function*> functions;
  Regions regions;
  std::vector<int64_t> parts;
  std::vector<Output> outputs;  // A result for each function, and last the scratch.
  // The scratch has a row for each part of an image that may be worked on at once.
  int scratch_rows;
  int64_t scratch_row_bytes;

  int64_t items() const { return regions.batch.size * static_cast<int64_t>(parts.size()); }
};

// Unless `concurrent`, on the default stream.
void call_image_by_image(const Request& request, cudaStream_t stream, bool concurrent);

void call_batch_functions(const Request& request, cudaStream_t stream);

}  // namespace nppstats::npp
