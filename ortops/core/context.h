#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "core/tensor.h"

namespace ortops {

enum class Device : int32_t { kCpu = 0, kCuda = 1 };

// What one run borrows from its host, ONNX Runtime or PyTorch: threads, memory and a stream.
class Context {
 public:
  using Task = void (*)(void* state, size_t index);

  Context(Device device, int threads, void* stream)
      : device_(device), threads_(threads), stream_(stream) {}
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  virtual ~Context() = default;

  Device device() const { return device_; }
  int threads() const { return threads_; }  // The most that may be used. There may be fewer.
  void* stream() const { return stream_; }

  // Calls `task` for each index below `count`, and waits. `task` must not throw.
  virtual void parallel_for(size_t count, Task task, void* state) = 0;

  // Aligned to 64 bytes, and of no use to a GPU. Any thread may call these. Failure throws.
  virtual void* allocate_on_cpu(size_t bytes) = 0;
  virtual void release_on_cpu(void* memory) noexcept = 0;

  // Memory on the device for the output that `description` describes.
  virtual void* allocate_output(size_t index, const Tensor& description) = 0;

 private:
  Device device_;
  int threads_;
  void* stream_;
};

// Uninitialised CPU memory that is given back at the end of its scope.
template <class T>
class Scratch {
 public:
  Scratch(Context& context, int64_t count)
      : memory_(count > 0 ? static_cast<T*>(context.allocate_on_cpu(size_t(count) * sizeof(T)))
                          : nullptr,
                Release{&context}) {}

  T* get() const { return memory_.get(); }
  T* operator->() const { return get(); }
  T& operator*() const { return *get(); }
  T& operator[](int64_t index) const { return get()[index]; }

 private:
  struct Release {
    Context* context;
    void operator()(T* memory) const { context->release_on_cpu(memory); }
  };
  std::unique_ptr<T, Release> memory_;
};

}  // namespace ortops
