#include "backend/backend.h"
#include "ops/common.h"
#include "schema/registry.h"

namespace ortops {
namespace {

// The original reads the boxes as one run of memory, and R3Det gives them as rows.
void check_one_box_for_each_pixel(const Shape& x, const Shape& boxes) {
  const int64_t pixels = known_product(x[2], x[3]);
  if (matches(boxes, {x[0], x[2], x[3], 5}) || matches(boxes, {x[0], pixels, 5}) ||
      matches(boxes, {known_product(x[0], pixels), 5}))
    return;
  fail("boxes has shape ", to_string(boxes),
       ", but must be [N,H,W,5], [N,H*W,5] or [N*H*W,5], with N, H and W as in X, ", to_string(x));
}

class RotatedFeatureAlign final : public Operator {
 public:
  explicit RotatedFeatureAlign(const Attributes& attributes)
      : sampling_{attributes.size("points"), attributes.real("spatial_scale")} {}

  std::vector<Shape> infer(const Tensors& inputs) const override {
    const Shape& shape = inputs[0].shape;
    // Each pixel samples its own position, which float32 must hold exactly.
    if (greater(shape[2], shape[3]) > 1 << 24 ||
        (is_known(shape[2]) && shape[2] * shape[3] > INT32_MAX)) {
      fail("X has shape ", to_string(shape),
           ", but its sides are limited to 2^24, and its planes to 2^31 - 1");
    }
    check_one_box_for_each_pixel(shape, inputs[1].shape);
    return {shape};
  }

  void forward(const Tensors& inputs, const Tensors& outputs, Context& context) const override {
    backend(context).feature_align({sampling_, inputs[0], inputs[1]}, outputs[0], context);
  }

  void backward(const Tensors& inputs, const Tensor& output_gradient, const Tensors& gradients,
                Context& context) const override {
    backend(context).feature_align_backward({sampling_, inputs[0], inputs[1]}, output_gradient,
                                            gradients[0], context);
  }

 private:
  FeatureAlign sampling_;
};

Schema rotated_feature_align_schema() {
  Schema schema;
  schema.name = "MMCVRotatedFeatureAlign";
  schema.doc = "R3Det's refinement: each pixel adds bilinear samples from its own box.";
  schema.domains = openmmlab_domains();
  schema.inputs = {features_port().with_gradient(),
                   Port{"boxes",
                        PortType::kGeometry,
                        {"N", "H", "W", "5"},
                        "cy, cx, w, h, radians. Also [N,H*W,5] or [N*H*W,5]."}
                       .or_other_shapes()};
  schema.outputs = {{"Y", PortType::kFeature, {"N", "C", "H", "W"}, "X plus the samples."}};
  schema.attributes = {scale_attribute(),
                       int_attribute("points", "1 samples the centre; 5, the corners too.")
                           .one_of({int64_t{1}, int64_t{5}})};
  schema.atomic_gradients = true;
  schema.create = create<RotatedFeatureAlign>;
  return schema;
}

const Registration kRotatedFeatureAlign(rotated_feature_align_schema);

}  // namespace
}  // namespace ortops
