// Deformable convolution, with and without a mask.
#include <array>

#include "backend/backend.h"
#include "ops/common.h"
#include "schema/registry.h"

namespace ortops {
namespace {

using Pair = std::array<int64_t, 2>;

Pair pair_of(const Attributes& attributes, const char* name) {
  const std::vector<int64_t>& values = attributes.integers(name);
  if (values.size() == 2) return {values[0], values[1]};
  // mmdeploy writes the padding as (h, h, w, w), which is not the order of ONNX's pads.
  if (values.size() != 4 || values[0] != values[1] || values[2] != values[3]) {
    fail("attribute ", name, " is ", to_string(AttributeValue(values)),
         ", but must be [h,w] or [h,h,w,w]");
  }
  return {values[0], values[2]};
}

// `inputs` may end before the bias.
template <bool kModulated>
ConvolutionJob job_of(const Convolution& convolution, const Tensors& inputs) {
  if (!kModulated) return {convolution, inputs[0], inputs[1], {}, inputs[2], {}};
  return {convolution, inputs[0], inputs[1],
          inputs[2],   inputs[3], inputs.size() > 4 ? inputs[4] : Tensor{}};
}

// The built-in takes only planes of the output's size, so larger ones are cut down image by image.
template <bool kModulated>
std::vector<Tensors> built_in_runs(const Tensors& inputs, const Tensor& y) {
  const ConvolutionJob job = job_of<kModulated>({}, inputs);
  const auto fits = [&](const Tensor& tensor) {
    return !tensor.present() || (tensor.shape[2] == y.shape[2] && tensor.shape[3] == y.shape[3]);
  };
  const int64_t step = fits(job.offsets) && fits(job.mask) ? y.shape[0] : 1;
  std::vector<Tensors> runs;
  for (int64_t image = 0; image < y.shape[0]; image += step) {
    const auto part = [&](const Tensor& tensor, const Shape& planes) -> Tensor {
      if (!tensor.present()) return {};
      return {tensor.as<char>() + int64_t(tensor.bytes()) / y.shape[0] * image,
              tensor.dtype,
              {step, tensor.shape[1], planes[2], planes[3]}};
    };
    runs.push_back({part(job.features, job.features.shape), job.weights, part(job.offsets, y.shape),
                    job.bias, part(job.mask, y.shape), part(y, y.shape)});
  }
  return runs;
}

template <bool kModulated>
Delegation as_deform_conv(const Attributes& attributes) {
  const auto [height, width] = pair_of(attributes, "padding");
  return {"DeformConv",
          19,
          "1.25",
          {{"strides", attributes.integers("stride")},
           {"dilations", attributes.integers("dilation")},
           {"pads", std::vector<int64_t>{height, width, height, width}},
           {"group", attributes.integer("groups")},
           {"offset_group", attributes.integer("deform_groups")}},
          5,
          built_in_runs<kModulated>};
}

ConvolutionAxis axis_of(const Attributes& attributes, size_t axis) {
  return {pair_of(attributes, "stride")[axis], pair_of(attributes, "padding")[axis],
          pair_of(attributes, "dilation")[axis]};
}

// DyHead passes planes that are too large, of which the original reads the leading values.
void check_planes(const char* name, const Shape& found, const Shape& needed) {
  const auto is_below = [&](size_t axis) {
    return is_known(found[axis]) && found[axis] < needed[axis];
  };
  if (differ(found[1], needed[1]) || is_below(2) || is_below(3)) {
    fail(name, " has shape ", to_string(found), ", but must be ", to_string(needed),
         ", or have larger planes");
  }
}

template <bool kModulated>
class DeformConv final : public Operator {
 public:
  explicit DeformConv(const Attributes& attributes)
      : convolution_{axis_of(attributes, 0), axis_of(attributes, 1), attributes.integer("groups"),
                     attributes.integer("deform_groups")},
        delegation_(as_deform_conv<kModulated>(attributes)) {}

  std::vector<Shape> infer(const Tensors& inputs) const override {
    const Shape& x = inputs[0].shape;
    const Shape& weights = inputs[kModulated ? 3 : 2].shape;
    check_map_sides(inputs[0]);
    check_groups(x, weights);
    if (!is_known(weights[2]) || !is_known(weights[3]))
      return {{x[0], weights[0], kUnknown, kUnknown}};
    const int64_t taps = count_taps(weights);
    const Shape y = {x[0], weights[0], output_side(convolution_.y, x, weights, 2),
                     output_side(convolution_.x, x, weights, 3)};
    check_size("Y", y);
    check_planes("offset", inputs[1].shape, {x[0], 2 * taps, y[2], y[3]});
    if (kModulated) check_planes("mask", inputs[2].shape, {x[0], taps, y[2], y[3]});
    check_bordered_map(x, y);
    return {y};
  }

  void forward(const Tensors& inputs, const Tensors& outputs, Context& context) const override {
    backend(context).convolve(job_of<kModulated>(convolution_, inputs), outputs[0], context);
  }

  const Delegation* delegation() const override { return &delegation_; }

 private:
  void check_groups(const Shape& x, const Shape& weights) const {
    const auto divides = [](int64_t groups, int64_t size) {
      return !is_known(size) || size % groups == 0;
    };
    if (!divides(convolution_.groups, x[1]) || !divides(convolution_.offset_groups, x[1])) {
      fail("X has ", x[1], " channels, but must have a multiple of groups = ", convolution_.groups,
           " and of deform_groups = ", convolution_.offset_groups);
    }
    if (!divides(convolution_.groups, weights[0]) ||
        (is_known(x[1]) && differ(weights[1], x[1] / convolution_.groups))) {
      fail("W has shape ", to_string(weights),
           ", but must be [M,C/groups,kh,kw], with M a multiple of groups = ", convolution_.groups,
           ", for X of shape ", to_string(x));
    }
  }

  int64_t count_taps(const Shape& weights) const {
    const int64_t kernel = weights[2] * weights[3];
    if (kernel < 1 || kernel > kMaxSize) {
      fail("W has shape ", to_string(weights), ", but its kernel must have from 1 to 2^26 taps");
    }
    return convolution_.offset_groups * kernel;
  }

  static int64_t output_side(const ConvolutionAxis& along, const Shape& x, const Shape& weights,
                             size_t axis) {
    const int64_t growth = 2 * along.padding - along.dilation * (weights[axis] - 1);
    if (!is_known(x[axis])) return growth == 0 && along.stride == 1 ? x[axis] : kUnknown;
    if (x[axis] + growth < 1) {
      fail("X has shape ", to_string(x),
           ", but must with its padding hold the dilated kernel of W, ", to_string(weights));
    }
    return (x[axis] + growth - 1) / along.stride + 1;
  }

  Convolution convolution_;
  Delegation delegation_;
};

Schema convolution_schema(const char* name, const char* doc) {
  Schema schema;
  schema.name = name;
  schema.doc = doc;
  schema.domains = openmmlab_and_own_domains();
  schema.kernel = Kernel::kDelegatedOnCuda;
  schema.inputs = {planar_features_port(),
                   {"offset",
                    PortType::kGeometry,
                    {"N", "2DK", "Ho", "Wo"},
                    "y and x for each of D offset groups and K taps."}};
  schema.outputs = {{"Y", PortType::kFeature, {"N", "M", "Ho", "Wo"}, "The result."}};
  schema.attributes = {
      size_pair_attribute("stride", "Down and across.").or_one_number(),
      size_pair_attribute("padding", "[h,w], or [h,h,w,w].").at_least(0).items(0).or_one_number(),
      size_pair_attribute("dilation", "Down and across.").or_one_number(),
      size_attribute("groups", "Groups of channels, as in Conv."),
      size_attribute("deform_groups", "D: groups of input channels that share offsets.")
          .also_spelt({"deformable_groups"})};
  return schema;
}

Port weights_port() {
  return {"W", PortType::kFeature, {"M", "C/groups", "kh", "kw"}, "The weights."};
}

Schema deform_conv_schema() {
  Schema schema =
      convolution_schema("MMCVDeformConv2d", "Convolution whose taps learned offsets move.");
  schema.inputs.push_back(weights_port());
  schema.attributes.push_back(int_attribute("bias", "Ignored.").optional());
  schema.attributes.push_back(int_attribute("im2col_step", "Ignored.").optional());
  schema.create = create<DeformConv<false>>;
  return schema;
}

Schema modulated_deform_conv_schema() {
  Schema schema = convolution_schema("MMCVModulatedDeformConv2d",
                                     "Deformable convolution whose taps a mask also weighs.");
  schema.inputs.push_back(
      {"mask", PortType::kGeometry, {"N", "DK", "Hm", "Wm"}, "Used as it is, with no sigmoid."});
  schema.inputs.push_back(weights_port());
  schema.inputs.push_back(Port{"B", PortType::kFeature, {"M"}, "The bias."}.optional());
  schema.create = create<DeformConv<true>>;
  return schema;
}

const Registration kDeformConv(deform_conv_schema);
const Registration kModulatedDeformConv(modulated_deform_conv_schema);

}  // namespace
}  // namespace ortops
