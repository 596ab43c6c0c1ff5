#include <array>
#include <string>

#include "ops/delegated/delegated.h"
#include "schema/registry.h"

namespace ortops {
namespace {

Delegation as_grid_sample(const Attributes& attributes) {
  const std::array<std::string, 3> modes = {"bilinear", "nearest", "bicubic"};
  const std::array<std::string, 3> paddings = {"zeros", "border", "reflection"};
  return {"GridSample",
          16,
          "1.18",
          {"T1", "T2"},
          {{"mode", modes.at(size_t(attributes.integer("interpolation_mode")))},
           {"padding_mode", paddings.at(size_t(attributes.integer("padding_mode")))},
           {"align_corners", attributes.integer("align_corners")}},
          {0, 1}};
}

class GridSampler final : public DelegatedOperator {
 public:
  explicit GridSampler(const Attributes& attributes)
      : DelegatedOperator(as_grid_sample(attributes)) {}

  std::vector<Shape> infer(const Tensors& inputs) const override {
    const Shape& x = inputs[0].shape;
    const Shape& grid = inputs[1].shape;
    return {{x[0], x[1], grid[1], grid[2]}};
  }

  void forward(const Tensors& inputs, const Tensors& outputs, Context& context) const override {
    DelegatedOperator::forward(inputs, outputs, context);
    const auto side = float(greater<int64_t>(greater(inputs[0].shape[2], inputs[0].shape[3]), 1));
    check_magnitudes("grid", inputs[1], float(kMaxCoordinate) / side, context);
  }
};

Schema grid_sampler_schema() {
  Schema schema = delegated_schema("grid_sampler", "PyTorch's grid_sample.", "C");
  schema.inputs.push_back(
      Port{"grid", PortType::kFeature, {"N", "Ho", "Wo", "2"}, "x and y; the map spans -1 to 1."}
          .at_full_precision());
  schema.attributes = {
      int_attribute("interpolation_mode", "0 bilinear, 1 nearest, 2 bicubic.").between(0, 2),
      int_attribute("padding_mode", "0 zeros, 1 border, 2 reflection.").between(0, 2),
      flag_attribute("align_corners",
                     "1 puts -1 and 1 on the outer pixel centres, not the edges.")};
  schema.create = create<GridSampler>;
  return schema;
}

const Registration kGridSampler(grid_sampler_schema);

}  // namespace
}  // namespace ortops
