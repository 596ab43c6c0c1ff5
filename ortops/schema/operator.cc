#include "schema/operator.h"

#include "core/error.h"

namespace ortops {

void Operator::backward(const Tensors& /*inputs*/, const Tensor& /*output_gradient*/,
                        const Tensors& /*gradients*/, Context& /*context*/) const {
  fail("there is no gradient");
}

std::vector<DType> allowed_dtypes(PortType type, DType feature) {
  if (type == PortType::kInt32) return {DType::kInt32};
  if (type == PortType::kInt64) return {DType::kInt64};
  if (type == PortType::kGeometry && feature == DType::kFloat16) return {feature, DType::kFloat32};
  return {feature};
}

}  // namespace ortops
