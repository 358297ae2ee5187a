// Where NPP's region of interest lies in each image of a batch.
#pragma once

#include <nppdefs.h>

#include "batch.h"

namespace nppstats::npp {

struct Regions {
  struct Pointers {
    const uint8_t* x;
    const uint8_t* ref;  // The image that a function of one image reads.
    const uint8_t* mask;
  };

  NPPSTATS_HOST_DEVICE Pointers at(uint32_t index, int64_t plane) const {
    const Batch::Position position = batch.locate(index);
    const int64_t skipped = plane * plane_bytes;
    return {first.x ? first.x + position.image[0] * image_bytes + skipped : nullptr,
            first.ref + position.image[1] * image_bytes + skipped,
            first.mask ? first.mask + position.image[2] * mask_bytes : nullptr};
  }

  Batch batch;
  Pointers first;
  int64_t image_bytes, plane_bytes, mask_bytes;
  int step, mask_step;
  NppiSize size;
};

}  // namespace nppstats::npp
