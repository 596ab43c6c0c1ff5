#include "schema/node.h"

#include <algorithm>
#include <cstdlib>
#include <string>
#include <string_view>

#include "core/error.h"

namespace ortops {
namespace {

void check_dtype(const Port& port, DType found, const std::vector<DType>& allowed) {
  if (std::count(allowed.begin(), allowed.end(), found) != 0) return;
  std::string names;
  for (const DType dtype : allowed) names += (names.empty() ? "" : " or ") + to_string(dtype);
  fail(port.name, " is ", to_string(found), ", but must be ", names);
}

// Checks shapes against the ports' dimensions, and remembers the size that each name stands for.
class ShapeChecker {
 public:
  void check(const Port& port, const Shape& shape) {
    check_size(port.name, shape);
    if (port.dimensions.empty() || port.other_shapes) return;
    if (shape.size() != port.dimensions.size()) reject(port, shape, "");
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (is_known(shape[axis])) check_axis(port, shape, axis);
    }
  }

 private:
  struct Binding {
    std::string_view name;
    int64_t size;
    const Port* port;
  };

  void check_axis(const Port& port, const Shape& shape, size_t axis) {
    const std::string_view name = port.dimensions[axis];
    if (name.back() == '*') return;  // Differs between the tensors of a variadic input.
    if (name.find_first_not_of("0123456789") == std::string_view::npos) {
      if (shape[axis] != std::strtoll(port.dimensions[axis], nullptr, 10)) reject(port, shape, "");
      return;
    }
    const auto bound = std::find_if(bindings_.begin(), bindings_.end(),
                                    [&](const Binding& binding) { return binding.name == name; });
    if (bound == bindings_.end()) {
      bindings_.push_back({name, shape[axis], &port});
    } else if (bound->size != shape[axis]) {
      reject(port, shape,
             concatenate(" with ", name, " = ", bound->size, " as in ", bound->port->name));
    }
  }

  [[noreturn]] static void reject(const Port& port, const Shape& shape, const std::string& detail) {
    std::string pattern;
    for (const char* name : port.dimensions)
      pattern += concatenate(pattern.empty() ? "" : ",", name);
    fail(port.name, " has shape ", to_string(shape), ", but must be [", pattern, ']', detail);
  }

  std::vector<Binding> bindings_;
};

// The first input of the feature type, which sets it for the node.
const Tensor& leading_feature(const Schema& schema, const Tensors& inputs) {
  size_t index = 0;
  while (schema.inputs[index].type != PortType::kFeature) ++index;
  check_dtype(schema.inputs[index], inputs[index].dtype, schema.feature_types);
  return inputs[index];
}

void check_presence(const Schema& schema, const Tensors& inputs) {
  if (inputs.size() > schema.inputs.size() && schema.inputs.back().arity != Arity::kVariadic) {
    fail("there are ", inputs.size(), " inputs, but at most ", schema.inputs.size(), " are taken");
  }
  for (size_t index = 0; index < inputs.size(); ++index) {
    const Port& port = schema.input(index);
    const Tensor& input = inputs[index];
    if (!input.present() && port.arity != Arity::kOptional) fail(port.name, " is missing");
    if (input.channels_last && !(port.any_layout && input.shape.size() == 4)) {
      fail(port.name, " is channels-last, but must be contiguous");
    }
  }
}

}  // namespace

Node::Node(const Schema& schema, const Attributes::Lookup& lookup, size_t output_count)
    : schema_(schema),
      output_count_(output_count),
      operator_(schema.create(Attributes(schema.attributes, lookup), output_count)) {
  const auto required =
      size_t(std::count_if(schema.outputs.begin(), schema.outputs.end(),
                           [](const Port& port) { return port.arity == Arity::kRequired; }));
  if (output_count < required || output_count > schema.outputs.size()) {
    fail("there are ", output_count, " outputs, but there must be from ", required, " to ",
         schema.outputs.size());
  }
}

Tensors Node::check_and_infer(Tensors& inputs) const {
  inputs.resize(std::max(inputs.size(), schema_.inputs.size()));
  check_presence(schema_, inputs);
  const Tensor& feature = leading_feature(schema_, inputs);
  ShapeChecker shapes;
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (!inputs[index].present()) continue;
    const Port& port = schema_.input(index);
    check_dtype(port, inputs[index].dtype, allowed_dtypes(port, feature.dtype));
    shapes.check(port, inputs[index].shape);
  }

  std::vector<Shape> output_shapes = operator_->infer(inputs);
  Tensors outputs(schema_.outputs.size());
  for (size_t index = 0; index < output_count_; ++index) {
    const Port& port = schema_.outputs[index];
    check_size(port.name, output_shapes[index]);
    outputs[index] = {nullptr, allowed_dtypes(port, feature.dtype).front(),
                      std::move(output_shapes[index]), port.any_layout && feature.channels_last};
  }
  return outputs;
}

Tensors Node::infer(Tensors inputs) const {
  Tensors outputs = check_and_infer(inputs);
  outputs.resize(output_count_);
  return outputs;
}

Tensors Node::forward(Tensors inputs, Context& context) const {
  if (context.device() != Device::kCpu && schema_.kernel == Kernel::kCpuOnly) {
    fail("the inputs are on a GPU, but must be on the CPU");
  }
  Tensors outputs = check_and_infer(inputs);
  for (size_t index = 0; index < output_count_; ++index) {
    Tensor& output = outputs[index];
    if (std::all_of(output.shape.begin(), output.shape.end(), is_known)) {
      output.data = context.allocate_output(index, output);
    }
  }
  operator_->forward(inputs, outputs, context);
  return outputs;
}

void Node::backward(Tensors inputs, const Tensor& output_gradient, const std::vector<bool>& wanted,
                    Context& context) const {
  const Tensor output = check_and_infer(inputs).front();
  if (output_gradient.dtype != output.dtype || output_gradient.shape != output.shape ||
      output_gradient.channels_last != output.channels_last) {
    fail("the gradient of ", schema_.outputs[0].name, " is ", to_string(output_gradient.dtype), ' ',
         to_string(output_gradient.shape), ", but must be ", to_string(output.dtype), ' ',
         to_string(output.shape), " in the same layout");
  }
  Tensors gradients(inputs.size());
  for (size_t index = 0; index < std::min(wanted.size(), inputs.size()); ++index) {
    if (!wanted[index]) continue;
    if (!schema_.input(index).differentiable || !inputs[index].present()) {
      fail(schema_.input(index).name, " has no gradient");
    }
    gradients[index] = inputs[index];
    gradients[index].dtype = compute_dtype(inputs[index].dtype);
    gradients[index].data = context.allocate_output(index, gradients[index]);
  }
  operator_->backward(inputs, output_gradient, gradients, context);
}

}  // namespace ortops
