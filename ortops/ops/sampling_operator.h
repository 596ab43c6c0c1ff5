#pragma once

#include "geometry/jobs.h"
#include "ops/common.h"

namespace ortops {

// The base of the operators that run on the sampler. Their inputs are X, rois and perhaps offsets,
// unless they override `job`.
class SamplingOperator : public Operator {
 public:
  std::vector<Shape> infer(const Tensors& inputs) const final;
  void forward(const Tensors& inputs, const Tensors& outputs, Context& context) const final;
  void backward(const Tensors& inputs, const Tensor& output_gradient, const Tensors& gradients,
                Context& context) const override;

 protected:
  // `samples` along each side of a bin; 0 or less is adaptive.
  SamplingOperator(BoxStyle style, int32_t pooled_h, int32_t pooled_w, int64_t samples,
                   std::vector<float> scales);

  // Validates the inputs, whose sizes may be symbols.
  virtual SampleJob job(const Tensors& inputs) const;

  Sampling& sampling() { return prototype_.sampling; }
  const SampleJob& prototype() const { return prototype_; }

 private:
  SampleJob prototype_;
};

}  // namespace ortops
