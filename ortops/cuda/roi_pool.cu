#include "cuda/cuda_backend.h"
#include "cuda/held_planes.cuh"

namespace ortops::cuda {
namespace {

template <class T>
struct PlacedWindows : Placed {
  RoiWindows<T> windows;
};

// As a bin of a sum, it is a position-sensitive mean. A refused RoI has empty windows.
template <class T>
struct Window {
  Interval rows;
  Interval columns;
  int32_t group;
  T factor;

  template <class Sum, bool kScatters = false, class Tap>
  __device__ __forceinline__ void for_each_tap(const Tap& tap) const {
    for (int32_t row = rows.begin; row < rows.end; ++row) {
#pragma unroll 1
      for (int32_t column = columns.begin; column < columns.end; ++column) tap(row, column, Sum(1));
    }
  }
};

template <class S, class T = Compute<S>>
struct WindowSampler {
  RoiPooling pooling;
  Reals<T> rois;
  Map<S> features;
  int32_t* argmaxes = nullptr;

  __device__ __forceinline__ PlacedWindows<T> place(int64_t roi) const {
    const MapLayout& layout = features.layout;
    const RoiWindows<T> windows =
        roi_windows(pooling, rois, roi, layout.images, layout.height, layout.width);
    const auto side = [](const WindowAxis<T>& axis, int32_t bins) {
      // A window's ends are rounded, first to the precision of the box's length, and then outwards.
      return lesser(int64_t(axis.step * (1 + T(bins) * T(0x1p-21))) + 2, axis.size);
    };
    return {{layout.offset(windows.image, 0, 0),
             side(windows.x, pooling.pooled_w) * side(windows.y, pooling.pooled_h)},
            windows};
  }

  __device__ __forceinline__ const Map<S>& map(const Placed& /*roi*/) const { return features; }
  ORTOPS_INLINE int64_t classes() const { return 1; }
  ORTOPS_INLINE const Map<S>& first_map() const { return features; }
  __device__ __forceinline__ int32_t group(int32_t bin) const { return bin; }

  __device__ __forceinline__ Window<T> bin(const PlacedWindows<T>& roi, int32_t index) const {
    const Interval rows = roi.windows.y.window(index / pooling.pooled_w);
    const Interval columns = roi.windows.x.window(index % pooling.pooled_w);
    const int64_t pixels = int64_t{rows.size()} * columns.size();
    return {rows, columns, index,
            roi.windows.fault != RoiFault::kNone ? T(NAN)
            : pixels == 0                        ? T(0)
                                                 : 1 / T(pixels)};
  }
};

template <class S>
using WindowArguments = PoolArguments<S, WindowSampler<S>>;

// Calls finish(where the bin is in the output, channels, the start of the image, maxima, argmaxes).
template <bool kArgmax, class S, class Finish>
__device__ __forceinline__ void for_each_maximum(const WindowArguments<S>& job,
                                                 const Finish& finish) {
  using T = Compute<S>;
  const auto& own = place_in_block(job);
  const Tile& tile = own.tile;
  const PlacedWindows<T>& roi = own.roi;
  const Map<S>& map = job.sampler.features;
  const auto pool = [&](int32_t item, auto channels) {
    constexpr int kWidth = decltype(channels)::kWidth;
    const Window<T> window = job.sampler.bin(roi, tile.first_bin + item);
    const Reader reader(map.x + roi.start, map.layout.channel_stride, channels);
    T best[kWidth];
    int32_t where[kWidth];
#pragma unroll
    for (int k = 0; k < kWidth; ++k) {
      best[k] = window.factor > 0 ? lowest_finite<T>() : window.factor;
      where[k] = -1;
    }
    window.template for_each_tap<T>([&](int32_t row, int32_t column, T /*weight*/) {
      const int64_t pixel = row * map.layout.width + column;
      T values[kWidth];
      reader.read(pixel * map.layout.pixel_stride, values);
#pragma unroll
      for (int k = 0; k < kWidth; ++k) {
        if (kArgmax && values[k] > best[k]) where[k] = int32_t(pixel);
        best[k] = greater(best[k], values[k]);
      }
    });
    finish(job.tasks.start(tile.roi) + tile.first_bin + item, channels, roi.start, best, where);
  };
  job.packed ? for_each_task<kPackWidth<S>, true>(tile, tile.bins, pool)
             : for_each_task<kArgmax ? kChannels / 2 : kChannels>(tile, tile.bins, pool);
}

template <class S, bool kArgmax>
__global__ void __launch_bounds__(kBlock, kLeastBlocks<S>)
    pool_maxima(const __grid_constant__ WindowArguments<S> job) {
  for_each_maximum<kArgmax>(job, [&](int64_t output, const auto& channels, int64_t /*image*/,
                                     const auto& best, const auto& where) {
    store(job.y + output, job.tasks.bins, channels, best);
    if (kArgmax) store(job.sampler.argmaxes + output, job.tasks.bins, channels, where);
  });
}

template <class S>
__global__ void __launch_bounds__(kBlock, kLeastBlocks<S>)
    scatter_to_maxima(const __grid_constant__ WindowArguments<S> job) {
  const Map<S>& map = job.sampler.features;
  for_each_maximum<true>(job, [&](int64_t output, const auto& channels, int64_t image,
                                  const auto& /*best*/, const auto& where) {
#pragma unroll
    for (int k = 0; k < std::decay_t<decltype(channels)>::kWidth; ++k) {
      if (k >= channels.count || where[k] < 0) continue;
      const int64_t channel = channels.first + k * channels.step;
      atomicAdd(map.dx + image + map.layout.offset(0, channel, where[k]),
                widen(job.dy[output + channel * job.tasks.bins]));
    }
  });
}

template <class S>
WindowArguments<S> arguments_of(const RoiPoolJob& job, const Shape& pooled, const Tensor& dx) {
  const int64_t groups = job.features.shape[1] == pooled[1] ? 1 : job.pooling.bins();
  const Map<S> map(job.features, dx);
  return {{pooled[0], pooled[1], job.pooling.bins(), groups == 1 && job.features.channels_last},
          groups,
          groups == 1 && map.is_packed(),
          {job.pooling, reals<Compute<S>>(job.rois), map}};
}

// add(arguments) adds to `dx`.
template <class Add>
void find_gradient(const RoiPoolJob& job, const Tensor& dy, const Tensor& dx, Context& context,
                   const Add& add) {
  if (dx.size() == 0) return;
  fill_with_zeros(dx, context);
  with_float_type(dy.dtype, [&](auto element) {
    using S = decltype(element);
    WindowArguments<S> arguments = arguments_of<S>(job, dy.shape, dx);
    arguments.dy = dy.as<S>();
    add(arguments);
  });
}

}  // namespace

void CudaBackend::roi_pool(const RoiPoolJob& job, const Tensor& y, const Tensor& argmaxes,
                           Context& context) const {
  with_float_type(y.dtype, [&](auto element) {
    using S = decltype(element);
    WindowArguments<S> arguments = arguments_of<S>(job, y.shape, {});
    arguments.y = y.as<S>();
    arguments.sampler.argmaxes = argmaxes.as<int32_t>();
    launch_tasks(argmaxes.present() ? pool_maxima<S, true> : pool_maxima<S, false>, arguments,
                 context);
  });
}

void CudaBackend::roi_pool_backward(const RoiPoolJob& job, const Tensor& dy, const Tensor& dx,
                                    Context& context) const {
  find_gradient(job, dy, dx, context, [&](const auto& arguments) {
    launch_tasks(scatter_to_maxima, arguments, context);
  });
}

void CudaBackend::ps_roi_pool(const RoiPoolJob& job, const Tensor& y, Context& context) const {
  with_float_type(y.dtype, [&](auto element) {
    using S = decltype(element);
    WindowArguments<S> arguments = arguments_of<S>(job, y.shape, {});
    arguments.y = y.as<S>();
    launch_gather(arguments, context);
  });
}

void CudaBackend::ps_roi_pool_backward(const RoiPoolJob& job, const Tensor& dy, const Tensor& dx,
                                       Context& context) const {
  find_gradient(job, dy, dx, context,
                [&](const auto& arguments) { launch_scatter(arguments, context); });
}

}  // namespace ortops::cuda
