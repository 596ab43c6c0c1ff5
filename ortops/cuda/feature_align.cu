// Each image counts as one RoI, whose bins are the pixels of the map.
#include "cuda/cuda_backend.h"
#include "cuda/taps.cuh"

namespace ortops::cuda {
namespace {

template <class S>
struct FeatureAlignArguments {
  Tasks tasks;
  FeatureAlign sampling;
  MapLayout layout;
  const S* x;
  Reals<Compute<S>> boxes;
  S* y;
};

template <class S>
__global__ void __launch_bounds__(kBlock) add_box_samples(FeatureAlignArguments<S> job) {
  using T = Compute<S>;
  const Task task = job.tasks.own();
  if (task.channels == 0) return;
  const int64_t first = (task.roi * job.tasks.bins + task.bin) * 5;
  if (read_box(job.boxes, first, true).fault != RoiFault::kNone) {
    return write(job.y, job.tasks, task, [](int) { return NAN; });
  }
  const PixelBox<T> box = pixel_box<T>(
      job.sampling, [&](int column) { return job.boxes[first + column]; },
      [](T cx, T cy, T radians) { return placement(cx, cy, radians); });

  const MapLayout& layout = job.layout;
  const MapAxes<T> map = map_axes<T>(layout, job.sampling.border);
  const Planes<const S> planes{job.x + layout.offset(task.roi, task.first_channel, 0), layout.width,
                               layout.pixel_stride, layout.channel_stride};
  T sums[kChannels] = {};
  const auto tap = adding_to(sums, planes, task);
  tap(0, task.bin, 1);
  for (int32_t index = 0; index < job.sampling.points; ++index) {
    const Point<T> point = box.point(index);
    if (map.contain(point)) Corners<T>(map, point).emit(tap);
  }
  write(job.y, job.tasks, task, [&](int k) { return sums[k]; });
}

}  // namespace

void CudaBackend::feature_align(const FeatureAlignJob& job, const Tensor& y,
                                Context& context) const {
  with_float_type(y.dtype, [&](auto element) {
    using S = decltype(element);
    const Tasks tasks{y.shape[0], y.shape[1], y.shape[2] * y.shape[3]};
    const FeatureAlignArguments<S> arguments{tasks,
                                             job.sampling,
                                             map_layout(job.features),
                                             job.features.as<S>(),
                                             reals<Compute<S>>(job.boxes),
                                             y.as<S>()};
    launch_tasks(add_box_samples<S>, arguments, context);
  });
}

}  // namespace ortops::cuda
