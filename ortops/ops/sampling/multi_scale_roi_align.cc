// RoIAlign over a feature pyramid, upright and rotated.
#include <cmath>

#include "ops/sampling/sampling_operator.h"
#include "schema/registry.h"

namespace ortops {
namespace {

// As in torchvision, a map of scale 2^-k is level k.
LevelRule torchvision_rule(const Attributes& attributes) {
  const std::vector<float>& scales = attributes.reals("spatial_scales");
  const auto level = [](float scale) { return int32_t(-std::log2(scale)); };
  const int32_t first = level(scales.front());
  return {attributes.real("canonical_scale"), attributes.size("canonical_level"), first,
          clamped(level(scales.back()) - first, 0, int32_t(scales.size()) - 1), false};
}

LevelRule mmdet_rule(const Attributes& attributes) {
  const auto maps = int32_t(attributes.reals("spatial_scales").size());
  return {attributes.real("finest_scale"), 0, 0, maps - 1, true};
}

template <BoxFormat kFormat>
class MultiScaleRoiAlign final : public SamplingOperator {
 public:
  explicit MultiScaleRoiAlign(const Attributes& attributes)
      : SamplingOperator(kFormat, attributes.size("pooled_h"), attributes.size("pooled_w"),
                         attributes.integer("sampling_ratio"), attributes.reals("spatial_scales")),
        rule_(kFormat == BoxFormat::kCorners ? torchvision_rule(attributes)
                                             : mmdet_rule(attributes)) {
    if (prototype().scales.size() > kMaxLevels) {
      fail("attribute spatial_scales has ", prototype().scales.size(), " items, but the limit is ",
           kMaxLevels);
    }
    sampling().aligned = attributes.flag("aligned");
    sampling().clockwise = attributes.has("clockwise") && attributes.flag("clockwise");
  }

 private:
  int64_t first_map_input() const override { return 1; }

  SampleJob job(const Tensors& inputs) const override {
    SampleJob job = prototype();
    job.rois = inputs[0];
    job.maps.assign(inputs.begin() + 1, inputs.end());
    job.level_rule = rule_;
    job.output_channels = inputs[1].shape[1];
    if (job.maps.size() != job.scales.size()) {
      fail("there are ", job.maps.size(), " maps in X, but must be one for each of the ",
           job.scales.size(), " spatial_scales");
    }
    return job;
  }

  LevelRule rule_;
};

Schema pyramid_schema(const Port& rois, const std::vector<Attribute>& own) {
  Port maps = features_port().variadic().with_gradient();
  maps.dimensions = {"N", "C", "H*", "W*"};
  maps.doc = "The maps, finest first.";
  Schema schema;
  schema.domains = {"ortops"};
  schema.inputs = {rois, maps};
  schema.atomic_gradients = true;
  schema.outputs = {pooled_port("pooled_h", "pooled_w")};
  schema.attributes = {
      height_attribute("pooled_h"), width_attribute("pooled_w"),
      Attribute{"spatial_scales", AttributeType::kFloats, "The spatial_scale of each map."}
          .positive(),
      sampling_ratio_attribute().defaults_to(int64_t{-1})};
  schema.attributes.insert(schema.attributes.end(), own.begin(), own.end());
  return schema;
}

Schema multi_scale_roi_align_schema() {
  Schema schema = pyramid_schema(
      upright_rois_port(),
      {aligned_attribute().defaults_to(int64_t{0}),
       float_attribute("canonical_scale", "The side of a box that goes to canonical_level.")
           .positive()
           .defaults_to(224.0F),
       int_attribute("canonical_level", "A map of scale 2^-k is level k.")
           .between(-64, 64)
           .defaults_to(int64_t{4})});
  schema.name = "MultiScaleRoIAlign";
  schema.doc = "torchvision's RoIAlign from the level of a pyramid that suits each box.";
  schema.create = create<MultiScaleRoiAlign<BoxFormat::kCorners>>;
  return schema;
}

Schema multi_scale_roi_align_rotated_schema() {
  Schema schema = pyramid_schema(
      radian_rois_port(),
      {aligned_attribute().defaults_to(int64_t{1}), clockwise_attribute().defaults_to(int64_t{0}),
       float_attribute("finest_scale", "Boxes of less than twice this side go to the first map.")
           .positive()
           .defaults_to(56.0F)});
  schema.name = "MultiScaleRoIAlignRotated";
  schema.doc = "mmrotate's rotated RoIAlign from the level of a pyramid that suits each box.";
  schema.create = create<MultiScaleRoiAlign<BoxFormat::kRotatedRadians>>;
  return schema;
}

const Registration kMultiScaleRoiAlign(multi_scale_roi_align_schema);
const Registration kMultiScaleRoiAlignRotated(multi_scale_roi_align_rotated_schema);

}  // namespace
}  // namespace ortops
