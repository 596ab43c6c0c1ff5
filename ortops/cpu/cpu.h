// The CPU back end. Outputs and gradients that are absent are skipped.
#pragma once

#include "core/context.h"
#include "geometry/jobs.h"

namespace ortops::cpu {

void scan(const Scan& scan, const Tensor& x, const Tensor& y, const Tensor& indices,
          Context& context);
void scan_backward(const Scan& scan, const Tensor& x, const Tensor& dy, const Tensor& dx,
                   Context& context);

void max_pool(const MaxPoolJob& job, const Tensor& y, const Tensor& argmaxes, Context& context);
void max_pool_backward(const MaxPoolJob& job, const Tensor& dy, const Tensor& dx, Context& context);

void sample(const SampleJob& job, const Tensor& y, const Tensor& counts, Context& context);
void sample_backward(const SampleJob& job, const Tensor& dy, const Tensors& map_gradients,
                     const Tensor& offset_gradient, Context& context);

void sample_cells(const CellSampleJob& job, const Tensor& y, Context& context);

}  // namespace ortops::cpu
