#include "pointwise/launch.cuh"

namespace nppstats::pointwise {

template void launch<__half>(const Reduction&, cudaStream_t);
template void launch<__nv_bfloat16>(const Reduction&, cudaStream_t);
template void launch<float>(const Reduction&, cudaStream_t);

}  // namespace nppstats::pointwise
