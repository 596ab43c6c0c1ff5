#include "backend/backend.h"
#include "ops/common.h"
#include "schema/registry.h"

namespace ortops {
namespace {

class GridSampler final : public Operator {
 public:
  explicit GridSampler(const Attributes& attributes)
      : rule_{Interpolation(attributes.size("interpolation_mode")),
              Padding(attributes.size("padding_mode")), attributes.flag("align_corners"),
              attributes.flag("onnx_nearest")} {}

  std::vector<Shape> infer(const Tensors& inputs) const override {
    const Shape& x = inputs[0].shape;
    const Shape y = {x[0], x[1], inputs[1].shape[1], inputs[1].shape[2]};
    check_map_sides(inputs[0]);
    check_bordered_map(x, y);
    return {y};
  }

  void forward(const Tensors& inputs, const Tensors& outputs, Context& context) const override {
    backend(context).sample_grid({rule_, inputs[0], inputs[1]}, outputs[0], context);
  }

 private:
  GridRule rule_;
};

Schema grid_sampler_schema() {
  Schema schema;
  schema.name = "grid_sampler";
  schema.doc = "PyTorch's grid_sample.";
  schema.domains = openmmlab_and_own_domains();
  schema.inputs = {
      planar_features_port(),
      {"grid", PortType::kGeometry, {"N", "Ho", "Wo", "2"}, "x and y; the map spans -1 to 1."}};
  schema.outputs = {{"Y", PortType::kFeature, {"N", "C", "Ho", "Wo"}, "The result."}};
  schema.attributes = {
      int_attribute("interpolation_mode", "0 bilinear, 1 nearest, 2 bicubic.").between(0, 2),
      int_attribute("padding_mode", "0 zeros, 1 border, 2 reflection.").between(0, 2),
      flag_attribute("align_corners", "1 puts -1 and 1 on the outer pixel centres, not the edges."),
      flag_attribute("onnx_nearest", "1 picks the nearest pixel as ONNX Runtime's GridSample does.")
          .defaults_to(int64_t{0})};
  schema.create = create<GridSampler>;
  return schema;
}

const Registration kGridSampler(grid_sampler_schema);

}  // namespace
}  // namespace ortops
