#include "backend/backend.h"

#include "core/error.h"
#include "cpu/cpu_backend.h"
#include "cuda/cuda_backend.h"

namespace ortops {

void Backend::convolve(const ConvolutionJob& /*job*/, const Tensor& /*y*/,
                       Context& /*context*/) const {
  fail("on this device, it runs only inside ONNX Runtime");
}

Selection Backend::suppress(const SuppressionJob& /*job*/, Context& /*context*/) const {
  fail("this device has no suppression");
}

bool has_cuda() { return !cuda_build().toolkit.empty(); }

cuda::Build cuda_build() {
#ifdef ORTOPS_WITH_CUDA
  return cuda::build();
#else
  return {};
#endif
}

const Backend& backend(Device device) {
  static constexpr cpu::CpuBackend kCpu{};
  if (device == Device::kCpu) return kCpu;
#ifdef ORTOPS_WITH_CUDA
  static constexpr cuda::CudaBackend kCuda{};
  return kCuda;
#else
  fail(
      "the tensors are on a GPU, but this build of ortops has no CUDA kernels; put nvcc 12 or "
      "later on PATH, and reinstall with ORTOPS_CUDA=ON in the environment");
#endif
}

}  // namespace ortops
