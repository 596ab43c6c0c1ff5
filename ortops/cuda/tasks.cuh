// How the RoI kernels share out their work. A block belongs to one RoI, whose geometry it works out
// once. A thread takes one bin of several channels, so that it finds each tap once for all of them.
// Neighbouring threads take neighbouring bins, which coalesces the output and keeps reads close.
#pragma once

#include "cuda/launch.cuh"

namespace ortops::cuda {

constexpr int kChannels = 8;

struct Task {
  int64_t roi;
  int64_t first_channel;
  int channels;  // 0 in a thread that has no work.
  int32_t bin;
  int64_t output;  // The index of the first channel's element.
};

// Over an output of [rois, channels, bins].
struct Tasks {
  int64_t rois;
  int64_t channels;
  int64_t bins;

  ORTOPS_INLINE int64_t per_roi() const { return ceil_div(channels, kChannels) * bins; }
  ORTOPS_INLINE int threads() const {
    return int(lesser<int64_t>(round_up(per_roi(), kWarp), kBlock));
  }
  ORTOPS_INLINE int64_t blocks_per_roi() const { return ceil_div(per_roi(), kBlock); }

  __device__ __forceinline__ Task own() const {
    const auto blocks = uint32_t(blocks_per_roi());
    const int64_t roi = blockIdx.x / blocks;
    const int64_t index = int64_t{blockIdx.x % blocks} * kBlock + threadIdx.x;
    const int64_t first = index / bins * kChannels;
    const auto bin = int32_t(index % bins);
    return {roi, first, int(clamped<int64_t>(channels - first, 0, kChannels)), bin,
            (roi * channels + first) * bins + bin};
  }
};

// `Arguments` has `tasks`.
template <class Arguments>
void launch_tasks(void (*kernel)(Arguments), const Arguments& arguments, const Context& context) {
  const Tasks& tasks = arguments.tasks;
  launch(kernel, tasks.rois * tasks.blocks_per_roi(), tasks.threads(), arguments, context);
}

// Unrolled, so that arrays indexed by channel stay in registers.
template <class Body>
__device__ __forceinline__ void for_each_channel(const Task& task, const Body& body) {
#pragma unroll
  for (int k = 0; k < kChannels; ++k) {
    if (k < task.channels) body(k);
  }
}

// Stores value(k) for each of the thread's channels.
template <class S, class Value>
__device__ __forceinline__ void write(S* tensor, const Tasks& tasks, const Task& task,
                                      const Value& value) {
  for_each_channel(
      task, [&](int k) { tensor[task.output + k * tasks.bins] = narrow<S>(Compute<S>(value(k))); });
}

// The block's first thread computes a value for all of them. It stays in shared memory, which
// spares their registers.
template <class Value, class Make>
__device__ __forceinline__ const Value& block_shared(const Make& make) {
  alignas(Value) __shared__ unsigned char storage[sizeof(Value)];
  auto* shared = reinterpret_cast<Value*>(storage);
  if (threadIdx.x == 0) *shared = make();
  __syncthreads();
  return *shared;
}

}  // namespace ortops::cuda
