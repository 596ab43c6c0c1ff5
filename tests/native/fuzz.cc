// libFuzzer's target. It follows the schemas most of the time, so that it gets past validation and
// into the kernels, with hostile values everywhere.
#include <fuzzer/FuzzedDataProvider.h>

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>
#include <utility>

#include "capi/tuning.h"
#include "request.h"
#include "schema/registry.h"

namespace {

using ortops::AttributeType;
using ortops::DType;

template <class T>
void append(std::vector<char>& bytes, T value) {
  bytes.insert(bytes.end(), reinterpret_cast<char*>(&value), reinterpret_cast<char*>(&value + 1));
}

std::vector<char> terminated(const char* text) { return {text, text + std::strlen(text) + 1}; }

class Generator {
 public:
  Generator(const uint8_t* data, size_t size) : input_(data, size) {}

  bool rarely() { return input_.ConsumeIntegral<uint8_t>() >= 250; }
  int64_t between(int64_t low, int64_t high) { return input_.ConsumeIntegralInRange(low, high); }

  Request request(const ortops::Schema& schema) {
    Request request;
    request.name = terminated(schema.name);
    for (const ortops::Attribute& declared : schema.attributes) {
      if (!rarely() && (declared.required || input_.ConsumeBool()))
        request.attributes.push_back(attribute(declared));
    }
    request.output_count =
        int32_t(rarely() ? between(-1, 3) : between(1, int64_t(schema.outputs.size())));
    request.threads = int32_t(between(1, 3));
    const DType feature =
        schema.feature_types[size_t(between(0, int64_t(schema.feature_types.size()) - 1))];
    const int64_t extra =
        schema.inputs.back().arity == ortops::Arity::kVariadic ? between(0, 1) : 0;
    for (size_t index = 0; index < schema.inputs.size() + size_t(extra); ++index) {
      request.inputs.push_back(input(schema.input(index), feature));
    }
    if (!rarely()) make_sizes_agree(schema, request);
    if (rarely()) request.inputs.resize(size_t(between(0, 6)));
    return request;
  }

  // Geometry comes from the fuzzer. Features repeat a few values, so that maps can be large.
  void fill(OwnedTensor& tensor, size_t fresh_values) {
    const size_t bytes = tensor.size_in_bytes();
    tensor.bytes.clear();
    tensor.bytes.reserve(bytes);
    for (size_t index = 0; index < fresh_values && tensor.bytes.size() < bytes; ++index) {
      const double value = real();
      if (DType(tensor.dtype) == DType::kFloat16) {
        append(tensor.bytes, ortops::to_half(float(value)));
      } else if (DType(tensor.dtype) == DType::kFloat64) {
        append(tensor.bytes, value);
      } else if (DType(tensor.dtype) == DType::kInt64) {
        append(tensor.bytes, int64_t(ortops::clamped(value, -0x1p63, 0x1p62)));
      } else if (DType(tensor.dtype) == DType::kInt32) {
        append(tensor.bytes, int32_t(ortops::clamped(value, -0x1p31, 0x1p30)));
      } else {
        append(tensor.bytes, float(value));
      }
    }
    size_t filled = tensor.bytes.size();
    tensor.bytes.resize(bytes);
    for (; filled < bytes; filled *= 2) {
      std::memcpy(&tensor.bytes[filled], tensor.bytes.data(), std::min(filled, bytes - filled));
    }
  }

 private:
  void reshape(OwnedTensor& tensor, std::vector<int64_t> shape) {
    tensor.shape = std::move(shape);
    if (tensor.dtype != 0) fill(tensor, 64);
  }

  static std::vector<char> bytes_of(const std::vector<int64_t>& values) {
    std::vector<char> bytes;
    for (const int64_t value : values) append(bytes, value);
    return bytes;
  }

  // Chance would almost never meet the rules that the schemas' dimensions do not express.
  void make_sizes_agree(const ortops::Schema& schema, Request& request) {
    if (std::strstr(schema.name, "DeformConv") != nullptr) agree_on_convolution(request);
    if (std::strstr(schema.name, "Attention") != nullptr) agree_on_levels(request);
  }

  void agree_on_convolution(Request& request) {
    const int64_t groups = between(1, 3);
    const int64_t offset_groups = between(1, 2);
    const std::vector<int64_t> x = {between(1, 2), groups * offset_groups * between(1, 19),
                                    between(1, 9), between(1, 20)};
    const std::vector<int64_t> weights = {groups * between(1, 8), x[1] / groups, between(1, 3),
                                          between(1, 3)};
    const std::vector<int64_t> padding = {between(0, 2), between(0, 2)};
    const auto integers = [](const char* name, const std::vector<int64_t>& values) {
      const AttributeType type = values.size() > 1 ? AttributeType::kInts : AttributeType::kInt;
      return OwnedAttribute{terminated(name), int32_t(type), int32_t(values.size()),
                            bytes_of(values)};
    };
    request.attributes = {integers("groups", {groups}), integers("deform_groups", {offset_groups}),
                          integers("padding", padding),
                          integers("stride", {integer(1, 2), integer(1, 2)}),
                          integers("dilation", {integer(1, 2)})};
    // Planes that are too small are refused, and larger ones are read in part.
    const auto planes = [&](int64_t each) {
      return std::vector{x[0], each * offset_groups * weights[2] * weights[3],
                         x[2] + 2 * padding[0] - weights[2] + 1 + (x[2] < 3 ? 2 : 0),
                         x[3] + 2 * padding[1] - weights[3] + 1 + (x[3] < 3 ? 2 : 0)};
    };
    std::vector<OwnedTensor>& inputs = request.inputs;
    const bool is_modulated = inputs.size() > 3;
    reshape(inputs[0], x);
    reshape(inputs[1], planes(2));
    reshape(inputs[is_modulated ? 3 : 2], weights);
    if (!is_modulated) return;
    reshape(inputs[2], planes(1));
    reshape(inputs[4], {weights[0]});
  }

  void agree_on_levels(Request& request) {
    std::vector<int64_t> sides;
    std::vector<int64_t> starts;
    int64_t pixels = 0;
    for (int64_t left = between(1, 4); left > 0; --left) {
      sides.insert(sides.end(), {between(0, 5), between(0, 5)});
      starts.push_back(std::exchange(pixels, pixels + sides.back() * sides[sides.size() - 2]));
    }
    const auto levels = int64_t(starts.size());
    const int64_t images = between(1, 2);
    const int64_t queries = input_.ConsumeBool() ? pixels : between(0, 3);
    const int64_t heads = between(1, 5);
    const int64_t points = between(0, 6);
    std::vector<OwnedTensor>& inputs = request.inputs;
    reshape(inputs[0], {images, pixels, heads, between(0, 40)});
    inputs[1] = {int32_t(DType::kInt64), 0, {levels, 2}, bytes_of(sides)};
    if (request.name != terminated("DeformableAttention")) {
      inputs[2] = {int32_t(DType::kInt64), 0, {levels}, bytes_of(starts)};
      reshape(inputs[3], {images, queries, heads, levels, points, 2});
      return reshape(inputs[4], {images, queries, heads, levels, points});
    }
    reshape(inputs[2], {images, queries, heads, levels * points, 2});
    reshape(inputs[3], {images, queries, heads, levels * points});
    reshape(inputs[4], {images, queries, input_.ConsumeBool() ? levels : 1, 2 * between(1, 2)});
  }

  int64_t integer(int64_t low, int64_t high) {
    if (!rarely()) return between(low, high);
    return input_.PickValueInArray<int64_t>({-1, 0, 9, 33, 65, 1 << 26, INT32_MAX, int64_t{1} << 31,
                                             int64_t{1} << 40, INT64_MAX, INT64_MIN});
  }

  double real() {
    const auto kind = input_.ConsumeIntegral<uint8_t>();
    if (kind < 200) return kind / 4.0 * (kind % 7 == 0 ? -1 : 1);
    if (kind < 230)
      return std::ldexp(double(input_.ConsumeIntegral<int8_t>()), int(between(-30, 30)));
    if (kind < 240) return input_.ConsumeFloatingPoint<double>();
    return input_.PickValueInArray<double>(
        {NAN, INFINITY, -INFINITY, 3e9, -3e9, FLT_MAX, -FLT_MAX, 0x1p30, -0x1p30, 1e-42});
  }

  OwnedAttribute attribute(const ortops::Attribute& declared) {
    OwnedAttribute item{terminated(declared.name),
                        rarely() ? int32_t(between(0, 8)) : int32_t(declared.type),
                        1,
                        {}};
    const auto type = AttributeType(item.type);
    if (type == AttributeType::kString) {
      const auto& choices = declared.choices;
      const std::string text =
          declared.type != type || rarely()
              ? input_.ConsumeRandomLengthString(50)
              : std::get<std::string>(choices[size_t(between(0, int64_t(choices.size()) - 1))]);
      return {item.name, item.type, int32_t(text.size()), {text.begin(), text.end()}};
    }
    if (type == AttributeType::kInts) item.count = rarely() ? int32_t(between(0, 5)) : 2;
    if (type == AttributeType::kFloats)
      item.count = rarely() ? int32_t(between(0, 20)) : int32_t(between(1, 2));
    for (int32_t k = 0; k < item.count; ++k) {
      if (type == AttributeType::kFloat || type == AttributeType::kFloats) {
        append(item.values, input_.ConsumeBool() ? float(real()) : 1.0F);
      } else {
        append(item.values,
               integer(int64_t(std::fmax(declared.low, 0)), int64_t(std::fmin(declared.high, 7))));
      }
    }
    return item;
  }

  int64_t size(const std::string& name) {
    if (rarely()) return between(0, 6);
    if (name.find_first_not_of("0123456789") == std::string::npos) return std::stoll(name);
    if (name.back() == '*' || sizes_.count(name) == 0) {
      sizes_[name] = between(1, name == "C" || name[0] == 'W' ? 40 : name[0] == 'H' ? 12 : 4);
      // Some strategies pay only for many boxes, or on a tall map.
      if ((name == "R" || name == "H" || (name == "N" && sizes_.count("C") == 0)) &&
          between(0, 7) == 7)
        sizes_[name] *= 14;
    }
    return sizes_[name];
  }

  OwnedTensor input(const ortops::Port& port, DType feature) {
    if (port.arity == ortops::Arity::kOptional && input_.ConsumeBool()) return {};
    const std::vector<DType> dtypes = allowed_dtypes(port, feature);
    OwnedTensor tensor;
    tensor.dtype =
        int32_t(rarely() ? DType::kInt32 : dtypes[size_t(between(0, int64_t(dtypes.size()) - 1))]);
    tensor.channels_last = port.any_layout ? input_.ConsumeBool() : rarely();
    std::vector<const char*> names = port.dimensions;
    if (names.empty() || rarely())
      names.assign(size_t(between(0, 3)), input_.ConsumeBool() ? "1" : "W*");
    for (const char* name : names) tensor.shape.push_back(size(name));
    fill(tensor, port.any_layout ? 7 : 64);
    // An empty tensor can have sizes that no memory would hold.
    if (tensor.bytes.empty()) {
      for (int64_t& side : tensor.shape) side = side == 0 ? 0 : integer(side, side);
    }
    return tensor;
  }

  FuzzedDataProvider input_;
  std::map<std::string, int64_t> sizes_;
};

void expect_named(OrtopsStatus status, const char* name) {
  if (status == ORTOPS_OK) return;
  if (status == ORTOPS_FAILURE || std::strstr(ortops_last_error(), name) != ortops_last_error())
    std::abort();
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  Generator generator(data, size);
  const auto& schemas = ortops::schemas();
  const ortops::Schema& schema = schemas[size_t(generator.between(0, int64_t(schemas.size()) - 1))];
  // The CUDA shim is slow, so it is fuzzed only on request.
  const int32_t device = std::getenv("ORTOPS_FUZZ_CUDA") != nullptr ? 1 : 0;
  const auto wanted = uint64_t(generator.between(0, 31));
  ortops_tune(nullptr, 0);
  for (const char* strategy : ortops::capi::kStrategyNames) {
    if (generator.between(0, 3) == 3) ortops_tune(strategy, generator.between(0, 1) == 0 ? 1 : -1);
  }
  ortops_tune("ring_step_pixels", double(generator.between(1, 100)));
  Request request = generator.request(schema);

  OrtopsNode* node = nullptr;
  OrtopsStatus status = request.create(&node);
  std::vector<OwnedTensor> outputs;
  if (status == ORTOPS_OK) status = request.run(node, device, 1 << 20, outputs);
  if (status == ORTOPS_OK && wanted != 0 && DType(outputs[0].dtype) != DType::kInt64) {
    // Mostly those that it has.
    uint64_t possible = 0;
    for (size_t index = 0; index < request.inputs.size(); ++index) {
      possible |= uint64_t{schema.input(index).differentiable} << index;
    }
    request.wanted = (wanted & possible) != 0 ? wanted & possible : wanted;
    request.output_gradient = outputs[0];
    status = request.run(node, device, 1 << 20, outputs);
  }
  expect_named(status, schema.name);
  ortops_destroy(node);
  return 0;
}
