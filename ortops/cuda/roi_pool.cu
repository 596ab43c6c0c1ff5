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

// A thread's bin. A refused RoI has empty windows.
struct Window {
  Task task;
  Interval rows;
  Interval columns;
  int64_t image;
  bool refused;

  __device__ __forceinline__ bool is_empty() const {
    return rows.size() == 0 || columns.size() == 0;
  }
};

template <class S>
__device__ __forceinline__ Window own_window(const RoiPoolArguments<S>& job) {
  const MapLayout& layout = job.layout;
  const Task task = job.tasks.own();
  const auto& roi = block_shared<RoiWindows<Compute<S>>>([&] {
    return roi_windows(job.pooling, job.rois, task.roi, layout.images, layout.height, layout.width);
  });
  return {task, roi.y.window(task.bin / job.pooling.pooled_w),
          roi.x.window(task.bin % job.pooling.pooled_w), roi.image, roi.fault != RoiFault::kNone};
}

// Calls visit(task, channel, maximum, argmax, offset of the channel's plane).
template <bool kArgmax, class S, class Visit>
__device__ __forceinline__ void for_each_maximum(const RoiPoolArguments<S>& job,
                                                 const Visit& visit) {
  using T = Compute<S>;
  const MapLayout& layout = job.layout;
  const Window window = own_window(job);
  const Task& task = window.task;
  if (task.channels == 0) return;
  T best[kChannels];
  int32_t where[kChannels];
#pragma unroll
  for (int k = 0; k < kChannels; ++k) {
    best[k] = window.refused ? T(NAN) : window.is_empty() ? T(0) : lowest_finite<T>();
    where[k] = -1;
  }
  const int64_t planes = layout.offset(window.image, task.first_channel, 0);
  for (int32_t row = window.rows.begin; row < window.rows.end; ++row) {
    for (int32_t column = window.columns.begin; column < window.columns.end; ++column) {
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

// Calls visit(the offset of the first channel) for each pixel of a row of a position-sensitive
// window.
template <class S, class Visit>
__device__ __forceinline__ void for_each_pixel(const RoiPoolArguments<S>& job, const Window& window,
                                               int32_t row, const Visit& visit) {
  const MapLayout& layout = job.layout;
  const int64_t plane = window.task.first_channel * job.tasks.bins + window.task.bin;
  int64_t at = layout.offset(window.image, plane, row * layout.width + window.columns.begin);
#pragma unroll 1
  for (int32_t left = window.columns.size(); left > 0; --left, at += layout.pixel_stride) visit(at);
}

template <class T>
__device__ __forceinline__ T share_of_a_pixel(const Window& window) {
  return window.is_empty() ? T(0) : 1 / T(int64_t{window.rows.size()} * window.columns.size());
}

// Each row is summed apart, which keeps a large window accurate.
template <class S>
__global__ void __launch_bounds__(kBlock) pool_means(RoiPoolArguments<S> job) {
  using T = Compute<S>;
  const Window window = own_window(job);
  if (window.task.channels == 0) return;
  const int64_t channel_stride = job.layout.channel_stride * job.tasks.bins;
  T totals[kChannels] = {};
  for (int32_t row = window.rows.begin; row < window.rows.end; ++row) {
    T sums[kChannels] = {};
    for_each_pixel(job, window, row, [&](int64_t at) {
      for_each_channel(window.task,
                       [&](int k) { sums[k] += widen(job.x[at + k * channel_stride]); });
    });
    for_each_channel(window.task, [&](int k) { totals[k] += sums[k]; });
  }
  const T share = window.refused ? T(NAN) : share_of_a_pixel<T>(window);
  write(job.y, job.tasks, window.task, [&](int k) { return totals[k] * share; });
}

template <class S>
__global__ void __launch_bounds__(kBlock) spread_means(RoiPoolArguments<S> job) {
  using T = Compute<S>;
  const Window window = own_window(job);
  if (window.task.channels == 0) return;
  const int64_t channel_stride = job.layout.channel_stride * job.tasks.bins;
  const T share = share_of_a_pixel<T>(window);
  T shares[kChannels] = {};
  for_each_channel(window.task, [&](int k) {
    shares[k] = widen(job.dy[window.task.output + k * job.tasks.bins]) * share;
  });
  for (int32_t row = window.rows.begin; row < window.rows.end; ++row) {
    for_each_pixel(job, window, row, [&](int64_t at) {
      for_each_channel(window.task,
                       [&](int k) { atomicAdd(job.dx + at + k * channel_stride, shares[k]); });
    });
  }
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

// kernel_for(a value of the element type) adds to `dx`.
template <class KernelFor>
void find_gradient(const RoiPoolJob& job, const Tensor& dy, const Tensor& dx, Context& context,
                   const KernelFor& kernel_for) {
  if (dx.size() == 0) return;
  fill_with_zeros(dx, context);
  with_float_type(dy.dtype, [&](auto element) {
    using S = decltype(element);
    RoiPoolArguments<S> arguments = arguments_of<S>(job, dy.shape);
    arguments.dy = dy.as<S>();
    arguments.dx = dx.as<Compute<S>>();
    launch_tasks(kernel_for(element), arguments, context);
  });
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
  find_gradient(job, dy, dx, context,
                [](auto element) { return &scatter_to_maxima<decltype(element)>; });
}

void CudaBackend::ps_roi_pool(const RoiPoolJob& job, const Tensor& y, Context& context) const {
  with_float_type(y.dtype, [&](auto element) {
    using S = decltype(element);
    RoiPoolArguments<S> arguments = arguments_of<S>(job, y.shape);
    arguments.y = y.as<S>();
    launch_tasks(pool_means<S>, arguments, context);
  });
}

void CudaBackend::ps_roi_pool_backward(const RoiPoolJob& job, const Tensor& dy, const Tensor& dx,
                                       Context& context) const {
  find_gradient(job, dy, dx, context,
                [](auto element) { return &spread_means<decltype(element)>; });
}

}  // namespace ortops::cuda
