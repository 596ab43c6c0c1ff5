// Each image counts as one RoI, whose bins are the points of its grid.
#include "cuda/cuda_backend.h"
#include "cuda/taps.cuh"

namespace ortops::cuda {
namespace {

template <class S>
struct GridArguments {
  Tasks tasks;
  MapLayout layout;
  GridAxis<Compute<S>> across;
  GridAxis<Compute<S>> down;
  Reals<Compute<S>> grid;
  const S* x;
  S* y;
};

template <class S, int kSide>
__global__ void __launch_bounds__(kBlock, kLeastBlocks<S>) sample_points(GridArguments<S> job) {
  using T = Compute<S>;
  const Task task = job.tasks.own();
  if (task.channels == 0) return;
  const int64_t point = task.roi * job.tasks.bins + task.bin;
  const Point<T> values{job.grid[2 * point], job.grid[2 * point + 1]};
  const Stencil<T, kSide> rows = job.down.template stencil<kSide>(values.y);
  const Stencil<T, kSide> columns = job.across.template stencil<kSide>(values.x);
  const Planes<const S> planes = planes_of(job.layout, task, job.x);
  T sums[kChannels] = {};
#pragma unroll
  for (int tap = 0; tap < kSide * kSide; ++tap) {
    const T row = rows.pixels[tap / kSide];
    const T column = columns.pixels[tap % kSide];
    if (!is_pixel(row, job.down.last()) || !is_pixel(column, job.across.last())) continue;
    gather(sums, rows.weights[tap / kSide] * columns.weights[tap % kSide], planes, int32_t(row),
           int32_t(column), task);
  }
  write(job.y, job.tasks, task, [&](int k) { return sums[k] + nan_or_zero(values); });
}

}  // namespace

void CudaBackend::sample_grid(const GridJob& job, const Tensor& y, Context& context) const {
  if (y.size() == 0) return;
  const MapLayout layout = map_layout(job.features);
  with_float_type(y.dtype, [&](auto element) {
    using S = decltype(element);
    const GridArguments<S> arguments{{y.shape[0], y.shape[1], y.shape[2] * y.shape[3]},
                                     layout,
                                     {job.rule, layout.width},
                                     {job.rule, layout.height},
                                     reals<Compute<S>>(job.grid),
                                     job.features.as<S>(),
                                     y.as<S>()};
    with_stencil_side(job.rule, [&](auto side) {
      launch_tasks(sample_points<S, decltype(side)::value>, arguments, context);
    });
  });
}

}  // namespace ortops::cuda
