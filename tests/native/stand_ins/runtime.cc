// Stands in for libcudart, so that ONNX Runtime's real CUDA provider starts without a GPU.
//
// There are two devices. Their memory is unreadable except during a copy, or during work that the
// shim enqueues on that device. The provider's own kernels are logged, but compute nothing.
#include <cuda_runtime_api.h>
#include <sys/mman.h>

#include <cstdlib>
#include <cstring>
#include <functional>
#include <map>
#include <string>
#include <vector>

using Work = std::function<void()>;

struct CUgraph_st {
  std::vector<Work> steps;
};

struct CUstream_st {
  CUgraph_st* capture = nullptr;
};

namespace {

constexpr int kAnyDevice = -1;

struct Block {
  size_t bytes;
  int device;
};

// The provider frees memory after static objects have ended.
auto& blocks = *new std::map<void*, Block>;
std::string launches;
thread_local int current_device = 0;

void protect(int device, int access) {
  for (const auto& [memory, block] : blocks) {
    if (device == kAnyDevice || device == block.device) mprotect(memory, block.bytes, access);
  }
}

cudaError_t enqueue(cudaStream_t stream, int device, const Work& work) {
  const Work opened = [=] {
    protect(device, PROT_READ | PROT_WRITE);
    work();
    protect(device, PROT_NONE);
  };
  stream != nullptr && stream->capture != nullptr ? stream->capture->steps.push_back(opened)
                                                  : opened();
  return cudaSuccess;
}

void log_launch(const std::string& owner, cudaStream_t stream) {
  launches += owner + ' ' + std::to_string(reinterpret_cast<uintptr_t>(stream)) + ' ' +
              std::to_string(current_device) + '\n';
}

template <class T, class Value>
cudaError_t give(T* result, Value value) {
  *result = value;
  return cudaSuccess;
}

}  // namespace

extern "C" {

// The tests set this to make the shim's calls fail.
int stand_in_error = 0;

// A line for each launch since the last call: whose it was, its stream and its device.
const char* stand_in_launches() {
  static std::string taken;
  taken = std::move(launches);
  launches.clear();
  return taken.c_str();
}

void stand_in_enqueue(cudaStream_t stream, const Work& work) {
  log_launch("ours", stream);
  enqueue(stream, current_device, work);
}

// What <<<...>>> turns into. Any result but 0 skips the launch.
unsigned __cudaPushCallConfiguration(dim3, dim3, size_t, cudaStream_t stream) {
  log_launch("theirs", stream);
  return 1;
}

cudaError_t cudaGetDeviceCount(int* count) { return give(count, 2); }
cudaError_t cudaGetDevice(int* device) { return give(device, current_device); }
cudaError_t cudaSetDevice(int device) { return give(&current_device, device); }
cudaError_t cudaRuntimeGetVersion(int* version) { return give(version, CUDART_VERSION); }
cudaError_t cudaDriverGetVersion(int* version) { return give(version, CUDART_VERSION); }
const char* cudaGetErrorString(cudaError_t) { return "a stand-in's error"; }
const char* cudaGetErrorName(cudaError_t) { return "a stand-in's error"; }

cudaError_t cudaMemGetInfo(size_t* unused, size_t* total) {
  return give(unused, *total = size_t{8} << 30);
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* card, int) {
  *card = {};
  card->major = 9;
  card->warpSize = 32;
  card->multiProcessorCount = 132;
  card->totalGlobalMem = size_t{8} << 30;
  card->maxThreadsPerBlock = 1024;
  card->maxThreadsPerMultiProcessor = 2048;
  card->sharedMemPerBlock = 48 << 10;
  for (int& side : card->maxGridSize) side = 65535;
  for (int& side : card->maxThreadsDim) side = 1024;
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** memory, size_t bytes) {
  *memory = mmap(nullptr, bytes + 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  blocks[*memory] = {bytes + 1, current_device};
  return cudaSuccess;
}

cudaError_t cudaFree(void* memory) {
  if (const auto block = blocks.extract(memory)) munmap(memory, block.mapped().bytes);
  return cudaSuccess;
}

cudaError_t cudaMallocHost(void** memory, size_t bytes) {
  return give(memory, std::aligned_alloc(256, bytes / 256 * 256 + 256));
}

cudaError_t cudaHostAlloc(void** memory, size_t bytes, unsigned) {
  return cudaMallocHost(memory, bytes);
}

cudaError_t cudaFreeHost(void* memory) {
  std::free(memory);
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind,
                            cudaStream_t stream) {
  return enqueue(stream, kAnyDevice, [=] { std::memmove(to, from, bytes); });
}

cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
  return cudaMemcpyAsync(to, from, bytes, kind, nullptr);
}

cudaError_t cudaStreamCreate(cudaStream_t* stream) { return give(stream, new CUstream_st); }

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned) {
  return cudaStreamCreate(stream);
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  return give(status, cudaStreamCaptureStatus(stream != nullptr && stream->capture != nullptr));
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode) {
  return give(&stream->capture, new CUgraph_st);
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  *graph = stream->capture;
  return give(&stream->capture, nullptr);
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* runnable, cudaGraph_t graph, unsigned long long) {
  return give(runnable, reinterpret_cast<cudaGraphExec_t>(graph));
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t runnable, cudaStream_t) {
  for (const Work& step : reinterpret_cast<cudaGraph_t>(runnable)->steps) step();
  return cudaSuccess;
}

}  // extern "C"
