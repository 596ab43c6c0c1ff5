// R-FCN's two poolers, as torchvision has them. Each bin reads planes of its own.
#include "backend/backend.h"
#include "ops/sampling/sampling_operator.h"
#include "schema/registry.h"

namespace ortops {
namespace {

int64_t output_channels(int64_t channels, int32_t pooled_h, int32_t pooled_w) {
  const int64_t bins = int64_t{pooled_h} * pooled_w;
  if (!is_known(channels)) return bins == 1 ? channels : kUnknown;
  if (channels % bins != 0) {
    fail("X has ", channels, " channels, but needs a multiple of pooled_h * pooled_w = ", pooled_h,
         " * ", pooled_w);
  }
  return channels / bins;
}

class PsRoiPool final : public Operator {
 public:
  explicit PsRoiPool(const Attributes& attributes)
      : pooling_{attributes.size("pooled_h"), attributes.size("pooled_w"),
                 attributes.real("spatial_scale"), WindowEnd::kBeforeCorner} {
    check_bins(pooling_);
  }

  std::vector<Shape> infer(const Tensors& inputs) const override {
    check_map_sides(inputs[0]);
    const int64_t channels =
        output_channels(inputs[0].shape[1], pooling_.pooled_h, pooling_.pooled_w);
    return {{inputs[1].shape[0], channels, pooling_.pooled_h, pooling_.pooled_w}};
  }

  void forward(const Tensors& inputs, const Tensors& outputs, Context& context) const override {
    backend(context).ps_roi_pool({pooling_, inputs[0], inputs[1]}, outputs[0], context);
  }

  void backward(const Tensors& inputs, const Tensor& output_gradient, const Tensors& gradients,
                Context& context) const override {
    backend(context).ps_roi_pool_backward({pooling_, inputs[0], inputs[1]}, output_gradient,
                                          gradients[0], context);
  }

 private:
  RoiPooling pooling_;
};

class PsRoiAlign final : public SamplingOperator {
 public:
  explicit PsRoiAlign(const Attributes& attributes)
      : SamplingOperator(BoxFormat::kCorners, attributes.size("pooled_h"),
                         attributes.size("pooled_w"), attributes.integer("sampling_ratio"),
                         {attributes.real("spatial_scale")}) {
    Sampling& own = sampling();
    own.aligned = true;
    own.group_h = own.pooled_h;
    own.group_w = own.pooled_w;
  }

 private:
  SampleJob job(const Tensors& inputs) const override {
    SampleJob job = SamplingOperator::job(inputs);
    job.output_channels =
        output_channels(inputs[0].shape[1], job.sampling.pooled_h, job.sampling.pooled_w);
    return job;
  }
};

Schema sensitive_schema(const char* name, const char* doc, Schema::Factory factory) {
  Schema schema;
  schema.name = name;
  schema.doc = doc;
  schema.domains = {"ortops"};
  schema.inputs = {features_port().with_gradient(), upright_rois_port()};
  schema.outputs = {pooled_port("pooled_h", "pooled_w", "C/bins")};
  schema.attributes = {height_attribute("pooled_h"), width_attribute("pooled_w"),
                       scale_attribute()};
  schema.atomic_gradients = true;
  schema.create = factory;
  return schema;
}

Schema ps_roi_pool_schema() {
  return sensitive_schema("PSRoIPool",
                          "R-FCN's position-sensitive mean over whole pixels in each bin of a box.",
                          create<PsRoiPool>);
}

Schema ps_roi_align_schema() {
  Schema schema = sensitive_schema(
      "PSRoIAlign",
      "Light-Head R-CNN's position-sensitive mean of bilinear samples in each bin of a box.",
      create<PsRoiAlign>);
  schema.attributes.push_back(sampling_ratio_attribute());
  return schema;
}

const Registration kPsRoiPool(ps_roi_pool_schema);
const Registration kPsRoiAlign(ps_roi_align_schema);

}  // namespace
}  // namespace ortops
