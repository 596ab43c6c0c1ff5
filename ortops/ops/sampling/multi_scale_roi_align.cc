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

LevelRule given_rule(const Attributes& attributes) {
  return {1, 0, 0, int32_t(attributes.reals("spatial_scales").size()) - 1};
}

template <BoxFormat kFormat, LevelRule (*kRule)(const Attributes&)>
class MultiScaleRoiAlign final : public SamplingOperator {
 public:
  explicit MultiScaleRoiAlign(const Attributes& attributes)
      : SamplingOperator(kFormat, attributes.size("pooled_h"), attributes.size("pooled_w"),
                         attributes.integer("sampling_ratio"), attributes.reals("spatial_scales")),
        rule_(kRule(attributes)) {
    if (prototype().scales.size() > kMaxLevels) {
      fail("attribute spatial_scales has ", prototype().scales.size(), " items, but the limit is ",
           kMaxLevels);
    }
    sampling().aligned = attributes.flag("aligned");
    sampling().clockwise = attributes.has("clockwise") && attributes.flag("clockwise");
  }

 private:
  static constexpr bool kTakesLevels = kRule == given_rule;

  int64_t first_map_input() const override { return kTakesLevels ? 2 : 1; }

  SampleJob job(const Tensors& inputs) const override {
    SampleJob job = prototype();
    job.rois = inputs[0];
    job.maps.assign(inputs.begin() + first_map_input(), inputs.end());
    job.level_rule = rule_;
    if (kTakesLevels) job.level_rule.given = inputs[1].as<int64_t>();
    job.output_channels = job.maps[0].shape[1];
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
  schema.create = create<MultiScaleRoiAlign<BoxFormat::kCorners, torchvision_rule>>;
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
  schema.create = create<MultiScaleRoiAlign<BoxFormat::kRotatedRadians, mmdet_rule>>;
  return schema;
}

Schema by_level_schema(const Port& rois, const std::vector<Attribute>& own) {
  Schema schema = pyramid_schema(rois, own);
  const Port levels{"levels", PortType::kListed, {"R"}, "The map of each box, counted from 0."};
  schema.inputs.insert(schema.inputs.begin() + 1, levels.of({DType::kInt64}));
  schema.inputs.back().differentiable = false;
  schema.inputs.back().doc = "The maps.";
  return schema;
}

Schema roi_align_by_level_schema() {
  Schema schema = by_level_schema(upright_rois_port(), {aligned_attribute()});
  schema.name = "RoIAlignByLevel";
  schema.doc = "RoIAlign from the map that is given for each box.";
  schema.create = create<MultiScaleRoiAlign<BoxFormat::kCorners, given_rule>>;
  return schema;
}

Schema roi_align_rotated_by_level_schema() {
  Schema schema = by_level_schema(radian_rois_port(), {aligned_attribute(), clockwise_attribute()});
  schema.name = "RoIAlignRotatedByLevel";
  schema.doc = "Rotated RoIAlign from the map that is given for each box.";
  schema.create = create<MultiScaleRoiAlign<BoxFormat::kRotatedRadians, given_rule>>;
  return schema;
}

const Registration kRoiAlignByLevel(roi_align_by_level_schema);
const Registration kRoiAlignRotatedByLevel(roi_align_rotated_by_level_schema);
const Registration kMultiScaleRoiAlign(multi_scale_roi_align_schema);
const Registration kMultiScaleRoiAlignRotated(multi_scale_roi_align_rotated_schema);

}  // namespace
}  // namespace ortops
