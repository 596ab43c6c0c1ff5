#include "ops/sampling/sampling_operator.h"
#include "schema/registry.h"

namespace ortops {
namespace {

class RroiAlign final : public SamplingOperator {
 public:
  explicit RroiAlign(const Attributes& attributes)
      : SamplingOperator(BoxFormat::kRotatedDegrees, attributes.size("pooled_h"),
                         attributes.size("pooled_w"), attributes.integer("sampling_ratio"),
                         {attributes.real("spatial_scale")}) {}
};

Schema rroi_align_schema() {
  Schema schema;
  schema.name = "RRoIAlign";
  schema.doc = "MXNet's mean of bilinear samples in each bin of a rotated box.";
  schema.domains = {"ortops"};
  schema.inputs = {features_port().with_gradient(),
                   rotated_rois_port("Batch index, cx, cy, w, h, degrees counter-clockwise.")};
  schema.outputs = {pooled_port("pooled_h", "pooled_w")};
  schema.attributes = {height_attribute("pooled_h"), width_attribute("pooled_w"), scale_attribute(),
                       sampling_ratio_attribute().defaults_to(int64_t{-1})};
  schema.atomic_gradients = true;
  schema.create = create<RroiAlign>;
  return schema;
}

const Registration kRroiAlign(rroi_align_schema);

}  // namespace
}  // namespace ortops
