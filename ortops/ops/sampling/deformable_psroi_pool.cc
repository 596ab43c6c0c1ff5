#include "ops/sampling/sampling_operator.h"
#include "schema/registry.h"

namespace ortops {
namespace {

class DeformablePsroiPool final : public SamplingOperator {
 public:
  explicit DeformablePsroiPool(const Attributes& attributes)
      : SamplingOperator(BoxFormat::kRoundedCorners, attributes.size("pooled_h"),
                         attributes.size("pooled_w"), attributes.integer("sample_per_part"),
                         {attributes.real("spatial_scale")}),
        output_dim_(attributes.has("output_dim") ? attributes.integer("output_dim") : 0),
        no_trans_(attributes.flag("no_trans")) {
    Sampling& own = sampling();
    own.border = Border::kLeftOut;
    own.phase = SamplePhase::kNearCorner;
    own.part_rule = PartRule::kScaledInFloat;
    own.group_h = int32_t(attributes.integers("group_size")[0]);
    own.group_w = int32_t(attributes.integers("group_size")[1]);
    const bool has_parts = attributes.has("part_size");
    own.part_h = has_parts ? int32_t(attributes.integers("part_size")[0]) : own.pooled_h;
    own.part_w = has_parts ? int32_t(attributes.integers("part_size")[1]) : own.pooled_w;
    own.offset_scale = attributes.real("trans_std");
  }

 private:
  SampleJob job(const Tensors& inputs) const override {
    SampleJob job = SamplingOperator::job(inputs);
    job.output_channels = output_channels(inputs[0].shape[1]);
    if (inputs[2].present() && !no_trans_) {
      job.offsets = inputs[2];
      job.sampling.classes = count_classes(job);
    }
    return job;
  }

  int64_t output_channels(int64_t channels) const {
    const int64_t groups = prototype().sampling.groups();
    if (!is_known(channels)) {
      if (output_dim_ > 0) return output_dim_;
      return groups == 1 ? channels : kUnknown;
    }
    if (output_dim_ == 0 && channels == 0) return 0;
    const int64_t wanted = output_dim_ > 0 ? output_dim_ : greater<int64_t>(channels / groups, 1);
    if (channels / groups < wanted) {
      fail("X has ", channels, " channels, but needs at least output_dim * group_size = ", wanted,
           " * ", prototype().sampling.group_h, " * ", prototype().sampling.group_w);
    }
    return wanted;
  }

  static int64_t count_classes(const SampleJob& job) {
    const Shape& shape = job.offsets.shape;
    const Sampling& sampling = job.sampling;
    if (shape.size() != 4 || differ(shape[0], job.rois.shape[0]) ||
        (is_known(shape[1]) && (shape[1] == 0 || shape[1] % 2 != 0)) ||
        differ(shape[2], sampling.part_h) || differ(shape[3], sampling.part_w)) {
      fail("trans has shape ", to_string(shape), ", but must be [R,2K,*part_size] = [",
           is_known(job.rois.shape[0]) ? concatenate(job.rois.shape[0]) : "R", ",2K,",
           sampling.part_h, ',', sampling.part_w, ']');
    }
    if (!is_known(shape[1])) return 1;
    const int64_t classes = shape[1] / 2;
    if (is_known(job.output_channels) && job.output_channels % classes != 0) {
      fail("output_dim is ", job.output_channels, ", but must be a multiple of the ", classes,
           " classes in trans");
    }
    return classes;
  }

  int64_t output_dim_;  // 0 stands for all that X has.
  bool no_trans_;
};

Schema deformable_psroi_pool_schema() {
  Schema schema;
  schema.name = "DeformablePSROIPool";
  schema.doc = "Deformable R-FCN's position-sensitive mean over bins that learned offsets move.";
  schema.domains = {"ortops"};
  // The shape of trans is checked above, since with no_trans it may be any placeholder.
  schema.inputs = {features_port().with_gradient(), upright_rois_port(),
                   Port{"trans",
                        PortType::kGeometry,
                        {"R", "2K", "part_h", "part_w"},
                        "x and y offsets for each of K classes."}
                       .or_other_shapes()
                       .optional()
                       .with_gradient()};
  schema.outputs = {pooled_port("pooled_h", "pooled_w", "output_dim"),
                    Port{"top_count",
                         PortType::kFeature,
                         {"R", "output_dim", "pooled_h", "pooled_w"},
                         "How many samples of each bin are on the map."}
                        .optional()};
  schema.attributes = {
      height_attribute("pooled_h"),
      width_attribute("pooled_w"),
      scale_attribute(),
      size_pair_attribute("group_size", "The grid of position-sensitive planes.")
          .defaults_to(std::vector<int64_t>{1, 1}),
      size_attribute("output_dim", "Channels of Y; by default C / (group_h * group_w).").optional(),
      size_pair_attribute("part_size", "The grid of offsets; by default that of the bins.")
          .optional(),
      size_attribute("sample_per_part", "Samples along each side of a bin.")
          .defaults_to(int64_t{1}),
      float_attribute("trans_std", "The fraction of the box that an offset of 1 moves a bin.")
          .at_least(0)
          .defaults_to(0.1F),
      flag_attribute("no_trans", "1 ignores trans.").defaults_to(int64_t{0}),
  };
  schema.atomic_gradients = true;
  schema.create = create<DeformablePsroiPool>;
  return schema;
}

const Registration kDeformablePsroiPool(deformable_psroi_pool_schema);

}  // namespace
}  // namespace ortops
