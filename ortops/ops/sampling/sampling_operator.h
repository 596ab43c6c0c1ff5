#pragma once

#include "backend/jobs.h"
#include "ops/common.h"

namespace ortops {

// The base of the operators that run on the sampler. Their inputs are X, rois and perhaps offsets,
// unless they override `job` and `first_map_input`.
class SamplingOperator : public Operator {
 public:
  std::vector<Shape> infer(const Tensors& inputs) const final;
  void forward(const Tensors& inputs, const Tensors& outputs, Context& context) const final;
  void backward(const Tensors& inputs, const Tensor& output_gradient, const Tensors& gradients,
                Context& context) const final;

 protected:
  // `samples` along each side of a bin; 0 or less is adaptive.
  SamplingOperator(BoxFormat format, int32_t pooled_h, int32_t pooled_w, int64_t samples,
                   std::vector<float> scales);

  // Validates the inputs, whose sizes may be symbols.
  virtual SampleJob job(const Tensors& inputs) const;
  virtual int64_t first_map_input() const { return 0; }

  void reduce_by(Reduction reduction) { reduction_ = reduction; }
  Sampling& sampling() { return prototype_.sampling; }
  const SampleJob& prototype() const { return prototype_; }

 private:
  SampleJob prototype_;
  Reduction reduction_ = Reduction::kMean;
};

}  // namespace ortops
