// Multi-scale deformable attention: mmdeploy's node, and ours, which also places and weighs points.
#include <algorithm>
#include <numeric>

#include "backend/backend.h"
#include "ops/common.h"
#include "schema/registry.h"

namespace ortops {
namespace {

int64_t count_points(const Shape& weights) {
  return std::accumulate(weights.begin() + 3, weights.end(), int64_t{1}, known_product);
}

Shape attended_shape(const Shape& value, const Shape& weights) {
  const int64_t channels = known_product(value[2], value[3]);
  if (value[1] > INT32_MAX || channels > INT32_MAX) {
    fail("value has shape ", to_string(value), ", but S and M*D are each limited to 2^31 - 1");
  }
  if (count_points(weights) > kMaxSize) {
    fail("attention_weights has shape ", to_string(weights),
         ", but a head is limited to 2^26 points");
  }
  return {value[0], weights[1], channels};
}

int64_t integer_at(const Tensor& tensor, int64_t index) {
  return tensor.dtype == DType::kInt64 ? tensor.as<int64_t>()[index] : tensor.as<int32_t>()[index];
}

// Each with an even share of the points.
std::vector<AttentionLevel> read_levels(const Tensor& shapes, const Attention& attention) {
  const int64_t count = shapes.shape[0];
  std::vector<AttentionLevel> levels;
  int64_t pixels = 0;
  for (int64_t level = 0; level < count && pixels <= attention.pixels; ++level) {
    const int64_t height = integer_at(shapes, 2 * level);
    const int64_t width = integer_at(shapes, 2 * level + 1);
    if (lesser(height, width) < 0 || greater(height, width) > kMaxCoordinate) {
      fail("row ", level, " of spatial_shapes is [", height, ',', width,
           "], but its sides must be from 0 to 2^30");
    }
    levels.push_back(
        {int32_t(height), int32_t(width), int32_t(pixels), int32_t(attention.points / count)});
    pixels += height * width;
  }
  if (pixels != attention.pixels) {
    fail("spatial_shapes adds up to ", int64_t(levels.size()) < count ? "at least " : "", pixels,
         " pixels, but value has ", attention.pixels);
  }
  return levels;
}

// `attention` has only its settings.
AttentionJob job_of(Attention attention, const Tensor& value, const Tensor& shapes,
                    const Tensor& locations, const Tensor& weights) {
  attention.images = value.shape[0];
  attention.pixels = value.shape[1];
  attention.heads = value.shape[2];
  attention.channels = value.shape[3];
  attention.queries = weights.shape[1];
  attention.points = count_points(weights.shape);
  return {attention, read_levels(shapes, attention), value, locations, weights};
}

class MmcvAttention final : public Operator {
 public:
  explicit MmcvAttention(const Attributes& /*attributes*/) {}

  std::vector<Shape> infer(const Tensors& inputs) const override {
    return {attended_shape(inputs[0].shape, inputs[4].shape)};
  }

  void forward(const Tensors& inputs, const Tensors& outputs, Context& context) const override {
    backend(context).attend(job(inputs), outputs[0], context);
  }

  void backward(const Tensors& inputs, const Tensor& output_gradient, const Tensors& gradients,
                Context& context) const override {
    backend(context).attend_backward(job(inputs), output_gradient,
                                     {gradients[0], gradients[3], gradients[4]}, context);
  }

 private:
  static AttentionJob job(const Tensors& inputs) {
    AttentionJob job = job_of({}, inputs[0], inputs[1], inputs[3], inputs[4]);
    for (size_t level = 0; level < job.levels.size(); ++level) {
      const int64_t start = integer_at(inputs[2], int64_t(level));
      if (start != job.levels[level].start) {
        fail("element ", level, " of level_start_index is ", start, ", but must be ",
             job.levels[level].start, ", the number of pixels on the levels before it");
      }
    }
    return job;
  }
};

class DeformableAttention final : public Operator {
 public:
  explicit DeformableAttention(const Attributes& attributes) {
    settings_.softmax = attributes.flag("softmax");
    settings_.box_scale = attributes.real("box_scale");
    if (attributes.has("points")) listed_ = attributes.integers("points");
  }

  std::vector<Shape> infer(const Tensors& inputs) const override {
    const int64_t levels = inputs[1].shape[0];
    check_points(levels, inputs[3].shape[3]);
    if (inputs[4].present()) check_references(inputs[4].shape, levels);
    return {attended_shape(inputs[0].shape, inputs[3].shape)};
  }

  void forward(const Tensors& inputs, const Tensors& outputs, Context& context) const override {
    AttentionJob job = job_of(settings_, inputs[0], inputs[1], inputs[2], inputs[3]);
    for (size_t level = 0; level < listed_.size(); ++level)
      job.levels[level].points = int32_t(listed_[level]);
    job.references = inputs[4];
    if (job.references.present()) {
      job.attention.reference_levels = job.references.shape[2];
      job.attention.reference_fields = int32_t(job.references.shape[3]);
    }
    backend(context).attend(job, outputs[0], context);
  }

 private:
  void check_points(int64_t levels, int64_t points) const {
    if (listed_.empty()) {
      if (levels == 0 || (is_known(levels) && is_known(points) && points % levels != 0)) {
        fail("a head has ", points, " points, but without attribute points it must have as many ",
             "on each of the ", levels, " levels");
      }
    } else if (differ(int64_t(listed_.size()), levels) ||
               differ(std::accumulate(listed_.begin(), listed_.end(), int64_t{0}), points)) {
      fail("attribute points is ", to_string(AttributeValue(listed_)), ", but must share ", points,
           " points among ", levels, " levels");
    }
  }

  static void check_references(const Shape& shape, int64_t levels) {
    if ((differ(shape[2], 1) && differ(shape[2], levels)) ||
        (differ(shape[3], 2) && differ(shape[3], 4))) {
      fail("references has shape ", to_string(shape), ", but must be [N,Q,R,F], with R = 1 or ",
           levels, " and F = 2 or 4");
    }
  }

  Attention settings_;
  std::vector<int64_t> listed_;
};

Port integer_port(const char* name, std::vector<const char*> dimensions, const char* doc) {
  return Port{name, PortType::kListed, std::move(dimensions), doc}
      .of({DType::kInt64, DType::kInt32})
      .in_cpu_memory();
}

Schema attention_schema(const char* name, const char* doc) {
  Schema schema;
  schema.name = name;
  schema.doc = doc;
  schema.inputs = {
      {"value",
       PortType::kFeature,
       {"N", "S", "M", "D"},
       "The pixels of all the levels, each with M heads of D channels."},
      integer_port("spatial_shapes", {"L", "2"}, "The height and width of each level.")};
  schema.outputs = {{"Y", PortType::kFeature, {"N", "Q", "MD"}, "The heads, side by side."}};
  return schema;
}

Schema mmcv_attention_schema() {
  Schema schema = attention_schema("MMCVMultiScaleDeformableAttention",
                                   "Deformable DETR's weighted sum of samples from several maps.");
  schema.domains = {"mmdeploy", "mmcv"};
  schema.inputs[0].differentiable = true;
  schema.inputs.insert(
      schema.inputs.end(),
      {integer_port("level_start_index", {"L"}, "The number of pixels before each level."),
       Port{"sampling_locations",
            PortType::kGeometry,
            {"N", "Q", "M", "L", "P", "2"},
            "x and y; a level spans 0 to 1."}
           .with_gradient(),
       Port{"attention_weights",
            PortType::kGeometry,
            {"N", "Q", "M", "L", "P"},
            "Used as they are, with no softmax."}
           .with_gradient()});
  schema.attributes = {int_attribute("im2col_step", "Ignored.").optional()};
  schema.atomic_gradients = true;
  schema.create = create<MmcvAttention>;
  return schema;
}

Schema deformable_attention_schema() {
  Schema schema = attention_schema(
      "DeformableAttention", "Deformable attention that can also place and weigh its points.");
  schema.domains = {"ortops"};
  schema.inputs.insert(
      schema.inputs.end(),
      {{"offsets",
        PortType::kGeometry,
        {"N", "Q", "M", "K", "2"},
        "x and y of K points, level after level. With no references, they are the locations."},
       {"attention_weights", PortType::kGeometry, {"N", "Q", "M", "K"}, "Or their logits."},
       Port{"references",
            PortType::kGeometry,
            {"N", "Q", "R", "F"},
            "x and y, or cx, cy, w and h; for each level, or once for all."}
           .optional()});
  schema.attributes = {
      size_pair_attribute("points", "Those of each level. By default, each has K/L.")
          .items(0)
          .optional(),
      flag_attribute("softmax", "1 takes the softmax of the weights over a head's K points.")
          .defaults_to(int64_t{0}),
      float_attribute("box_scale", "Scales the offsets from a box.").defaults_to(0.5F)};
  schema.create = create<DeformableAttention>;
  return schema;
}

const Registration kMmcvAttention(mmcv_attention_schema);
const Registration kDeformableAttention(deformable_attention_schema);

}  // namespace
}  // namespace ortops
