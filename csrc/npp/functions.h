// The NPP functions that Python may ask for, behind one call signature.
#pragma once

#include <nppi_statistics_functions.h>

#include <string>
#include <string_view>
#include <vector>

#include "npp/descriptors.h"

namespace nppstats::npp {

struct Arguments {
  Regions::Pointers at;
  int step, mask_step;
  NppiSize size;
  int channel_of_interest;  // Counts from 1.
  void* result;
  Npp8u* scratch;
  NppStreamContext context;
};

enum class Masking { kNone, kMask, kMaskAndChannel };

// What a batch function's scratch has for each pair beyond NPP's own buffer, which stays aligned.
constexpr int kDescriptorBytes = 256;

struct Function {
  std::string_view symbol;
  int images;
  Masking masking;
  int channels;
  int element_bytes;
  int result_bytes;
  // One of these two is null.
  NppStatus (*invoke)(const Arguments&);
  decltype(&nppiMSEBatch_8u_C1R_Ctx) invoke_batch;
  NppStatus (*query_scratch)(NppiSize, size_t*, NppStreamContext);

  bool takes_batch() const { return invoke_batch; }
  bool takes_channel() const { return masking == Masking::kMaskAndChannel; }

  // These throw when NPP reports a failure.
  void call(const Arguments& arguments) const;
  void call(const Descriptors& lists, NppiSize size, void* results,
            const NppStreamContext& context) const;
  // For one image, or one pair of a batch.
  size_t scratch_bytes(NppiSize size, const NppStreamContext& context) const;
};

const Function& find(std::string_view symbol);
std::vector<std::string_view> symbols();
std::string version();

}  // namespace nppstats::npp
