#include "ops/suppression/suppression_operator.h"

#include <algorithm>
#include <utility>

#include "backend/backend.h"

namespace ortops {
namespace {

using Outcome = SuppressionJob::Outcome;

// Allocates an output whose first size is now known.
template <class T>
T* allocate_rows(int64_t rows, const Tensors& outputs, size_t index, Context& context) {
  Tensor output = outputs[index];
  output.shape[0] = rows;
  return static_cast<T*>(context.allocate_output(index, output));
}

void write_scored_boxes(const Selection& selection, const Tensor& boxes, const Tensors& outputs,
                        Context& context) {
  with_float_type(boxes.dtype, [&](auto element) {
    using S = decltype(element);
    S* row = allocate_rows<S>(int64_t(selection.indices.size()), outputs, 0, context);
    for (size_t k = 0; k < selection.indices.size(); ++k, row += 5) {
      std::copy_n(boxes.as<S>() + selection.indices[k] * 4, 4, row);
      row[4] = narrow<S>(selection.lowered_scores[k]);
    }
  });
}

}  // namespace

std::vector<Shape> SuppressionOperator::infer(const Tensors& inputs) const {
  const Shape& scores = inputs[1].shape;
  if (scores.back() > INT32_MAX) {
    fail("scores has shape ", to_string(scores),
         ", but the boxes of an image are limited to 2^31 - 1");
  }
  if (prototype_.outcome == Outcome::kLowered) return {{kUnknown, 5}, {kUnknown}};
  if (scores.size() == 1) return {{kUnknown}};
  return {{kUnknown, prototype_.outcome == Outcome::kPairs ? 4 : 3}};
}

void SuppressionOperator::forward(const Tensors& inputs, const Tensors& outputs,
                                  Context& context) const {
  SuppressionJob job = prototype_;
  job.boxes = inputs[0];
  job.scores = inputs[1];
  complete(job, inputs);
  const Selection selection = backend(context).suppress(job, context);
  if (job.outcome == Outcome::kLowered) write_scored_boxes(selection, job.boxes, outputs, context);
  const Shape& shape = outputs.back().shape;
  const int64_t rows = int64_t(selection.indices.size()) / (shape.size() > 1 ? shape[1] : 1);
  std::copy(selection.indices.begin(), selection.indices.end(),
            allocate_rows<int64_t>(rows, outputs, outputs.size() - 1, context));
}

Schema suppression_schema(const char* name, const char* doc, std::vector<const char*> domains,
                          Schema::Factory factory) {
  Schema schema;
  schema.name = name;
  schema.doc = doc;
  schema.domains = std::move(domains);
  schema.feature_types = {DType::kFloat32, DType::kFloat16};
  schema.kernel = Kernel::kCpuOnly;
  schema.create = factory;
  return schema;
}

// Rounding any input changes which boxes are kept.
Port boxes_port(std::vector<const char*> dimensions, const char* doc) {
  return Port{"boxes", PortType::kFeature, std::move(dimensions), doc}.at_full_precision();
}

Port real_port(const char* name, std::vector<const char*> dimensions, const char* doc) {
  return Port{name, PortType::kListed, std::move(dimensions), doc}
      .of({DType::kFloat32, DType::kFloat16})
      .at_full_precision();
}

Port indices_port(std::vector<const char*> dimensions, const char* doc) {
  return Port{"indices", PortType::kListed, std::move(dimensions), doc}
      .of({DType::kInt64})
      .listing_rows();
}

Attribute iou_attribute() {
  return float_attribute("iou_threshold", "The overlap at which a box is suppressed.");
}

Attribute score_attribute() {
  return float_attribute("score_threshold", "Only boxes that score more take part.");
}

}  // namespace ortops
