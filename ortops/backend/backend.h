// What a device implements. Operators declare and validate; a back end does the work.
#pragma once

#include "backend/jobs.h"
#include "core/context.h"
#include "cuda/device.h"

namespace ortops {

// Outputs and gradients that are absent are skipped.
class Backend {
 public:
  // Fails unless the kernels can run on the calling thread's current device.
  virtual void check_device() const {}

  virtual void scan(const Scan& scan, const Tensor& x, const Tensor& y, const Tensor& indices,
                    Context& context) const = 0;
  virtual void scan_backward(const Scan& scan, const Tensor& x, const Tensor& dy, const Tensor& dx,
                             Context& context) const = 0;

  virtual void roi_pool(const RoiPoolJob& job, const Tensor& y, const Tensor& argmaxes,
                        Context& context) const = 0;
  virtual void roi_pool_backward(const RoiPoolJob& job, const Tensor& dy, const Tensor& dx,
                                 Context& context) const = 0;
  virtual void ps_roi_pool(const RoiPoolJob& job, const Tensor& y, Context& context) const = 0;
  virtual void ps_roi_pool_backward(const RoiPoolJob& job, const Tensor& dy, const Tensor& dx,
                                    Context& context) const = 0;

  virtual void sample(const SampleJob& job, Reduction reduction, const Tensor& y,
                      const Tensor& counts, Context& context) const = 0;
  virtual void sample_mean_backward(const SampleJob& job, const Tensor& dy,
                                    const Tensors& map_gradients, const Tensor& offset_gradient,
                                    Context& context) const = 0;
  virtual void feature_align(const FeatureAlignJob& job, const Tensor& y,
                             Context& context) const = 0;
  virtual void feature_align_backward(const FeatureAlignJob& job, const Tensor& dy,
                                      const Tensor& dx, Context& context) const = 0;

  virtual void attend(const AttentionJob& job, const Tensor& y, Context& context) const = 0;
  // Only for a job with no references and no softmax.
  virtual void attend_backward(const AttentionJob& job, const Tensor& dy,
                               const AttentionGradients& gradients, Context& context) const = 0;
  virtual void sample_grid(const GridJob& job, const Tensor& y, Context& context) const = 0;

  // A device need not have these.
  virtual void convolve(const ConvolutionJob& job, const Tensor& y, Context& context) const;
  virtual Selection suppress(const SuppressionJob& job, Context& context) const;

 protected:
  ~Backend() = default;
};

bool has_cuda();

// Empty in a build without CUDA.
cuda::Build cuda_build();

// Fails if the library was built without the device.
const Backend& backend(Device device);
inline const Backend& backend(const Context& context) { return backend(context.device()); }

}  // namespace ortops
