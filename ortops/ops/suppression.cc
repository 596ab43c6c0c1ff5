// The four kinds of non-maximum suppression.
#include <algorithm>
#include <utility>

#include "cpu/suppress.h"
#include "ops/common.h"
#include "ops/registry.h"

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

class Nms final : public Operator {
 public:
  explicit Nms(const Attributes& attributes)
      : iou_threshold_(attributes.real("iou_threshold")),
        offset_(float(attributes.integer("offset"))) {}

  std::vector<Shape> infer(const Tensors& /*inputs*/) const override { return {{kUnknown}}; }

  void forward(const Tensors& inputs, const Tensors& outputs, Context& context) const override {
    write_rows(cpu::nms(inputs[0], inputs[1], iou_threshold_, offset_), outputs, 0, context);
  }

 private:
  float iou_threshold_;
  float offset_;
};

class SoftNms final : public Operator {
 public:
  explicit SoftNms(const Attributes& attributes)
      : settings_{cpu::SoftNms::Method(attributes.integer("method")),
                  attributes.real("iou_threshold"), attributes.real("sigma"),
                  attributes.real("min_score"), float(attributes.integer("offset"))} {
    if (settings_.method == cpu::SoftNms::Method::kGaussian && settings_.sigma <= 0) {
      fail("attribute sigma is ", settings_.sigma, ", but must be above 0 for the Gaussian method");
    }
  }

  std::vector<Shape> infer(const Tensors& /*inputs*/) const override {
    return {{kUnknown, 5}, {kUnknown}};
  }

  void forward(const Tensors& inputs, const Tensors& outputs, Context& context) const override {
    const cpu::Detections detections = cpu::soft_nms(inputs[0], inputs[1], settings_);
    write_rows(detections.rows, outputs, 0, context);
    write_rows(detections.indices, outputs, 1, context);
  }

 private:
  cpu::SoftNms settings_;
};

class NmsRotated final : public Operator {
 public:
  explicit NmsRotated(const Attributes& attributes)
      : iou_threshold_(attributes.real("iou_threshold")),
        score_threshold_(attributes.real("score_threshold")) {}

  std::vector<Shape> infer(const Tensors& /*inputs*/) const override { return {{kUnknown, 3}}; }

  void forward(const Tensors& inputs, const Tensors& outputs, Context& context) const override {
    write_rows(cpu::nms_rotated(inputs[0], inputs[1], iou_threshold_, score_threshold_, context),
               outputs, 0, context);
  }

 private:
  float iou_threshold_;
  float score_threshold_;
};

class NmsMatch final : public Operator {
 public:
  explicit NmsMatch(const Attributes& /*attributes*/) {}

  std::vector<Shape> infer(const Tensors& inputs) const override {
    for (const auto& [name, shape] : {std::pair{"iou_threshold", inputs[2].shape},
                                      std::pair{"score_threshold", inputs[3].shape}}) {
      if (!matches(shape, Shape(shape.size(), 1))) {
        fail(name, " has shape ", to_string(shape), ", but must hold one number");
      }
    }
    return {{kUnknown, 4}};
  }

  void forward(const Tensors& inputs, const Tensors& outputs, Context& context) const override {
    write_rows(cpu::nms_match(inputs[0], inputs[1], *inputs[2].as<float>(), *inputs[3].as<float>(),
                              context),
               outputs, 0, context);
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

Port kept_port() { return {"indices", PortType::kInt64, {"K"}, "The boxes kept, best first."}; }

Attribute iou_attribute() {
  return float_attribute("iou_threshold", "The overlap at which a box is suppressed.");
}

Attribute offset_attribute() { return flag_attribute("offset", "Is added to every side."); }

}  // namespace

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
  schema.outputs = {{"indices", PortType::kInt64, {"K", "3"}, "Image, class, box."}};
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
  schema.outputs = {
      {"indices", PortType::kInt64, {"K", "4"}, "Image, class, kept box, suppressed box."}};
  return schema;
}

}  // namespace ortops
