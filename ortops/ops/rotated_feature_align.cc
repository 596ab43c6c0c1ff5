#include "ops/backend.h"
#include "ops/common.h"
#include "ops/registry.h"

namespace ortops {
namespace {

class RotatedFeatureAlign final : public Operator {
 public:
  explicit RotatedFeatureAlign(const Attributes& attributes)
      : sampling_{attributes.size("points"), attributes.real("spatial_scale")} {
    if (sampling_.points != 1 && sampling_.points != 5) {
      fail("attribute points is ", sampling_.points, ", but must be 1 or 5");
    }
  }

  std::vector<Shape> infer(const Tensors& inputs) const override {
    const Shape& shape = inputs[0].shape;
    // Each cell samples its own position, which float32 must hold exactly.
    if (greater(shape[2], shape[3]) > 1 << 24 ||
        (is_known(shape[2]) && shape[2] * shape[3] > INT32_MAX)) {
      fail("X has shape ", to_string(shape),
           ", but its sides are limited to 2^24, and its planes to 2^31 - 1");
    }
    return {shape};
  }

  void forward(const Tensors& inputs, const Tensors& outputs, Context& context) const override {
    backend(context).sample_cells({sampling_, inputs[0], inputs[1]}, outputs[0], context);
  }

 private:
  CellSampling sampling_;
};

}  // namespace

Schema rotated_feature_align_schema() {
  Schema schema;
  schema.name = "MMCVRotatedFeatureAlign";
  schema.doc = "R3Det's refinement: each cell adds bilinear samples from its own box.";
  schema.domains = openmmlab_domains();
  schema.inputs = {features_port(),
                   {"boxes", PortType::kGeometry, {"N", "H", "W", "5"}, "cy, cx, w, h, radians."}};
  schema.outputs = {{"Y", PortType::kFeature, {"N", "C", "H", "W"}, "X plus the samples."}};
  schema.attributes = {
      scale_attribute(),
      int_attribute("points", "1 samples the centre; 5, the corners too.").between(1, 5)};
  schema.create = create<RotatedFeatureAlign>;
  return schema;
}

}  // namespace ortops
