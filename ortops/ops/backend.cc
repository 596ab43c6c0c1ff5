#include "ops/backend.h"

#include "core/error.h"

#ifdef ORTOPS_WITH_CUDA
#include "cuda/cuda.h"
#endif

namespace ortops {

bool has_cuda() {
#ifdef ORTOPS_WITH_CUDA
  return true;
#else
  return false;
#endif
}

const Backend& backend(const Context& context) {
  static constexpr Backend kCpu{
      cpu::scan,   cpu::scan_backward,   cpu::max_pool,    cpu::max_pool_backward,
      cpu::sample, cpu::sample_backward, cpu::sample_cells};
  if (context.device() == Device::kCpu) return kCpu;
#ifdef ORTOPS_WITH_CUDA
  static constexpr Backend kCuda{
      cuda::scan,   cuda::scan_backward,   cuda::max_pool,    cuda::max_pool_backward,
      cuda::sample, cuda::sample_backward, cuda::sample_cells};
  return kCuda;
#else
  fail(
      "the tensors are on a GPU, but this build of ortops has no CUDA kernels; put nvcc 12 or "
      "later on PATH, and reinstall with ORTOPS_CUDA=ON in the environment");
#endif
}

}  // namespace ortops
