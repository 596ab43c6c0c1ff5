// What an operator declares (Schema) and implements (Operator).
#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "core/context.h"
#include "core/tensor.h"
#include "schema/attributes.h"

namespace ortops {

enum class PortType {
  kFeature,   // One of the schema's feature types, the same throughout a node.
  kGeometry,  // The feature type; or float32, beside float16 features.
  kListed,    // One of the port's own `dtypes`, whatever the others are.
};

enum class Arity { kRequired, kOptional, kVariadic };

// An input or an output.
struct Port {
  const char* name;
  PortType type;
  // For inputs this is enforced: the rank, each number, and that a name is one size throughout the
  // node. No dimensions means any shape.
  std::vector<const char*> dimensions;
  const char* doc;
  Arity arity = Arity::kRequired;
  bool differentiable = false;  // An input that has a gradient.
  bool any_layout = false;      // An input that may be channels-last, or an output that follows it.
  // An input of positions or scores, which a change of the model's precision must not round.
  bool full_precision = type == PortType::kGeometry;
  // An input whose `dimensions` are only the usual ones. Its operator checks the shape itself.
  bool other_shapes = false;
  // An output of indices, none negative, with one row for each that the node selects.
  bool lists_rows = false;
  bool on_cpu = false;  // An input of sizes, which lies in CPU memory on every device.
  std::vector<DType> dtypes = {};

  Port of(std::vector<DType> listed) const { return with(&Port::dtypes, std::move(listed)); }
  Port optional() const { return with(&Port::arity, Arity::kOptional); }
  Port variadic() const { return with(&Port::arity, Arity::kVariadic); }
  Port with_gradient() const { return with(&Port::differentiable, true); }
  Port in_any_layout() const { return with(&Port::any_layout, true); }
  Port at_full_precision() const { return with(&Port::full_precision, true); }
  Port or_other_shapes() const { return with(&Port::other_shapes, true); }
  Port in_cpu_memory() const { return with(&Port::on_cpu, true); }
  Port listing_rows() const { return with(&Port::lists_rows, true); }

 private:
  template <class T>
  Port with(T Port::* field, T value) const {
    Port copy = *this;
    copy.*field = std::move(value);
    return copy;
  }
};

// How to run a node on a standard ONNX operator, whose tensors are all of one type, T.
struct Delegation {
  const char* op_type;
  int opset;
  const char* oldest_runtime;  // The first ONNX Runtime that has it.
  std::vector<std::pair<const char*, AttributeValue>> attributes;
  int input_count;
  // The runs that fill a node's output. Each has the operator's inputs, and then its output.
  std::vector<Tensors> (*runs)(const Tensors& inputs, const Tensor& output);
};

// One node's computation. It is immutable, so any number of threads may run it at once.
class Operator {
 public:
  Operator() = default;
  Operator(const Operator&) = delete;
  Operator& operator=(const Operator&) = delete;
  virtual ~Operator() = default;

  // Makes the checks that the ports cannot express, and gives the shape of every declared output.
  // A size that depends on the data is kUnknown.
  virtual std::vector<Shape> infer(const Tensors& inputs) const = 0;

  // Outputs that the node lacks are absent. Those of unknown size are described but not allocated.
  virtual void forward(const Tensors& inputs, const Tensors& outputs, Context& context) const = 0;

  // Given the gradient of the first output, fills those of `gradients` that are present: one for
  // each input, in its layout and its compute type.
  virtual void backward(const Tensors& inputs, const Tensor& output_gradient,
                        const Tensors& gradients, Context& context) const;

  // If there is one, ONNX Runtime's CUDA provider runs it in place of `forward`.
  virtual const Delegation* delegation() const { return nullptr; }
};

enum class Kernel { kCpuAndCuda, kCpuOnly, kDelegatedOnCuda };

struct Schema {
  using Factory = std::unique_ptr<Operator> (*)(const Attributes&, size_t output_count);

  const char* name = nullptr;
  std::vector<const char*> aliases;  // Other names, which exporters write only with no domain.
  const char* doc = nullptr;
  std::vector<const char*> domains;  // Exporters write the first.
  std::vector<DType> feature_types = {DType::kFloat32, DType::kFloat16, DType::kFloat64};
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<Attribute> attributes;
  Kernel kernel = Kernel::kCpuAndCuda;
  bool atomic_gradients = false;  // On CUDA, gradients are then added in no fixed order.
  Factory create = nullptr;

  bool runs_on_cuda(bool built_with_cuda) const {
    return kernel == Kernel::kDelegatedOnCuda || (kernel == Kernel::kCpuAndCuda && built_with_cuda);
  }

  // A variadic input comes last, and stands for all further positions.
  const Port& input(size_t index) const { return inputs[lesser(index, inputs.size() - 1)]; }
};

// The factory of an operator that needs only its attributes.
template <class Op>
std::unique_ptr<Operator> create(const Attributes& attributes, size_t /*output_count*/) {
  return std::make_unique<Op>(attributes);
}

// The types that `port` may have in a node whose features are of type `feature`.
std::vector<DType> allowed_dtypes(const Port& port, DType feature);

}  // namespace ortops
