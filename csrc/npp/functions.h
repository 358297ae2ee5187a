// The NPP functions that Python may ask for, behind one call signature.
#pragma once

#include <nppdefs.h>

#include <string>
#include <string_view>
#include <vector>

namespace nppstats::npp {

struct Arguments {
  const void* x;
  const void* ref;  // The image that a function of one image reads.
  int step;
  const Npp8u* mask;
  NppiSize size;
  int channel_of_interest;  // Counts from 1.
  void* result;
  Npp8u* scratch;
  NppStreamContext context;
};

enum class Masking { kNone, kMask, kMaskAndChannel };

struct Function {
  std::string_view symbol;
  int images;
  Masking masking;
  int channels;
  int element_bytes;
  int result_bytes;
  NppStatus (*invoke)(const Arguments&);
  NppStatus (*query_scratch)(NppiSize, size_t*, NppStreamContext);

  bool takes_channel() const { return masking == Masking::kMaskAndChannel; }

  // Both throw when NPP reports a failure.
  void call(const Arguments& arguments) const;
  size_t scratch_bytes(NppiSize size, const NppStreamContext& context) const;
};

const Function& find(std::string_view symbol);
std::vector<std::string_view> symbols();
std::string version();

}  // namespace nppstats::npp
