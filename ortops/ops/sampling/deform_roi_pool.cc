#include <algorithm>
#include <cmath>

#include "ops/sampling/sampling_operator.h"
#include "schema/registry.h"

namespace ortops {
namespace {

// mmcv writes this whole number as a FLOAT.
int64_t sampling_ratio(const Attributes& attributes) {
  const float ratio = attributes.real("sampling_ratio");
  if (std::trunc(ratio) != ratio) {
    fail("attribute sampling_ratio is ", ratio, ", but must be a whole number");
  }
  return int64_t(clamped(ratio, 0.0F, 0x1p62F));
}

class DeformRoiPool final : public SamplingOperator {
 public:
  explicit DeformRoiPool(const Attributes& attributes)
      : SamplingOperator(BoxFormat::kCorners, attributes.size("pooled_height"),
                         attributes.size("pooled_width"), sampling_ratio(attributes),
                         {attributes.real("spatial_scale")}) {
    sampling().aligned = true;
    sampling().part_h = sampling().pooled_h;
    sampling().part_w = sampling().pooled_w;
    sampling().offset_scale = attributes.real("gamma");
    sampling().pixel_slope = PixelSlope::kTowardsNext;
  }

 private:
  SampleJob job(const Tensors& inputs) const override {
    SampleJob job = SamplingOperator::job(inputs);
    const Shape& shape = inputs[2].shape;
    if (!inputs[2].present() || std::count(shape.begin(), shape.end(), 0) > 0) return job;
    // A placeholder whose sizes are not known yet may turn out to be empty.
    if (shape.size() != 4 && !std::all_of(shape.begin(), shape.end(), is_known)) return job;
    const Shape expected = {job.rois.shape[0], 2, job.sampling.pooled_h, job.sampling.pooled_w};
    if (!matches(shape, expected)) {
      fail("offset has shape ", to_string(shape), ", but must be ", to_string(expected),
           " or empty");
    }
    job.offsets = inputs[2];
    return job;
  }
};

Schema deform_roi_pool_schema() {
  Schema schema;
  schema.name = "MMCVDeformRoIPool";
  schema.doc = "Aligned RoIAlign over bins that learned offsets move.";
  schema.domains = openmmlab_domains();
  schema.inputs = {features_port().with_gradient(), upright_rois_port(),
                   Port{"offset",
                        PortType::kGeometry,
                        {"R", "2", "pooled_height", "pooled_width"},
                        "x and y offsets; or an empty tensor."}
                       .or_other_shapes()
                       .optional()
                       .with_gradient()};
  schema.outputs = {pooled_port("pooled_height", "pooled_width")};
  Attribute ratio = sampling_ratio_attribute();
  ratio.type = AttributeType::kFloat;
  schema.attributes = {
      height_attribute("pooled_height"), width_attribute("pooled_width"), scale_attribute(), ratio,
      float_attribute("gamma", "The fraction of the box that an offset of 1 moves a bin.")};
  schema.atomic_gradients = true;
  schema.create = create<DeformRoiPool>;
  return schema;
}

const Registration kDeformRoiPool(deform_roi_pool_schema);

}  // namespace
}  // namespace ortops
