// mmcv's RoIAlign, upright and rotated.
#include "ops/sampling/sampling_operator.h"
#include "schema/registry.h"

namespace ortops {
namespace {

template <BoxFormat kFormat>
class RoiAlign final : public SamplingOperator {
 public:
  explicit RoiAlign(const Attributes& attributes)
      : SamplingOperator(kFormat, attributes.size("output_height"), attributes.size("output_width"),
                         attributes.integer("sampling_ratio"), {attributes.real("spatial_scale")}) {
    sampling().aligned = attributes.flag("aligned");
    if (kFormat == BoxFormat::kCorners) {
      reduce_by(attributes.text("mode") == "max" ? Reduction::kMax : Reduction::kMean);
    } else {
      sampling().clockwise = attributes.flag("clockwise");
    }
  }
};

Schema align_schema(Attribute own) {
  Schema schema;
  schema.domains = openmmlab_domains();
  schema.atomic_gradients = true;
  schema.outputs = {pooled_port("output_height", "output_width")};
  schema.attributes = {
      height_attribute("output_height").also_spelt({"aligned_height"}),
      width_attribute("output_width").also_spelt({"aligned_width", "aligned_weight"}),
      scale_attribute(),
      sampling_ratio_attribute(),
      aligned_attribute(),
      std::move(own)};
  return schema;
}

Schema roi_align_schema() {
  Schema schema =
      align_schema(Attribute{"mode", AttributeType::kString, "How a bin's samples combine."}
                       .one_of({std::string("avg"), std::string("max")})
                       .also_spelt({"pool_mode"}));
  schema.name = "MMCVRoiAlign";
  schema.domains = openmmlab_and_own_domains();
  schema.aliases = {"MMCVRoIAlign"};
  schema.doc = "The mean or the maximum of bilinear samples in each bin of a box.";
  schema.inputs = {features_port().with_gradient(), upright_rois_port()};
  schema.create = create<RoiAlign<BoxFormat::kCorners>>;
  return schema;
}

Schema roi_align_rotated_schema() {
  Schema schema = align_schema(clockwise_attribute());
  schema.name = "MMCVRoIAlignRotated";
  schema.doc = "The mean of bilinear samples in each bin of a rotated box.";
  schema.inputs = {features_port().with_gradient(), radian_rois_port()};
  schema.create = create<RoiAlign<BoxFormat::kRotatedRadians>>;
  return schema;
}

const Registration kRoiAlign(roi_align_schema);
const Registration kRoiAlignRotated(roi_align_rotated_schema);

}  // namespace
}  // namespace ortops
