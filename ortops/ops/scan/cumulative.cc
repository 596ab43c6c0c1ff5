// cummax and cummin.
#include "backend/backend.h"
#include "ops/common.h"
#include "ops/scan/scan_axis.h"
#include "schema/registry.h"

namespace ortops {
namespace {

template <bool kMinimum>
class Cumulative final : public Operator {
 public:
  explicit Cumulative(const Attributes& attributes) : dim_(attributes.integer("dim")) {}

  std::vector<Shape> infer(const Tensors& inputs) const override {
    const Shape& shape = inputs[0].shape;
    const auto rank = int64_t(shape.size());
    if (dim_ < -rank || dim_ >= rank) {
      fail("attribute dim is ", dim_, ", but must name an axis of X, which has shape ",
           to_string(shape));
    }
    return {shape, shape};
  }

  void forward(const Tensors& inputs, const Tensors& outputs, Context& context) const override {
    const Tensor& x = inputs[0];
    const auto axis = size_t(dim_ < 0 ? dim_ + int64_t(x.shape.size()) : dim_);
    backend(context).scan(scan_along(x, axis, false, kMinimum), x, outputs[0], outputs[1], context);
  }

 private:
  int64_t dim_;
};

Schema cumulative_schema(const char* name, const char* doc, Schema::Factory factory) {
  Schema schema;
  schema.name = name;
  schema.doc = doc;
  schema.domains = openmmlab_domains();
  schema.inputs = {{"X", PortType::kFeature, {}, "Of rank 1 or more."}};
  schema.outputs = {
      {"Y", PortType::kFeature, {}, "Shaped like X."},
      Port{"indices", PortType::kListed, {}, "The last position that holds each value."}
          .of({DType::kInt64})
          .optional()};
  schema.attributes = {int_attribute("dim", "The axis; a negative one counts from the end.")};
  schema.create = factory;
  return schema;
}

Schema cummax_schema() {
  return cumulative_schema("cummax", "The running maximum, as in PyTorch.",
                           create<Cumulative<false>>);
}

Schema cummin_schema() {
  return cumulative_schema("cummin", "The running minimum, as in PyTorch.",
                           create<Cumulative<true>>);
}

const Registration kCummax(cummax_schema);
const Registration kCummin(cummin_schema);

}  // namespace
}  // namespace ortops
