#include "schema/operator.h"

#include "core/error.h"

namespace ortops {

void Operator::backward(const Tensors& /*inputs*/, const Tensor& /*output_gradient*/,
                        const Tensors& /*gradients*/, Context& /*context*/) const {
  fail("there is no gradient");
}

std::vector<DType> allowed_dtypes(const Port& port, DType feature) {
  if (port.type == PortType::kListed) return port.dtypes;
  if (port.type == PortType::kGeometry && feature == DType::kFloat16)
    return {feature, DType::kFloat32};
  return {feature};
}

}  // namespace ortops
