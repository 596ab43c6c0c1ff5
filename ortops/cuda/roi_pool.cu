#include "cuda/cuda_backend.h"
#include "cuda/tasks.cuh"

namespace ortops::cuda {
namespace {

template <class S>
struct RoiPoolArguments {
  Tasks tasks;
  RoiPooling pooling;
  MapLayout layout;
  const S* x;
  Reals<Compute<S>> rois;
  S* y;
  int32_t* argmaxes;
  const S* dy;
  Compute<S>* dx;
};

// Calls visit(task, channel, maximum, argmax, offset of the channel's plane).
template <bool kArgmax, class S, class Visit>
__device__ __forceinline__ void for_each_maximum(const RoiPoolArguments<S>& job,
                                                 const Visit& visit) {
  using T = Compute<S>;
  const MapLayout& layout = job.layout;
  const Task task = job.tasks.own();
  const auto& roi = block_shared<RoiWindows<T>>([&] {
    return roi_windows(job.pooling, job.rois, task.roi, layout.images, layout.height, layout.width);
  });
  if (task.channels == 0) return;
  // A refused RoI has empty windows.
  const Interval rows = roi.y.window(task.bin / job.pooling.pooled_w);
  const Interval columns = roi.x.window(task.bin % job.pooling.pooled_w);
  const T empty = roi.fault == RoiFault::kNone ? T(0) : T(NAN);
  T best[kChannels];
  int32_t where[kChannels];
#pragma unroll
  for (int k = 0; k < kChannels; ++k) {
    best[k] = rows.size() > 0 && columns.size() > 0 ? lowest_finite<T>() : empty;
    where[k] = -1;
  }
  const int64_t planes = layout.offset(roi.image, task.first_channel, 0);
  for (int32_t row = rows.begin; row < rows.end; ++row) {
    for (int32_t column = columns.begin; column < columns.end; ++column) {
      const int64_t pixel = row * layout.width + column;
      const S* values = job.x + planes + pixel * layout.pixel_stride;
      for_each_channel(task, [&](int k) {
        const T value = widen(values[k * layout.channel_stride]);
        if (kArgmax && value > best[k]) where[k] = int32_t(pixel);
        best[k] = greater(best[k], value);
      });
    }
  }
  for_each_channel(task, [&](int k) {
    visit(task.output + k * job.tasks.bins, best[k], where[k], planes + k * layout.channel_stride);
  });
}

template <class S, bool kArgmax>
__global__ void __launch_bounds__(kBlock) pool_maxima(RoiPoolArguments<S> job) {
  for_each_maximum<kArgmax>(job, [&](int64_t output, Compute<S> best, int32_t where, int64_t) {
    job.y[output] = narrow<S>(best);
    if (kArgmax) job.argmaxes[output] = where;
  });
}

template <class S>
__global__ void __launch_bounds__(kBlock) scatter_to_maxima(RoiPoolArguments<S> job) {
  for_each_maximum<true>(job, [&](int64_t output, Compute<S>, int32_t where, int64_t plane) {
    if (where >= 0)
      atomicAdd(job.dx + plane + where * job.layout.pixel_stride, widen(job.dy[output]));
  });
}

template <class S>
RoiPoolArguments<S> arguments_of(const RoiPoolJob& job, const Shape& pooled) {
  RoiPoolArguments<S> arguments{};
  arguments.tasks = {pooled[0], pooled[1], pooled[2] * pooled[3]};
  arguments.pooling = job.pooling;
  arguments.layout = map_layout(job.features);
  arguments.x = job.features.as<S>();
  arguments.rois = reals<Compute<S>>(job.rois);
  return arguments;
}

}  // namespace

void CudaBackend::roi_pool(const RoiPoolJob& job, const Tensor& y, const Tensor& argmaxes,
                           Context& context) const {
  with_float_type(y.dtype, [&](auto element) {
    using S = decltype(element);
    RoiPoolArguments<S> arguments = arguments_of<S>(job, y.shape);
    arguments.y = y.as<S>();
    arguments.argmaxes = argmaxes.as<int32_t>();
    launch_tasks(argmaxes.present() ? pool_maxima<S, true> : pool_maxima<S, false>, arguments,
                 context);
  });
}

void CudaBackend::roi_pool_backward(const RoiPoolJob& job, const Tensor& dy, const Tensor& dx,
                                    Context& context) const {
  if (dx.size() == 0) return;
  fill_with_zeros(dx, context);
  with_float_type(dy.dtype, [&](auto element) {
    using S = decltype(element);
    RoiPoolArguments<S> arguments = arguments_of<S>(job, dy.shape);
    arguments.dy = dy.as<S>();
    arguments.dx = dx.as<Compute<S>>();
    launch_tasks(scatter_to_maxima<S>, arguments, context);
  });
}

}  // namespace ortops::cuda
