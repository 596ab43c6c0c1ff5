#include <cuda_runtime.h>
#include <sanitizer/common_interface_defs.h>
#include <ucontext.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <vector>

#if !__has_feature(address_sanitizer)
#define __sanitizer_start_switch_fiber(...)
#define __sanitizer_finish_switch_fiber(...)
#endif

dim3 threadIdx, blockIdx, blockDim;

// Present only beside the stand-in for libcudart, which then decides when work runs.
extern "C" {
extern int stand_in_error __attribute__((weak, visibility("default")));
void stand_in_enqueue(cudaStream_t stream, const std::function<void()>& work)
    __attribute__((weak, visibility("default")));
}

namespace cuda_shim {
namespace {

cudaError_t status() {
  return &stand_in_error != nullptr ? cudaError_t(stand_in_error) : cudaSuccess;
}

cudaError_t enqueue(cudaStream_t stream, const std::function<void()>& work) {
  stand_in_enqueue != nullptr ? stand_in_enqueue(stream, work) : work();
  return status();
}

constexpr unsigned kWarp = 32;
constexpr unsigned kMaxThreads = 1024;
constexpr size_t kStackBytes = 64 << 10;

// Opens, and starts its next round, when all its threads have arrived.
struct Barrier {
  unsigned arrived = 0;
  unsigned round = 0;
};

// A place to go on from. swapcontext makes two system calls, and so only starts the fibers.
struct Continuation {
  void* registers[5];
  const void* stack = nullptr;
  size_t stack_bytes = 0;
};

struct Fiber {
  std::vector<char> stack;
  Continuation continuation;
  bool finished = true;
  const Barrier* barrier = nullptr;  // The one that it waits for.
  unsigned round = 0;
};

struct Warp {
  Barrier barrier;
  uint64_t offers[2][kWarp];  // A lane can be one shuffle ahead of the others.
};

std::array<Fiber, kMaxThreads> fibers;
std::array<Warp, kMaxThreads / kWarp> warps;
Barrier block_barrier;
Continuation scheduler;
const std::function<void()>* thread_body = nullptr;

// Uninstrumented, or the sanitizer would take the jump for an exception and forget the stack.
__attribute__((noinline, no_sanitize("address"), disable_sanitizer_instrumentation)) void jump(
    void** registers) {
  __builtin_longjmp(registers, 1);
}

// Not inlined, since a function that calls __builtin_setjmp saves its caller's registers.
__attribute__((noinline)) void switch_to(Continuation& from, Continuation& to,
                                         ucontext_t* start = nullptr) {
  if (__builtin_setjmp(from.registers) == 0) {
    __sanitizer_start_switch_fiber(nullptr, to.stack, to.stack_bytes);
    start != nullptr ? void(setcontext(start)) : jump(to.registers);
  }
  __sanitizer_finish_switch_fiber(nullptr, nullptr, nullptr);
}

void fiber_main() {
  __sanitizer_finish_switch_fiber(nullptr, &scheduler.stack, &scheduler.stack_bytes);
  for (Fiber& self = fibers[threadIdx.x];; self.finished = true) {
    switch_to(self.continuation, scheduler);
    (*thread_body)();
  }
}

void create(Fiber& fiber) {
  fiber.stack.resize(kStackBytes);
  fiber.continuation = {{}, fiber.stack.data(), kStackBytes};
  ucontext_t start;
  getcontext(&start);
  start.uc_stack = {fiber.stack.data(), 0, kStackBytes};
  makecontext(&start, fiber_main, 0);
  switch_to(scheduler, fiber.continuation, &start);
}

void wait_at(Barrier& barrier, unsigned threads) {
  Fiber& self = fibers[threadIdx.x];
  self.barrier = &barrier;
  self.round = barrier.round;
  if (++barrier.arrived == threads) barrier = {0, barrier.round + 1};
  switch_to(self.continuation, scheduler);
}

void run_block(bool falling) {
  for (threadIdx.x = 0; threadIdx.x < blockDim.x; ++threadIdx.x) {
    Fiber& fiber = fibers[threadIdx.x];
    if (fiber.stack.empty()) create(fiber);
    fiber.finished = false;
    fiber.barrier = nullptr;
  }
  for (bool waiting = true; waiting;) {
    bool moved = false;
    waiting = false;
    for (unsigned turn = 0; turn < blockDim.x; ++turn) {
      threadIdx.x = falling ? blockDim.x - 1 - turn : turn;
      Fiber& fiber = fibers[threadIdx.x];
      if (!fiber.finished && (fiber.barrier == nullptr || fiber.barrier->round != fiber.round)) {
        switch_to(scheduler, fiber.continuation);
        moved = true;
      }
      waiting = waiting || !fiber.finished;
    }
    if (!moved) {
      std::fputs("CUDA shim: only some of the threads reached a barrier or a shuffle\n", stderr);
      std::abort();
    }
  }
}

}  // namespace

cudaError_t run_grid(const cudaLaunchConfig_t& config, const std::function<void()>& thread) {
  if (config.gridDim.x == 0 || config.gridDim.x > INT32_MAX || config.blockDim.x == 0 ||
      config.blockDim.x > kMaxThreads) {
    return cudaErrorInvalidConfiguration;
  }
  return enqueue(config.stream, [=] {
    thread_body = &thread;
    blockDim = config.blockDim;
    for (blockIdx.x = 0; blockIdx.x < config.gridDim.x; ++blockIdx.x)
      run_block(blockIdx.x % 2 == 0);
  });
}

uint64_t exchange(uint64_t offered, unsigned lane) {
  Warp& warp = warps[threadIdx.x / kWarp];
  uint64_t* offers = warp.offers[warp.barrier.round % 2];
  offers[threadIdx.x % kWarp] = offered;
  wait_at(warp.barrier, kWarp);
  return offers[lane];
}

}  // namespace cuda_shim

const char* cudaGetErrorString(cudaError_t /*error*/) { return "an error on the shim"; }

cudaError_t cudaMemsetAsync(void* memory, int value, size_t bytes, cudaStream_t stream) {
  return cuda_shim::enqueue(stream, [=] { std::memset(memory, value, bytes); });
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* /*attributes*/, void (* /*kernel*/)()) {
  return cuda_shim::status();
}

void __syncthreads() { cuda_shim::wait_at(cuda_shim::block_barrier, blockDim.x); }
