// The nodes whose boxes have one score each: mmcv's, and ours, which also take labels.
#include "ops/suppression/suppression_operator.h"
#include "schema/registry.h"

namespace ortops {
namespace {

class ByLabel : public SuppressionOperator {
 protected:
  explicit ByLabel(const Attributes& attributes) {
    prototype().iou_threshold = attributes.real("iou_threshold");
    if (attributes.has("offset")) prototype().offset = float(attributes.integer("offset"));
  }

 private:
  void complete(SuppressionJob& job, const Tensors& inputs) const final {
    if (inputs.size() > 2) job.labels = inputs[2];
  }
};

template <bool kNanIsBest>
struct Nms final : ByLabel {
  explicit Nms(const Attributes& attributes) : ByLabel(attributes) {
    prototype().nan_is_best = kNanIsBest;
  }
};

struct NmsRotated final : ByLabel {
  explicit NmsRotated(const Attributes& attributes) : ByLabel(attributes) {
    prototype().layout = BoxLayout::kRotated;
    prototype().score_threshold = attributes.real("score_threshold");
  }
};

struct SoftNms final : ByLabel {
  explicit SoftNms(const Attributes& attributes) : ByLabel(attributes) {
    SuppressionJob& job = prototype();
    job.outcome = SuppressionJob::Outcome::kLowered;
    job.score_threshold = attributes.real("min_score");
    job.decay = SuppressionJob::Decay(attributes.integer("method"));
    job.sigma = attributes.real("sigma");
    if (job.decay == SuppressionJob::Decay::kGaussian && job.sigma <= 0) {
      fail("attribute sigma is ", job.sigma, ", but must be above 0 for the Gaussian method");
    }
  }
};

Schema plain_schema(const char* name, const char* doc, Schema::Factory factory) {
  Schema schema = suppression_schema(name, doc, openmmlab_domains(), factory);
  schema.inputs = {boxes_port({"N", "4"}, "x1, y1, x2, y2."),
                   real_port("scores", {"N"}, "One for each box.")};
  schema.outputs = {indices_port({"K"}, "The boxes kept, best first.")};
  schema.attributes = {iou_attribute()};
  return schema;
}

// PyTorch models often hold labels as a column of their detections, in floating point.
Schema with_labels(Schema schema) {
  schema.domains = {"ortops"};
  schema.inputs.push_back(
      Port{"labels", PortType::kListed, {"N"}, "Only boxes of one label affect each other."}
          .of({DType::kInt64, DType::kInt32, DType::kFloat32, DType::kFloat16})
          .optional());
  return schema;
}

Attribute offset_attribute() { return flag_attribute("offset", "Is added to every side."); }

Schema nms_schema() {
  Schema schema =
      plain_schema("NonMaxSuppression", "Greedy suppression of upright boxes.", create<Nms<false>>);
  schema.attributes.push_back(offset_attribute());
  return schema;
}

Schema soft_nms_schema() {
  Schema schema =
      plain_schema("SoftNonMaxSuppression",
                   "Suppression that lowers the scores of overlapping boxes.", create<SoftNms>);
  schema.outputs.insert(schema.outputs.begin(),
                        {"Y", PortType::kFeature, {"K", "5"}, "x1, y1, x2, y2, final score."});
  schema.attributes = {iou_attribute(), float_attribute("sigma", "The width of the Gaussian."),
                       float_attribute("min_score", "A box that falls below this is dropped."),
                       int_attribute("method", "0 naive, 1 linear, 2 Gaussian.").between(0, 2),
                       offset_attribute()};
  return schema;
}

Schema batched_nms_schema() {
  Schema schema = with_labels(plain_schema(
      "BatchedNMS", "torchvision's greedy suppression of upright boxes.", create<Nms<true>>));
  schema.feature_types.push_back(DType::kFloat64);
  schema.inputs[1].dtypes.push_back(DType::kFloat64);
  return schema;
}

Schema batched_nms_rotated_schema() {
  Schema schema = with_labels(plain_schema("BatchedNMSRotated",
                                           "Greedy suppression of rotated boxes, by their labels.",
                                           create<NmsRotated>));
  schema.inputs[0] = boxes_port({"N", "5"}, "cx, cy, w, h, radians clockwise.");
  schema.attributes.push_back(score_attribute());
  return schema;
}

Schema batched_soft_nms_schema() {
  Schema schema = with_labels(soft_nms_schema());
  schema.name = "BatchedSoftNMS";
  schema.doc = "Suppression that lowers the scores of overlapping boxes, by their labels.";
  return schema;
}

const Registration kNms(nms_schema);
const Registration kSoftNms(soft_nms_schema);
const Registration kBatchedNms(batched_nms_schema);
const Registration kBatchedNmsRotated(batched_nms_rotated_schema);
const Registration kBatchedSoftNms(batched_soft_nms_schema);

}  // namespace
}  // namespace ortops
