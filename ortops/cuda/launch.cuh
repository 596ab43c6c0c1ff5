#pragma once

#include <cuda_runtime.h>

#include <cstdint>

#include "core/context.h"
#include "core/error.h"
#include "cuda/device.h"

namespace ortops::cuda {

constexpr int kWarp = 32;
constexpr int kBlock = 256;

// For __launch_bounds__: the blocks that a multiprocessor is to hold. Four leave a thread 64
// registers, with which Blackwell would spill. Even 1 keeps the compiler from spilling to gain
// occupancy.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 1000
constexpr int kUsualBlocks = 3;
#else
constexpr int kUsualBlocks = 4;
#endif
template <class S>
constexpr int kLeastBlocks = std::is_same_v<S, double> ? 1 : kUsualBlocks;

inline void check(cudaError_t status) {
  if (status != cudaSuccess) report(status);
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

// Makes the compiler read shared memory again, where it would hold the values in registers.
__device__ __forceinline__ void forget_loads() { asm volatile("" ::: "memory"); }

// What another lane of the warp has, counting round it. All of them must call this.
template <class T>
__device__ __forceinline__ T from_lane(T value, int lane) {
  return __shfl_sync(~0U, value, lane & (kWarp - 1));
}

}  // namespace ortops::cuda
