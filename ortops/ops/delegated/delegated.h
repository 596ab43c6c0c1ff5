#pragma once

#include <algorithm>
#include <cmath>
#include <utility>

#include "ops/common.h"

namespace ortops {

// The base of the operators that only validate, and leave the work to one of ONNX Runtime's.
class DelegatedOperator : public Operator {
 public:
  void forward(const Tensors& inputs, const Tensors& outputs, Context& /*context*/) const override {
    if (inputs[0].size() == 0 && outputs[0].size() > 0) {
      fail("X has shape ", to_string(inputs[0].shape), ", but must not be empty unless Y is");
    }
  }

  const Delegation* delegation() const final { return &delegation_; }

 protected:
  explicit DelegatedOperator(Delegation delegation) : delegation_(std::move(delegation)) {}

 private:
  Delegation delegation_;
};

// On the CPU, fails unless every value of a float32 tensor is within `limit` of 0. The built-in
// kernels cast positions to int, which is undefined for NaN and for huge values.
inline void check_magnitudes(const char* name, const Tensor& tensor, float limit,
                             const Context& context) {
  if (context.device() != Device::kCpu) return;
  const float* begin = tensor.as<float>();
  const float* end = begin + tensor.size();
  const auto is_beyond = [&](float value) { return !(std::abs(value) <= limit); };
  // Counting vectorises, and searching does not.
  if (std::count_if(begin, end, is_beyond) == 0) return;
  const float* found = std::find_if(begin, end, is_beyond);
  fail("element ", found - begin, " of ", name, " is ", *found,
       ", but must be finite and within the limit of 2^30 pixels");
}

inline Schema delegated_schema(const char* name, const char* doc, const char* channels) {
  Schema schema;
  schema.name = name;
  schema.doc = doc;
  schema.domains = openmmlab_domains();
  schema.feature_types = {DType::kFloat32};
  schema.kernel = Kernel::kDelegated;
  schema.inputs = {features_port()};
  schema.outputs = {{"Y", PortType::kFeature, {"N", channels, "Ho", "Wo"}, "The result."}};
  return schema;
}

}  // namespace ortops
