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
  Reals<Compute<S>> boxes;
  const S* x = nullptr;
  S* y = nullptr;
  const S* dy = nullptr;
  Compute<S>* dx = nullptr;
};

// Calls tap(row, column, weight) for the thread's pixel and its samples, unless its box is refused.
template <class S, class Tap>
__device__ __forceinline__ bool for_each_pixel_tap(const FeatureAlignArguments<S>& job,
                                                   const Task& task, const Tap& tap) {
  using T = Compute<S>;
  const int64_t first = (task.roi * job.tasks.bins + task.bin) * 5;
  if (read_box(job.boxes, first, true).fault != RoiFault::kNone) return false;
  const PixelBox<T> box = pixel_box<T>(
      job.sampling, [&](int column) { return job.boxes[first + column]; },
      [](T cx, T cy, T radians) { return placement(cx, cy, radians); });
  const MapAxes<T> map = map_axes<T>(job.layout, job.sampling.border);
  tap(0, task.bin, 1);
  for (int32_t index = 0; index < job.sampling.points; ++index) {
    const Point<T> point = box.point(index);
    if (map.contain(point)) Corners<T>(map, point).emit(tap);
  }
  return true;
}

// In float64, the 1 keeps the compiler from spilling registers to gain occupancy. 0 leaves it free.
template <class S>
__global__ void __launch_bounds__(kBlock, std::is_same_v<S, double> ? 1 : 0)
    add_box_samples(FeatureAlignArguments<S> job) {
  using T = Compute<S>;
  const Task task = job.tasks.own();
  if (task.channels == 0) return;
  T sums[kChannels] = {};
  const Planes<const S> planes = planes_of(job.layout, task, job.x);
  const bool valid = for_each_pixel_tap(job, task, [&](int32_t row, int32_t column, T weight) {
    gather(sums, weight, planes, row, column, task);
  });
  write(job.y, job.tasks, task, [&](int k) { return valid ? sums[k] : T(NAN); });
}

template <class S>
__global__ void __launch_bounds__(kBlock) scatter_to_box_samples(FeatureAlignArguments<S> job) {
  using T = Compute<S>;
  const Task task = job.tasks.own();
  if (task.channels == 0) return;
  T shares[kChannels] = {};
  for_each_channel(task,
                   [&](int k) { shares[k] = widen(job.dy[task.output + k * job.tasks.bins]); });
  const Planes<T> planes = planes_of(job.layout, task, job.dx);
  for_each_pixel_tap(job, task, [&](int32_t row, int32_t column, T weight) {
    scatter(shares, weight, planes, row, column, task);
  });
}

template <class S>
FeatureAlignArguments<S> arguments_of(const FeatureAlignJob& job) {
  const Shape& shape = job.features.shape;
  return {{shape[0], shape[1], shape[2] * shape[3]},
          job.sampling,
          map_layout(job.features),
          reals<Compute<S>>(job.boxes)};
}

}  // namespace

void CudaBackend::feature_align(const FeatureAlignJob& job, const Tensor& y,
                                Context& context) const {
  with_float_type(y.dtype, [&](auto element) {
    using S = decltype(element);
    FeatureAlignArguments<S> arguments = arguments_of<S>(job);
    arguments.x = job.features.as<S>();
    arguments.y = y.as<S>();
    launch_tasks(add_box_samples<S>, arguments, context);
  });
}

void CudaBackend::feature_align_backward(const FeatureAlignJob& job, const Tensor& dy,
                                         const Tensor& dx, Context& context) const {
  if (dx.size() == 0) return;
  fill_with_zeros(dx, context);
  with_float_type(dy.dtype, [&](auto element) {
    using S = decltype(element);
    FeatureAlignArguments<S> arguments = arguments_of<S>(job);
    arguments.dy = dy.as<S>();
    arguments.dx = dx.as<Compute<S>>();
    launch_tasks(scatter_to_box_samples<S>, arguments, context);
  });
}

}  // namespace ortops::cuda
