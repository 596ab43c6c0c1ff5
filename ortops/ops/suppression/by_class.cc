// The nodes whose boxes have a score for each class: mmdeploy's, and the twin of the standard one.
#include "ops/suppression/suppression_operator.h"
#include "schema/registry.h"

namespace ortops {
namespace {

void check_one_number(const char* name, const Tensor& input) {
  if (!matches(input.shape, Shape(input.shape.size(), 1))) {
    fail(name, " has shape ", to_string(input.shape), ", but must hold one number");
  }
}

class NmsRotated final : public SuppressionOperator {
 public:
  explicit NmsRotated(const Attributes& attributes) {
    prototype().layout = BoxLayout::kRotated;
    prototype().iou_threshold = attributes.real("iou_threshold");
    prototype().score_threshold = attributes.real("score_threshold");
  }

 private:
  void complete(SuppressionJob& /*job*/, const Tensors& /*inputs*/) const override {}
};

class NmsMatch final : public SuppressionOperator {
 public:
  explicit NmsMatch(const Attributes& /*attributes*/) {
    prototype().outcome = SuppressionJob::Outcome::kPairs;
  }

  std::vector<Shape> infer(const Tensors& inputs) const override {
    check_one_number("iou_threshold", inputs[2]);
    check_one_number("score_threshold", inputs[3]);
    return SuppressionOperator::infer(inputs);
  }

 private:
  void complete(SuppressionJob& job, const Tensors& inputs) const override {
    job.iou_threshold = reals<float>(inputs[2])[0];
    job.score_threshold = reals<float>(inputs[3])[0];
  }
};

// As in ONNX Runtime, an empty setting counts as omitted, and of several numbers the first counts.
class StandardNms final : public SuppressionOperator {
 public:
  explicit StandardNms(const Attributes& attributes) {
    prototype().layout =
        attributes.flag("center_point_box") ? BoxLayout::kCentres : BoxLayout::kAnyCorners;
  }

 private:
  void complete(SuppressionJob& job, const Tensors& inputs) const override {
    job.most_kept = inputs[2].size() > 0 ? *inputs[2].as<int64_t>() : 0;
    if (inputs[3].size() > 0) job.iou_threshold = reals<float>(inputs[3])[0];
    if (inputs[4].size() > 0) job.score_threshold = reals<float>(inputs[4])[0];
    if (!(job.iou_threshold >= 0 && job.iou_threshold <= 1)) {
      fail("iou_threshold is ", job.iou_threshold, ", but must be from 0 to 1");
    }
  }
};

Port class_scores_port() {
  return real_port("scores", {"B", "classes", "N"}, "One for each class and box.");
}

Port kept_rows_port() { return indices_port({"K", "3"}, "Image, class, box."); }

// Only mmdeploy writes these two.
Schema nms_rotated_schema() {
  Schema schema = suppression_schema(
      "NMSRotated", "Greedy suppression of rotated boxes, for each image and class.",
      {"mmdeploy", "mmcv"}, create<NmsRotated>);
  schema.inputs = {boxes_port({"B", "N", "5"}, "cx, cy, w, h, radians clockwise."),
                   class_scores_port()};
  schema.outputs = {kept_rows_port()};
  schema.attributes = {iou_attribute(), score_attribute()};
  return schema;
}

Schema nms_match_schema() {
  Schema schema =
      suppression_schema("NMSMatch", "Which box suppresses which, for each image and class.",
                         {"mmdeploy", "mmcv"}, create<NmsMatch>);
  schema.inputs = {boxes_port({"B", "N", "4"}, "x1, y1, x2, y2."), class_scores_port(),
                   real_port("iou_threshold", {}, "One number."),
                   real_port("score_threshold", {}, "One number.")};
  schema.outputs = {indices_port({"K", "4"}, "Image, class, kept box, suppressed box.")};
  return schema;
}

Schema standard_nms_schema() {
  Schema schema =
      suppression_schema("StandardNMS", "ONNX's own NonMaxSuppression, for each image and class.",
                         {"ortops"}, create<StandardNms>);
  schema.inputs = {
      boxes_port({"B", "N", "4"}, "Two opposite corners; or the centre and the sides."),
      class_scores_port(),
      Port{"max_output_boxes_per_class",
           PortType::kListed,
           {},
           "One number. Without it, none is kept."}
          .of({DType::kInt64})
          .optional(),
      real_port("iou_threshold", {}, "One number from 0 to 1; by default 0.").optional(),
      real_port("score_threshold", {}, "One number. Only boxes that score more take part.")
          .optional()};
  schema.outputs = {kept_rows_port()};
  schema.outputs[0].name = "selected_indices";
  schema.attributes = {
      flag_attribute("center_point_box", "1 takes centres and sides.").defaults_to(int64_t{0})};
  return schema;
}

const Registration kNmsRotated(nms_rotated_schema);
const Registration kNmsMatch(nms_match_schema);
const Registration kStandardNms(standard_nms_schema);

}  // namespace
}  // namespace ortops
