#include "backend/backend.h"
#include "ops/common.h"
#include "ops/scan/scan_axis.h"
#include "schema/registry.h"

namespace ortops {
namespace {

class CornerPool final : public Operator {
 public:
  explicit CornerPool(const Attributes& attributes) : mode_(Mode(attributes.integer("mode"))) {}

  std::vector<Shape> infer(const Tensors& inputs) const override { return {inputs[0].shape}; }

  void forward(const Tensors& inputs, const Tensors& outputs, Context& context) const override {
    backend(context).scan(scan(inputs[0]), inputs[0], outputs[0], {}, context);
  }

  void backward(const Tensors& inputs, const Tensor& output_gradient, const Tensors& gradients,
                Context& context) const override {
    backend(context).scan_backward(scan(inputs[0]), inputs[0], output_gradient, gradients[0],
                                   context);
  }

 private:
  enum class Mode { kTop, kBottom, kLeft, kRight };

  Scan scan(const Tensor& x) const {
    const bool vertical = mode_ == Mode::kTop || mode_ == Mode::kBottom;
    return scan_along(x, vertical ? 2 : 3, mode_ == Mode::kTop || mode_ == Mode::kLeft, false);
  }

  Mode mode_;
};

Schema corner_pool_schema() {
  Schema schema;
  schema.name = "MMCVCornerPool";
  schema.doc = "CornerNet's running maximum towards one edge of the map.";
  schema.domains = openmmlab_domains();
  schema.inputs = {features_port().with_gradient()};
  schema.outputs = {
      Port{"Y", PortType::kFeature, {"N", "C", "H", "W"}, "The running maxima."}.in_any_layout()};
  schema.attributes = {int_attribute("mode", "0 top, 1 bottom, 2 left, 3 right.").between(0, 3)};
  schema.create = create<CornerPool>;
  return schema;
}

const Registration kCornerPool(corner_pool_schema);

}  // namespace
}  // namespace ortops
