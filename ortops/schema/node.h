#pragma once

#include <memory>
#include <vector>

#include "schema/operator.h"

namespace ortops {

// An operator with its attributes. Every host goes through this class, which enforces the schema.
// Hosts put the operator's name before the message of any exception.
class Node {
 public:
  Node(const Schema& schema, const Attributes::Lookup& lookup, size_t output_count);

  const Schema& schema() const { return schema_; }

  const Delegation* delegation() const { return operator_->delegation(); }

  // Describes the node's outputs. The inputs need no data, and their sizes may be symbols.
  Tensors infer(Tensors inputs) const;

  // Returns the outputs whose sizes were known beforehand.
  Tensors forward(Tensors inputs, Context& context) const;

  // The gradient of input i, if `wanted[i]`, is allocated as output i.
  void backward(Tensors inputs, const Tensor& output_gradient, const std::vector<bool>& wanted,
                Context& context) const;

 private:
  // Also pads `inputs` with the optional ones that were left off.
  Tensors check_and_infer(Tensors& inputs) const;

  const Schema& schema_;
  size_t output_count_;
  std::unique_ptr<Operator> operator_;
};

}  // namespace ortops
