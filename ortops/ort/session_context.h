#pragma once

#include <mutex>

#include "core/context.h"
#include "ort/pool_size.h"
#include "ort/runtime.h"

namespace ortops::ort {

// One run of a node, on the session's threads, allocator and stream.
class SessionContext final : public Context {
 public:
  SessionContext(const OrtApi& api, OrtKernelContext* kernel_context, Device device,
                 PoolSize& pool);

  Tensors inputs() const;

  void parallel_for(size_t count, Task task, void* state) override;
  void* allocate_on_cpu(size_t bytes) override;
  void release_on_cpu(void* memory) noexcept override;
  void* allocate_output(size_t index, const Tensor& description) override;

  const OrtKernelContext* kernel_context() const { return kernel_context_; }
  // Null if the node omits the input.
  const OrtValue* input_value(size_t index) const;

 private:
  OrtValue* output_value(size_t index, const Shape& shape) const;
  size_t count_inputs() const;
  Tensor view(const OrtValue* value) const;

  const OrtApi& api_;
  OrtKernelContext* kernel_context_;
  PoolSize& pool_;
  std::mutex allocator_mutex_;
  Owned<OrtAllocator> allocator_;
};

}  // namespace ortops::ort
