#include "capi/ortops.h"

#include <algorithm>
#include <cstring>
#include <new>

#include "capi/describe.h"
#include "capi/memory.h"
#include "capi/thread_pool.h"
#include "capi/tuning.h"
#include "core/error.h"
#include "schema/node.h"
#include "schema/registry.h"

struct OrtopsNode : ortops::Node {
  using Node::Node;
};

namespace ortops::capi {
namespace {

const char*& last_error() {
  thread_local const char* message = "";
  return message;
}

template <class Body>
OrtopsStatus status_of(const char* name, const Body& body) {
  const Failure failure = attempt(name, body);
  if (failure.kind != Failure::kNone) last_error() = failure.message;
  static_assert(int(Failure::kOther) == ORTOPS_FAILURE);
  return OrtopsStatus(failure.kind);
}

class HostContext final : public Context {
 public:
  explicit HostContext(const OrtopsHost& host)
      : Context(Device(host.device), greater(host.threads, 1), host.stream), host_(host) {}

  void parallel_for(size_t count, Task task, void* state) override {
    run_on_pool(count, task, state);
  }
  void* allocate_on_cpu(size_t bytes) override { return allocate_scratch(bytes); }
  void release_on_cpu(void* memory) noexcept override { release_scratch(memory); }

  void* allocate_output(size_t index, const Tensor& description) override {
    OrtopsTensor output{nullptr, description.shape.data(), int32_t(description.shape.size()),
                        int32_t(description.dtype), description.channels_last ? 1 : 0};
    if (host_.allocate(host_.state, int32_t(index), &output) == 0) throw std::bad_alloc();
    if (output.data != nullptr && device() == Device::kCpu)
      prefer_huge_pages(output.data, description.bytes());
    return output.data;
  }

 private:
  const OrtopsHost& host_;
};

Tensor described(const OrtopsTensor& tensor) {
  return {tensor.data, DType(tensor.dtype), Shape(tensor.shape, tensor.shape + tensor.rank),
          tensor.channels_last != 0};
}

Tensor concrete(const OrtopsTensor& tensor) {
  Tensor view = described(tensor);
  if (!std::all_of(view.shape.begin(), view.shape.end(), is_known)) {
    fail("a tensor has shape ", to_string(view.shape), ", but sizes must not be negative");
  }
  return view;
}

Tensors convert(const OrtopsTensor* tensors, int32_t count, Tensor (*view)(const OrtopsTensor&)) {
  Tensors views(static_cast<size_t>(count));
  std::transform(tensors, tensors + count, views.begin(), view);
  return views;
}

AttributeValue value_of(const OrtopsAttribute& attribute) {
  const auto* integers = static_cast<const int64_t*>(attribute.values);
  const auto* reals = static_cast<const float*>(attribute.values);
  switch (AttributeType(attribute.type)) {
    case AttributeType::kInt:
      return *integers;
    case AttributeType::kFloat:
      return *reals;
    case AttributeType::kString:
      return std::string(static_cast<const char*>(attribute.values), size_t(attribute.count));
    case AttributeType::kInts:
      return std::vector<int64_t>(integers, integers + attribute.count);
    case AttributeType::kFloats:
      return std::vector<float>(reals, reals + attribute.count);
    default:
      return ForeignValue{};
  }
}

}  // namespace
}  // namespace ortops::capi

using namespace ortops;        // NOLINT(google-build-using-namespace)
using namespace ortops::capi;  // NOLINT(google-build-using-namespace)

const char* ortops_last_error() { return last_error(); }

OrtopsStatus ortops_describe(const char** json) {
  return status_of("ortops", [&] {
    static const std::string description = describe();
    *json = description.c_str();
  });
}

OrtopsStatus ortops_create(const char* name, const OrtopsAttribute* attributes,
                           int32_t attribute_count, int32_t output_count, OrtopsNode** node) {
  const auto lookup = [&](const char* wanted) {
    for (int32_t index = 0; index < attribute_count; ++index) {
      if (std::strcmp(attributes[index].name, wanted) == 0) return value_of(attributes[index]);
    }
    return AttributeValue();
  };
  return status_of(
      name, [&] { *node = new OrtopsNode(find_schema(name), lookup, size_t(output_count)); });
}

void ortops_destroy(OrtopsNode* node) { delete node; }

OrtopsStatus ortops_infer(const OrtopsNode* node, const OrtopsTensor* inputs, int32_t input_count,
                          const OrtopsHost* host) {
  return status_of(node->schema().name, [&] {
    HostContext context(*host);
    const Tensors outputs = node->infer(convert(inputs, input_count, described));
    for (size_t index = 0; index < outputs.size(); ++index) {
      context.allocate_output(index, outputs[index]);
    }
  });
}

OrtopsStatus ortops_forward(const OrtopsNode* node, const OrtopsTensor* inputs, int32_t input_count,
                            const OrtopsHost* host) {
  return status_of(node->schema().name, [&] {
    HostContext context(*host);
    node->forward(convert(inputs, input_count, concrete), context);
  });
}

OrtopsStatus ortops_backward(const OrtopsNode* node, const OrtopsTensor* inputs,
                             int32_t input_count, const OrtopsTensor* output_gradient,
                             uint64_t wanted, const OrtopsHost* host) {
  return status_of(node->schema().name, [&] {
    HostContext context(*host);
    std::vector<bool> flags;
    for (uint64_t bits = wanted; bits != 0; bits >>= 1) flags.push_back((bits & 1) != 0);
    node->backward(convert(inputs, input_count, concrete), concrete(*output_gradient), flags,
                   context);
  });
}

OrtopsStatus ortops_tune(const char* name, double value) {
  if (name != nullptr) return status_of(name, [&] { tune(name, value); });
  restore_tuning();
  return ORTOPS_OK;
}

uint32_t ortops_strategies_taken() { return cpu::strategies_taken.exchange(0); }
