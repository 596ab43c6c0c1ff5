// Deformable convolution, with and without a mask.
#include <array>

#include "ops/delegated/delegated.h"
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

Delegation as_deform_conv(const Attributes& attributes, std::vector<int> inputs) {
  const auto [height, width] = pair_of(attributes, "padding");
  return {"DeformConv",
          19,
          "1.25",
          {"T"},
          {{"strides", attributes.integers("stride")},
           {"dilations", attributes.integers("dilation")},
           {"pads", std::vector<int64_t>{height, width, height, width}},
           {"group", attributes.integer("groups")},
           {"offset_group", attributes.integer("deform_groups")}},
          std::move(inputs)};
}

template <bool kModulated>
class DeformConv final : public DelegatedOperator {
 public:
  // The built-in's inputs are X, W, offset, B and mask.
  explicit DeformConv(const Attributes& attributes)
      : DelegatedOperator(as_deform_conv(
            attributes, kModulated ? std::vector{0, 3, 1, 4, 2} : std::vector{0, 2, 1, -1, -1})),
        stride_(pair_of(attributes, "stride")),
        padding_(pair_of(attributes, "padding")),
        dilation_(pair_of(attributes, "dilation")),
        groups_(attributes.integer("groups")),
        deform_groups_(attributes.integer("deform_groups")) {}

  std::vector<Shape> infer(const Tensors& inputs) const override {
    const Shape& x = inputs[0].shape;
    const Shape& offset = inputs[1].shape;
    const Shape& weights = inputs[kModulated ? 3 : 2].shape;
    check_map_sides(inputs[0]);
    check_groups(x, weights);
    if (is_known(weights[2]) && is_known(weights[3])) {
      const int64_t taps = count_taps(weights);
      const Shape expected = {x[0], 2 * taps, output_side(x, weights, 0),
                              output_side(x, weights, 1)};
      if (!matches(offset, expected)) {
        fail("offset has shape ", to_string(offset), ", but must be ", to_string(expected));
      }
      if (kModulated && differ(inputs[2].shape[1], taps)) {
        fail("mask has shape ", to_string(inputs[2].shape), ", but must have ", taps, " channels");
      }
    }
    return {{x[0], weights[0], offset[2], offset[3]}};
  }

  void forward(const Tensors& inputs, const Tensors& outputs, Context& context) const override {
    DelegatedOperator::forward(inputs, outputs, context);
    check_magnitudes("offset", inputs[1], float(kMaxCoordinate), context);
  }

 private:
  void check_groups(const Shape& x, const Shape& weights) const {
    const auto divides = [](int64_t groups, int64_t size) {
      return !is_known(size) || size % groups == 0;
    };
    if (!divides(groups_, x[1]) || !divides(deform_groups_, x[1])) {
      fail("X has ", x[1], " channels, but must have a multiple of groups = ", groups_,
           " and of deform_groups = ", deform_groups_);
    }
    if (!divides(groups_, weights[0]) || (is_known(x[1]) && differ(weights[1], x[1] / groups_))) {
      fail("W has shape ", to_string(weights),
           ", but must be [M,C/groups,kh,kw], with M a multiple of groups = ", groups_,
           ", for X of shape ", to_string(x));
    }
  }

  int64_t count_taps(const Shape& weights) const {
    const int64_t kernel = weights[2] * weights[3];
    if (kernel < 1 || kernel > kMaxSize) {
      fail("W has shape ", to_string(weights), ", but its kernel must have from 1 to 2^26 taps");
    }
    return deform_groups_ * kernel;
  }

  int64_t output_side(const Shape& x, const Shape& weights, size_t axis) const {
    if (!is_known(x[2 + axis])) return kUnknown;
    const int64_t room =
        x[2 + axis] + 2 * padding_[axis] - dilation_[axis] * (weights[2 + axis] - 1) - 1;
    if (room < 0) {
      fail("X has shape ", to_string(x),
           ", but must with its padding hold the dilated kernel of W, ", to_string(weights));
    }
    return room / stride_[axis] + 1;
  }

  Pair stride_;
  Pair padding_;
  Pair dilation_;
  int64_t groups_;
  int64_t deform_groups_;
};

Schema convolution_schema(const char* name, const char* doc) {
  Schema schema = delegated_schema(name, doc, "M");
  schema.inputs.push_back(Port{"offset",
                               PortType::kFeature,
                               {"N", "2DK", "Ho", "Wo"},
                               "y and x for each of D offset groups and K taps."}
                              .at_full_precision());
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
      {"mask", PortType::kFeature, {"N", "DK", "Ho", "Wo"}, "Used as it is, with no sigmoid."});
  schema.inputs.push_back(weights_port());
  schema.inputs.push_back(Port{"B", PortType::kFeature, {"M"}, "The bias."}.optional());
  schema.create = create<DeformConv<true>>;
  return schema;
}

const Registration kDeformConv(deform_conv_schema);
const Registration kModulatedDeformConv(modulated_deform_conv_schema);

}  // namespace
}  // namespace ortops
