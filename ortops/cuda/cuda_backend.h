// The CUDA back end. Its functions only enqueue work on the context's stream: they need no scratch
// and never synchronise, so a CUDA graph can capture them.
#pragma once

#include "backend/backend.h"

namespace ortops::cuda {

// NOLINTBEGIN(readability-named-parameter): `Backend` names them.
struct CudaBackend final : Backend {
  void check_device() const override;
  void scan(const Scan&, const Tensor&, const Tensor&, const Tensor&, Context&) const override;
  void scan_backward(const Scan&, const Tensor&, const Tensor&, const Tensor&,
                     Context&) const override;
  void roi_pool(const RoiPoolJob&, const Tensor&, const Tensor&, Context&) const override;
  void roi_pool_backward(const RoiPoolJob&, const Tensor&, const Tensor&, Context&) const override;
  void ps_roi_pool(const RoiPoolJob&, const Tensor&, Context&) const override;
  void ps_roi_pool_backward(const RoiPoolJob&, const Tensor&, const Tensor&,
                            Context&) const override;
  void sample(const SampleJob&, Reduction, const Tensor&, const Tensor&, Context&) const override;
  void sample_mean_backward(const SampleJob&, const Tensor&, const Tensors&, const Tensor&,
                            Context&) const override;
  void feature_align(const FeatureAlignJob&, const Tensor&, Context&) const override;
  void feature_align_backward(const FeatureAlignJob&, const Tensor&, const Tensor&,
                              Context&) const override;
  void attend(const AttentionJob&, const Tensor&, Context&) const override;
  void attend_backward(const AttentionJob&, const Tensor&, const AttentionGradients&,
                       Context&) const override;
  void sample_grid(const GridJob&, const Tensor&, Context&) const override;
};
// NOLINTEND(readability-named-parameter)

}  // namespace ortops::cuda
