#pragma once

#include <cuda_runtime.h>

#include <cstdint>
#include <stdexcept>

#include "core/context.h"
#include "core/error.h"

namespace ortops::cuda {

constexpr int kWarp = 32;
constexpr int kBlock = 256;

// For __launch_bounds__: 64 registers, or in float64 any number. With no such bound, the compiler
// spills some to gain occupancy.
template <class S>
constexpr int kLeastBlocks = std::is_same_v<S, double> ? 1 : 4;

inline void check(cudaError_t status) {
  if (status != cudaSuccess)
    throw std::runtime_error(concatenate("CUDA: ", cudaGetErrorString(status)));
}

template <class Arguments>
void launch(void (*kernel)(Arguments), int64_t blocks, int threads, const Arguments& arguments,
            const Context& context) {
  if (blocks == 0) return;
  if (blocks > INT32_MAX) fail("the job needs ", blocks, " CUDA blocks, but the limit is 2^31 - 1");
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(unsigned(blocks));
  config.blockDim = dim3(unsigned(threads));
  config.stream = static_cast<cudaStream_t>(context.stream());
  check(cudaLaunchKernelEx(&config, kernel, arguments));
}

inline void fill_with_zeros(const Tensor& tensor, const Context& context) {
  if (tensor.size() == 0) return;
  check(
      cudaMemsetAsync(tensor.data, 0, tensor.bytes(), static_cast<cudaStream_t>(context.stream())));
}

__device__ __forceinline__ int64_t global_thread() {
  return int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
}

}  // namespace ortops::cuda
