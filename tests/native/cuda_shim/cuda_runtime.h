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
enum cudaError_t { cudaSuccess, cudaErrorInvalidConfiguration };

struct cudaLaunchConfig_t {
  dim3 gridDim;
  dim3 blockDim;
  cudaStream_t stream;
};

namespace cuda_shim {

// Work on any other stream than this one fails.
extern cudaStream_t expected_stream;
extern int launches;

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
void __syncthreads();

template <class Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Arguments),
                               const Arguments& arguments) {
  static_assert(sizeof(Arguments) <= 4096, "CUDA's limit on a kernel's parameters");
  return cuda_shim::run_grid(*config, [&] { kernel(arguments); });
}

template <class T>
T __shfl_sync(unsigned /*all_lanes*/, T value, int lane) {
  return cuda_shim::shuffle(value, unsigned(lane));
}

template <class T>
T __shfl_up_sync(unsigned /*all_lanes*/, T value, unsigned distance) {
  const unsigned lane = threadIdx.x % 32;
  return cuda_shim::shuffle(value, lane >= distance ? lane - distance : lane);
}

template <class T>
void atomicAdd(T* address, T value) {
  *address += value;
}
