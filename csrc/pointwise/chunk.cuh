// The part of a batch that one warp or block reduces, and where its totals go.
#pragma once

#include "pointwise/reduction.h"

namespace nppstats::pointwise {

class Chunk {
 public:
  __device__ Chunk(const Reduction& job, uint32_t item) : job_(job) {
    // Chunks that read the same bytes run side by side, so that all but one find them cached.
    const bool images_first = shares_x() || shares_ref() || shares_mask();
    const uint32_t rest = job.planes > 1 ? item / job.planes : item;
    const uint32_t period = images_first ? job.batch.size : job.chunks;
    const uint32_t outer = rest / period, inner = rest - outer * period;
    plane_ = item - rest * job.planes;
    image_ = images_first ? inner : outer;
    index_ = images_first ? outer : inner;

    const Batch::Position at = job.batch.locate(image_);
    start = int64_t{index_} * job.chunk_bytes;
    length = min(job.plane_bytes - start, int64_t{job.chunk_bytes});
    const int64_t offset = (job.first_plane + plane_ * job.plane_step) * job.plane_bytes + start;
    x = job.x + at.image[0] * job.image_bytes + offset;
    ref = job.ref + at.image[1] * job.image_bytes + offset;
    whole_mask = job.mask ? job.mask + at.image[2] * job.pixels : nullptr;
  }

  // Whether consecutive images have the same one.
  __device__ bool shares_x() const { return job_.x && shares(0); }
  __device__ bool shares_ref() const { return shares(1); }
  __device__ bool shares_mask() const { return job_.mask && shares(2); }

  __device__ void store(Statistic statistic, int channel, double total) const {
    const int before = __popc(job_.statistics & ((1u << statistic) - 1));
    const int64_t group = (int64_t{image_} * __popc(job_.statistics) + before) * job_.planes;
    const int64_t slot =
        ((group + plane_) * job_.separate_channels + channel) * job_.chunks + index_;
    if (job_.double_results) {
      static_cast<double*>(job_.results)[slot] = total;
    } else {
      static_cast<float*>(job_.results)[slot] = total;
    }
  }

  const uint8_t *x, *ref, *whole_mask;
  int64_t start;  // In the plane. Both count bytes.
  int length;

 private:
  __device__ bool shares(int operand) const {
    return job_.batch.rank > 0 && job_.batch.stride[0][operand] == 0;
  }

  const Reduction& job_;
  uint32_t image_, plane_, index_;
};

}  // namespace nppstats::pointwise
