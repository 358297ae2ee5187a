#include "pointwise/launch.cuh"

namespace nppstats::pointwise {

template void launch<uint8_t>(const Reduction&, cudaStream_t);
template void launch<int8_t>(const Reduction&, cudaStream_t);
template void launch<uint16_t>(const Reduction&, cudaStream_t);
template void launch<int16_t>(const Reduction&, cudaStream_t);

}  // namespace nppstats::pointwise
