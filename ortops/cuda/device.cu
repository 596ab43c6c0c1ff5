#include <stdexcept>

#include "cuda/cuda_backend.h"
#include "cuda/device.h"
#include "cuda/launch.cuh"

#ifdef _WIN32
#define NOMINMAX
#include <windows.h>
#else
#include <dlfcn.h>
#endif

namespace ortops::cuda {
namespace {

std::string version_of(int code) { return concatenate(code / 1000, '.', code % 1000 / 10); }

// The runtime will not speak to a driver that is too old, so the driver itself is asked.
template <class... Arguments>
bool ask_driver(const char* name, Arguments... arguments) {
#ifdef _WIN32
  const auto function = GetProcAddress(GetModuleHandleA("nvcuda.dll"), name);
#else
  static void* const driver = dlopen("libcuda.so.1", RTLD_LAZY);
  void* function = driver != nullptr ? dlsym(driver, name) : nullptr;
#endif
  return function != nullptr &&
         reinterpret_cast<int (*)(Arguments...)>(function)(arguments...) == 0;
}

struct Machine {
  int driver = 0;
  char card[256] = "an unknown card";
  int architecture = 0;
};

Machine this_machine() {
  constexpr int kMajorAttribute = 75;
  Machine machine;
  int device = 0;
  int major = 0;
  int minor = 0;
  ask_driver("cuDriverGetVersion", &machine.driver);
  ask_driver("cuCtxGetDevice", &device);
  ask_driver("cuDeviceGetName", &machine.card[0], int{sizeof machine.card}, device);
  ask_driver("cuDeviceGetAttribute", &major, kMajorAttribute, device);
  ask_driver("cuDeviceGetAttribute", &minor, kMajorAttribute + 1, device);
  machine.architecture = 10 * major + minor;
  return machine;
}

__global__ void do_nothing() {}

}  // namespace

Build build() {
  Build own{version_of(CUDART_VERSION), {}};
  for (const int code : {__CUDA_ARCH_LIST__})
    own.architectures.push_back(concatenate("sm_", code / 10));
  return own;
}

void report(int status) {
  const std::string cause = concatenate("CUDA: ", cudaGetErrorString(cudaError_t(status)));
  const bool old_driver =
      status == cudaErrorInsufficientDriver || status == cudaErrorUnsupportedPtxVersion;
  if (!old_driver && status != cudaErrorNoKernelImageForDevice) throw std::runtime_error(cause);

  const Build own = build();
  const Machine machine = this_machine();
  std::string architectures;
  for (const std::string& name : own.architectures) architectures += ' ' + name;
  throw std::runtime_error(concatenate(
      cause, ". ortops was built with CUDA ", own.toolkit, " for", architectures, ", and this is ",
      machine.card, " (sm_", machine.architecture, ") with a driver for CUDA ",
      version_of(machine.driver), ". ",
      old_driver ? "Update the driver, or reinstall ortops from source with an nvcc on PATH that "
                   "is no newer than it"
                 : concatenate("Reinstall ortops from source with CUDAARCHS=", machine.architecture,
                               " in the environment, and an nvcc that knows that card on PATH")));
}

void CudaBackend::check_device() const {
  cudaFuncAttributes ignored;
  check(cudaFuncGetAttributes(&ignored, do_nothing));
}

}  // namespace ortops::cuda
