#include "ort/session_context.h"

namespace ortops::ort {
namespace {

void* stream_of(const OrtApi& api, const OrtKernelContext* kernel_context, Device device) {
  void* stream = nullptr;
  if (device == Device::kCuda) {
    check(api, api.KernelContext_GetGPUComputeStream(kernel_context, &stream));
  }
  return stream;
}

const OrtMemoryInfo* host_memory(const OrtApi& api) {
  static const OrtMemoryInfo* const memory = [&] {
    OrtMemoryInfo* created = nullptr;
    check(api, api.CreateCpuMemoryInfo(AllocatorType::kArena, MemType::kDefault, &created));
    return created;
  }();
  return memory;
}

}  // namespace

SessionContext::SessionContext(const OrtApi& api, OrtKernelContext* kernel_context, Device device,
                               PoolSize& pool)
    : Context(device, pool.to_plan_for(), stream_of(api, kernel_context, device)),
      api_(api),
      kernel_context_(kernel_context),
      pool_(pool),
      allocator_(nullptr, api.ReleaseAllocator) {}

const OrtValue* SessionContext::input_value(size_t index) const {
  const OrtValue* value = nullptr;
  if (index >= count_inputs()) return value;
  check(api_, api_.KernelContext_GetInput(kernel_context_, index, &value));
  return value;
}

OrtValue* SessionContext::output_value(size_t index, const Shape& shape) const {
  OrtValue* value = nullptr;
  check(api_,
        api_.KernelContext_GetOutput(kernel_context_, index, shape.data(), shape.size(), &value));
  if (value == nullptr) fail("output ", index, " is omitted, but the node must have it");
  return value;
}

Tensor SessionContext::view(const OrtValue* value) const {
  Tensor tensor;
  if (value == nullptr) return tensor;
  OrtTensorTypeAndShapeInfo* info = nullptr;
  check(api_, api_.GetTensorTypeAndShape(value, &info));
  const Owned<OrtTensorTypeAndShapeInfo> owned(info, api_.ReleaseTensorTypeAndShapeInfo);
  size_t rank = 0;
  check(api_, api_.GetTensorElementType(info, &tensor.dtype));
  check(api_, api_.GetDimensionsCount(info, &rank));
  tensor.shape.resize(rank);
  check(api_, api_.GetDimensions(info, tensor.shape.data(), rank));
  // The runtime has no getter for constant data. Inputs are only read.
  check(api_, api_.GetTensorMutableData(const_cast<OrtValue*>(value), &tensor.data));
  return tensor;
}

size_t SessionContext::count_inputs() const {
  size_t count = 0;
  check(api_, api_.KernelContext_GetInputCount(kernel_context_, &count));
  return count;
}

Tensors SessionContext::inputs() const {
  Tensors tensors(count_inputs());
  for (size_t index = 0; index < tensors.size(); ++index) tensors[index] = view(input_value(index));
  return tensors;
}

void SessionContext::parallel_for(size_t count, Task task, void* state) {
  struct Counted {
    Task task;
    void* state;
    std::atomic<int> running{0};
    std::atomic<int> most{1};
  } counted{task, state};
  const Task run = [](void* shared, size_t index) {
    auto& launch = *static_cast<Counted*>(shared);
    raise_to(launch.most, ++launch.running);
    launch.task(launch.state, index);
    --launch.running;
  };
  check(api_, api_.KernelContext_ParallelFor(kernel_context_, run, count, 0, &counted));
  pool_.record(int(count), counted.most);
}

// KernelContext_GetScratchBuffer would be shorter, but it crashes on old runtimes and leaks on new.
void* SessionContext::allocate_on_cpu(size_t bytes) {
  // Not std::call_once, which makes a system call.
  if (const std::scoped_lock lock(allocator_mutex_); !allocator_) {
    OrtAllocator* allocator = nullptr;
    check(api_, api_.KernelContext_GetAllocator(kernel_context_, host_memory(api_), &allocator));
    allocator_.reset(allocator);
  }
  void* memory = nullptr;
  check(api_, api_.AllocatorAlloc(allocator_.get(), bytes, &memory));
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}

void SessionContext::release_on_cpu(void* memory) noexcept {
  const Owned<OrtStatus> ignored(api_.AllocatorFree(allocator_.get(), memory), api_.ReleaseStatus);
}

void* SessionContext::allocate_output(size_t index, const Tensor& description) {
  void* data = nullptr;
  check(api_, api_.GetTensorMutableData(output_value(index, description.shape), &data));
  return data;
}

}  // namespace ortops::ort
