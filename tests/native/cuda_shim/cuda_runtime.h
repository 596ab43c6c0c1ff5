// Runs CUDA kernels on the host, so that the real source can be tested under AddressSanitizer.
//
// Blocks run one after another. A block's threads are fibers, each of which runs until it reaches a
// barrier or a shuffle. They take turns in rising order in one block and falling order in the next,
// so that code which relies on an order that no barrier gives goes wrong.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <utility>

#define CUDART_VERSION 13000
#define __CUDA_ARCH_LIST__ 900
#define __global__
#define __device__
#define __forceinline__ inline
#define __grid_constant__
#define __launch_bounds__(...)
#define __shared__ static

struct dim3 {
  unsigned x = 0;
  dim3() = default;
  explicit dim3(unsigned size) : x(size) {}
};

extern dim3 threadIdx, blockIdx, blockDim;

using cudaStream_t = struct CUstream_st*;
enum cudaError_t {
  cudaSuccess = 0,
  cudaErrorInvalidConfiguration = 9,
  cudaErrorInsufficientDriver = 35,
  cudaErrorNoKernelImageForDevice = 209,
  cudaErrorUnsupportedPtxVersion = 222,
  cudaErrorUnknown = 999,
};

struct cudaFuncAttributes {};

struct cudaLaunchConfig_t {
  dim3 gridDim;
  dim3 blockDim;
  cudaStream_t stream;
};

namespace cuda_shim {

cudaError_t run_grid(const cudaLaunchConfig_t& config, const std::function<void()>& thread);

// Waits for the whole warp, and returns what `lane` offered.
uint64_t exchange(uint64_t offered, unsigned lane);

template <class T>
T shuffle(T value, unsigned lane) {
  uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  bits = exchange(bits, lane);
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

}  // namespace cuda_shim

const char* cudaGetErrorString(cudaError_t error);
cudaError_t cudaMemsetAsync(void* memory, int value, size_t bytes, cudaStream_t stream);
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, void (*kernel)());
void __syncthreads();

template <class Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Arguments),
                               const Arguments& arguments) {
  static_assert(sizeof(Arguments) <= 4096, "CUDA's limit on a kernel's parameters");
  return cuda_shim::run_grid(*config, [=] { kernel(arguments); });
}

template <class T>
T __shfl_sync(unsigned /*all_lanes*/, T value, int lane) {
  return cuda_shim::shuffle(value, unsigned(lane));
}

inline void __syncwarp() { cuda_shim::exchange(0, 0); }

// Only one thread runs at a time.
template <class T>
T atomicExch(T* address, T value) {
  return std::exchange(*address, value);
}

template <class T>
T atomicAdd(T* address, T value) {
  return atomicExch(address, *address + value);
}

template <class T>
T atomicCAS(T* address, T expected, T value) {
  return atomicExch(address, *address == expected ? value : *address);
}
