#pragma once

#include "ort/session_context.h"
#include "schema/operator.h"

namespace ortops::ort {

// One of ONNX Runtime's own kernels, on the provider of the node that it stands in for.
class Delegate {
 public:
  Delegate(const OrtApi& api, const OrtKernelInfo* info, const Delegation& delegation, DType dtype);

  // The runtime would accept an output of the wrong shape without a word, so the caller must have
  // validated the inputs.
  void run(SessionContext& context, const Tensors& inputs, Tensor output) const;

 private:
  const OrtApi& api_;
  const Delegation& delegation_;
  Owned<OrtOp> op_;
};

}  // namespace ortops::ort
