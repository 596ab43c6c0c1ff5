#include "ops/sampling/sampling_operator.h"

#include <utility>

#include "backend/backend.h"

namespace ortops {

SamplingOperator::SamplingOperator(BoxFormat format, int32_t pooled_h, int32_t pooled_w,
                                   int64_t samples, std::vector<float> scales) {
  const auto side = double(greater<int64_t>(samples, 1));
  if (side * side * pooled_h * pooled_w > kMaxSamples) {
    fail("a RoI has ", pooled_h, " x ", pooled_w, " bins of ", side, " x ", side,
         " samples, which is more than the limit of 2^26 sample points");
  }
  sampling() = {format, pooled_h, pooled_w, int32_t(greater<int64_t>(samples, 0))};
  prototype_.scales = std::move(scales);
}

SampleJob SamplingOperator::job(const Tensors& inputs) const {
  SampleJob job = prototype_;
  job.maps = {inputs[0]};
  job.rois = inputs[1];
  job.output_channels = inputs[0].shape[1];
  return job;
}

std::vector<Shape> SamplingOperator::infer(const Tensors& inputs) const {
  const SampleJob checked = job(inputs);
  for (const Tensor& map : checked.maps) check_map_sides(map);
  const Shape pooled = {checked.rois.shape[0], checked.output_channels, checked.sampling.pooled_h,
                        checked.sampling.pooled_w};
  return {pooled, pooled};
}

void SamplingOperator::forward(const Tensors& inputs, const Tensors& outputs,
                               Context& context) const {
  const Tensor counts = outputs.size() > 1 ? outputs[1] : Tensor{};
  backend(context).sample(job(inputs), reduction_, outputs[0], counts, context);
}

void SamplingOperator::backward(const Tensors& inputs, const Tensor& output_gradient,
                                const Tensors& gradients, Context& context) const {
  if (reduction_ != Reduction::kMean) fail("the maximum of a bin's samples has no gradient");
  const SampleJob sampled = job(inputs);
  const auto maps = gradients.begin() + first_map_input();
  // After the maps and the boxes, only offsets can follow.
  const bool takes_offsets = gradients.size() > sampled.maps.size() + 1;
  backend(context).sample_mean_backward(sampled, output_gradient,
                                        {maps, maps + int64_t(sampled.maps.size())},
                                        takes_offsets ? gradients.back() : Tensor{}, context);
}

}  // namespace ortops
