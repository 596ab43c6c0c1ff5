#include "backend/backend.h"
#include "ops/common.h"
#include "schema/registry.h"

namespace ortops {
namespace {

void check_argmaxes_fit(const Tensor& x) {
  if (is_known(x.shape[2]) && is_known(x.shape[3]) && x.shape[2] * x.shape[3] > INT32_MAX) {
    fail("X has shape ", to_string(x.shape),
         ", but argmaxes are int32, which limits a plane to less than 2^31 pixels");
  }
}

class RoiPool final : public Operator {
 public:
  RoiPool(const Attributes& attributes, size_t output_count)
      : pooling_{attributes.size("pooled_h"), attributes.size("pooled_w"),
                 attributes.real("spatial_scale")},
        has_argmaxes_(output_count > 1) {
    if (has_argmaxes_ && attributes.flag("is_test")) {
      fail("attribute is_test is 1, but must be 0 in a node that has the output argmaxes");
    }
    check_bins(pooling_);
  }

  std::vector<Shape> infer(const Tensors& inputs) const override {
    if (has_argmaxes_) check_argmaxes_fit(inputs[0]);
    check_map_sides(inputs[0]);
    const Shape pooled = {inputs[1].shape[0], inputs[0].shape[1], pooling_.pooled_h,
                          pooling_.pooled_w};
    return {pooled, pooled};
  }

  void forward(const Tensors& inputs, const Tensors& outputs, Context& context) const override {
    backend(context).roi_pool({pooling_, inputs[0], inputs[1]}, outputs[0], outputs[1], context);
  }

  void backward(const Tensors& inputs, const Tensor& output_gradient, const Tensors& gradients,
                Context& context) const override {
    check_argmaxes_fit(inputs[0]);
    backend(context).roi_pool_backward({pooling_, inputs[0], inputs[1]}, output_gradient,
                                       gradients[0], context);
  }

 private:
  RoiPooling pooling_;
  bool has_argmaxes_;
};

Schema roi_pool_schema() {
  Schema schema;
  schema.name = "RoIPool";
  schema.doc = "Fast R-CNN's maximum over whole pixels in each bin of a box.";
  schema.domains = {"ortops"};
  schema.inputs = {features_port().with_gradient(), upright_rois_port()};
  schema.outputs = {pooled_port("pooled_h", "pooled_w"), Port{"argmaxes",
                                                              PortType::kListed,
                                                              {"R", "C", "pooled_h", "pooled_w"},
                                                              "h * W + w of each maximum, or -1."}
                                                             .of({DType::kInt32})
                                                             .optional()};
  schema.attributes = {
      height_attribute("pooled_h").defaults_to(int64_t{1}),
      width_attribute("pooled_w").defaults_to(int64_t{1}),
      scale_attribute().defaults_to(1.0F),
      Attribute{"order", AttributeType::kString, "The layout of X."}
          .one_of({std::string("NCHW")})
          .defaults_to(std::string("NCHW")),
      flag_attribute("is_test", "1 forbids argmaxes, as in Caffe2.").defaults_to(int64_t{0}),
  };
  schema.atomic_gradients = true;
  schema.create = [](const Attributes& attributes, size_t outputs) -> std::unique_ptr<Operator> {
    return std::make_unique<RoiPool>(attributes, outputs);
  };
  return schema;
}

const Registration kRoiPool(roi_pool_schema);

}  // namespace
}  // namespace ortops
