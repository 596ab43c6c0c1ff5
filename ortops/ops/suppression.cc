// The four kinds of non-maximum suppression.
#include <algorithm>
#include <utility>

#include "backend/backend.h"
#include "ops/common.h"
#include "schema/registry.h"

namespace ortops {
namespace {

// Allocates an output whose first size is now known, and fills it.
template <class T>
void write_rows(const std::vector<T>& values, const Tensors& outputs, size_t index,
                Context& context) {
  Tensor output = outputs[index];
  output.shape[0] = int64_t(values.size()) / (output.shape.size() > 1 ? output.shape[1] : 1);
  std::copy(values.begin(), values.end(), static_cast<T*>(context.allocate_output(index, output)));
}

using Kind = SuppressionJob::Kind;

// The base of the four. Their inputs start with boxes and scores, and their outputs end in indices.
class Suppression : public Operator {
 public:
  void forward(const Tensors& inputs, const Tensors& outputs, Context& context) const final {
    const Selection selection = backend(context).suppress(job(inputs), context);
    if (outputs.size() > 1) write_rows(selection.scored_boxes, outputs, 0, context);
    write_rows(selection.indices, outputs, outputs.size() - 1, context);
  }

 protected:
  explicit Suppression(SuppressionJob prototype) : prototype_(std::move(prototype)) {}

  virtual SuppressionJob job(const Tensors& inputs) const {
    SuppressionJob job = prototype_;
    job.boxes = inputs[0];
    job.scores = inputs[1];
    return job;
  }

 private:
  SuppressionJob prototype_;
};

class Nms final : public Suppression {
 public:
  explicit Nms(const Attributes& attributes)
      : Suppression({Kind::kGreedy, attributes.real("iou_threshold"), 0,
                     float(attributes.integer("offset"))}) {}

  std::vector<Shape> infer(const Tensors& /*inputs*/) const override { return {{kUnknown}}; }
};

class SoftNms final : public Suppression {
 public:
  explicit SoftNms(const Attributes& attributes) : Suppression(settings(attributes)) {}

  std::vector<Shape> infer(const Tensors& /*inputs*/) const override {
    return {{kUnknown, 5}, {kUnknown}};
  }

 private:
  static SuppressionJob settings(const Attributes& attributes) {
    const auto decay = SuppressionJob::Decay(attributes.integer("method"));
    const float sigma = attributes.real("sigma");
    if (decay == SuppressionJob::Decay::kGaussian && sigma <= 0) {
      fail("attribute sigma is ", sigma, ", but must be above 0 for the Gaussian method");
    }
    return {Kind::kSoft,
            attributes.real("iou_threshold"),
            attributes.real("min_score"),
            float(attributes.integer("offset")),
            decay,
            sigma};
  }
};

class NmsRotated final : public Suppression {
 public:
  explicit NmsRotated(const Attributes& attributes)
      : Suppression({Kind::kRotated, attributes.real("iou_threshold"),
                     attributes.real("score_threshold")}) {}

  std::vector<Shape> infer(const Tensors& /*inputs*/) const override { return {{kUnknown, 3}}; }
};

class NmsMatch final : public Suppression {
 public:
  explicit NmsMatch(const Attributes& /*attributes*/) : Suppression({Kind::kMatch}) {}

  std::vector<Shape> infer(const Tensors& inputs) const override {
    for (const auto& [name, shape] : {std::pair{"iou_threshold", inputs[2].shape},
                                      std::pair{"score_threshold", inputs[3].shape}}) {
      if (!matches(shape, Shape(shape.size(), 1))) {
        fail(name, " has shape ", to_string(shape), ", but must hold one number");
      }
    }
    return {{kUnknown, 4}};
  }

 private:
  SuppressionJob job(const Tensors& inputs) const override {
    SuppressionJob job = Suppression::job(inputs);
    job.iou_threshold = *inputs[2].as<float>();
    job.score_threshold = *inputs[3].as<float>();
    return job;
  }
};

Schema suppression_schema(const char* name, const char* doc, Schema::Factory factory) {
  Schema schema;
  schema.name = name;
  schema.doc = doc;
  schema.domains = openmmlab_domains();
  schema.feature_types = {DType::kFloat32};
  schema.kernel = Kernel::kCpuOnly;
  schema.create = factory;
  return schema;
}

// For the nodes that only mmdeploy writes.
Schema per_class_schema(const char* name, const char* doc, Schema::Factory factory) {
  Schema schema = suppression_schema(name, doc, factory);
  std::reverse(schema.domains.begin(), schema.domains.end());
  return schema;
}

// Rounding any input changes which boxes are kept.
Port input_port(const char* name, std::vector<const char*> dimensions, const char* doc) {
  return Port{name, PortType::kFeature, std::move(dimensions), doc}.at_full_precision();
}

std::vector<Port> one_class_inputs() {
  return {input_port("boxes", {"N", "4"}, "x1, y1, x2, y2."),
          input_port("scores", {"N"}, "One for each box.")};
}

Port class_scores_port() {
  return input_port("scores", {"B", "classes", "N"}, "One for each class and box.");
}

Port indices_port(std::vector<const char*> dimensions, const char* doc) {
  return Port{"indices", PortType::kInt64, std::move(dimensions), doc}.listing_rows();
}

Port kept_port() { return indices_port({"K"}, "The boxes kept, best first."); }

Attribute iou_attribute() {
  return float_attribute("iou_threshold", "The overlap at which a box is suppressed.");
}

Attribute offset_attribute() { return flag_attribute("offset", "Is added to every side."); }

Schema nms_schema() {
  Schema schema =
      suppression_schema("NonMaxSuppression", "Greedy suppression of upright boxes.", create<Nms>);
  schema.inputs = one_class_inputs();
  schema.outputs = {kept_port()};
  schema.attributes = {iou_attribute(), offset_attribute()};
  return schema;
}

Schema soft_nms_schema() {
  Schema schema = suppression_schema("SoftNonMaxSuppression",
                                     "Suppression that lowers the scores of overlapping boxes.",
                                     create<SoftNms>);
  schema.inputs = one_class_inputs();
  schema.outputs = {{"Y", PortType::kFeature, {"K", "5"}, "x1, y1, x2, y2, final score."},
                    kept_port()};
  schema.attributes = {iou_attribute(), float_attribute("sigma", "The width of the Gaussian."),
                       float_attribute("min_score", "A box that falls below this is dropped."),
                       int_attribute("method", "0 naive, 1 linear, 2 Gaussian.").between(0, 2),
                       offset_attribute()};
  return schema;
}

Schema nms_rotated_schema() {
  Schema schema = per_class_schema("NMSRotated",
                                   "Greedy suppression of rotated boxes, for each image and class.",
                                   create<NmsRotated>);
  schema.inputs = {input_port("boxes", {"B", "N", "5"}, "cx, cy, w, h, radians clockwise."),
                   class_scores_port()};
  schema.outputs = {indices_port({"K", "3"}, "Image, class, box.")};
  schema.attributes = {iou_attribute(),
                       float_attribute("score_threshold", "Only boxes that score more take part.")};
  return schema;
}

Schema nms_match_schema() {
  Schema schema = per_class_schema(
      "NMSMatch", "Which box suppresses which, for each image and class.", create<NmsMatch>);
  schema.inputs = {input_port("boxes", {"B", "N", "4"}, "x1, y1, x2, y2."), class_scores_port(),
                   input_port("iou_threshold", {}, "One number."),
                   input_port("score_threshold", {}, "One number.")};
  schema.outputs = {indices_port({"K", "4"}, "Image, class, kept box, suppressed box.")};
  return schema;
}

const Registration kNms(nms_schema);
const Registration kSoftNms(soft_nms_schema);
const Registration kNmsRotated(nms_rotated_schema);
const Registration kNmsMatch(nms_match_schema);

}  // namespace
}  // namespace ortops
