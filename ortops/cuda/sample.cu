#include <algorithm>

#include "cuda/cuda_backend.h"
#include "cuda/held_planes.cuh"
#include "cuda/taps.cuh"

namespace ortops::cuda {
namespace {

template <class T>
struct PlacedGrid : Placed {
  CheckedGrid<T> grid;
  MapAxes<T> axes;
  int32_t level;
  int64_t roi;
};

template <class T>
struct SampledBin {
  const RoiGrid<T>& grid;
  const MapAxes<T>& axes;
  bool rotated;
  int32_t group;
  BinStart<T> start;
  T factor;

  template <class Sum, bool kScatters = false, class Tap>
  __device__ __forceinline__ void for_each_tap(const Tap& tap) const {
    cuda::for_each_tap<Sum, kScatters>(grid, start, axes, rotated, tap);
  }
};

// Each class of a row of `rois` counts as one RoI.
template <class S, class T = Compute<S>>
struct RoiSampler {
  Sampling sampling;
  LevelRule level_rule;
  int64_t class_planes;
  Reals<T> rois;
  Reals<T> offsets;  // May have no data.
  T* offset_gradient = nullptr;
  float scales[kMaxLevels] = {};
  Map<S> maps[kMaxLevels] = {};

  __device__ __forceinline__ PlacedGrid<T> place(int64_t roi) const {
    const int64_t row = uint32_t(roi) / uint32_t(sampling.classes);
    const int32_t found = pyramid_level(level_rule, rois, row, sampling.rotated());
    const int32_t level = greater(found, 0);
    const MapLayout& layout = maps[level].layout;
    CheckedGrid<T> grid = checked_grid(sampling, rois, row, T(scales[level]), layout.images);
    if (found == kNoLevel) grid = {};  // It has no samples.
    const MapAxes<T> axes = map_axes<T>(layout, sampling.border);
    const int64_t plane = (roi - row * sampling.classes) * class_planes;
    return {{layout.offset(grid.image, plane, 0),
             grid.fault == RoiFault::kNone ? most_taps(grid, axes, sampling.rotated()) : 0},
            grid,
            axes,
            level,
            roi};
  }

  __device__ __forceinline__ const Map<S>& map(const PlacedGrid<T>& placed) const {
    return maps[placed.level];
  }

  ORTOPS_INLINE int64_t classes() const { return sampling.classes; }
  ORTOPS_INLINE const Map<S>& first_map() const { return maps[0]; }

  __device__ __forceinline__ int32_t group(int32_t bin) const {
    if (sampling.groups() == 1) return 0;
    if (sampling.group_h == sampling.pooled_h && sampling.group_w == sampling.pooled_w) return bin;
    return int32_t(sampling.group(bin / sampling.pooled_w, bin % sampling.pooled_w));
  }

  __device__ __forceinline__ int64_t part(int32_t bin) const {
    return sampling.part<T>(bin / sampling.pooled_w, bin % sampling.pooled_w);
  }

  __device__ __forceinline__ SampledBin<T> bin(const PlacedGrid<T>& placed, int32_t index) const {
    const CheckedGrid<T>& grid = placed.grid;
    const int32_t i = index / sampling.pooled_w;
    const int32_t j = index % sampling.pooled_w;
    BinStart<T> start{grid.u.start(T(j)), grid.v.start(T(i))};
    if (offsets.data != nullptr) {
      start = start.moved(grid, RoiOffsets<T>(offsets, sampling, placed.roi)[part(index)],
                          sampling.offset_scale);
    }
    const T factor = grid.fault == RoiFault::kNone
                         ? mean_factor(sampling.border, T(grid.samples()), kept(placed, start))
                         : T(NAN);
    return {grid, placed.axes, sampling.rotated(), group(index), start, factor + start.seed};
  }

  // Only where samples off the map are left out.
  __device__ __forceinline__ T kept(const PlacedGrid<T>& placed, BinStart<T> start) const {
    return sampling.border == Border::kLeftOut ? T(count_kept(placed.grid, start, placed.axes)) : 0;
  }
};

template <class S>
using SampleArguments = PoolArguments<S, RoiSampler<S>>;

// Its sums are the derivatives of the bins along one axis.
template <class S, class T = Compute<S>>
struct SlopeSampler {
  const RoiSampler<S>& values;
  const MapAxes<T>& sloped;

  __device__ __forceinline__ const Map<S>& map(const PlacedGrid<T>& placed) const {
    return values.map(placed);
  }

  __device__ __forceinline__ SampledBin<T> bin(const PlacedGrid<T>& placed, int32_t index) const {
    const SampledBin<T> bin = values.bin(placed, index);
    return {bin.grid, sloped, false, bin.group, bin.start, bin.factor};
  }
};

template <class S>
__global__ void __launch_bounds__(kBlock, kLeastBlocks<S>)
    scatter_to_offsets(const __grid_constant__ SampleArguments<S> job) {
  using T = Compute<S>;
  const RoiSampler<S>& sampler = job.sampler;
  const auto& own = place_in_block(job);
  const Tile& tile = own.tile;
  const PlacedGrid<T>& roi = own.roi;
  if (roi.grid.fault != RoiFault::kNone) return;
  const RoiOffsets<T> offsets(sampler.offsets, sampler.sampling, tile.roi);
#pragma unroll 1
  for (int axis = 0; axis < 2; ++axis) {
    __syncthreads();
    const auto& sloped = block_shared<MapAxes<T>>([&] {
      const PixelSlope on_pixels = sampler.sampling.pixel_slope;
      return MapAxes<T>{axis == 0 ? roi.axes.x.derivative(on_pixels) : roi.axes.x,
                        axis == 1 ? roi.axes.y.derivative(on_pixels) : roi.axes.y};
    });
    for_each_sum(
        job, SlopeSampler<S>{sampler, sloped}, tile, roi,
        [&](int32_t bin, const auto& channels, const auto& slopes) {
          const int64_t part = sampler.part(bin);
          if (is_nan(sum_seed(offsets[part]))) return;
          const S* dy = job.dy + job.tasks.start(tile.roi) + channels.first * job.tasks.bins + bin;
          T sum = 0;
#pragma unroll
          for (int k = 0; k < std::decay_t<decltype(channels)>::kWidth; ++k) {
            if (k < channels.count)
              sum += slopes[k] * widen(dy[k * channels.step * job.tasks.bins]);
          }
          atomicAdd(
              sampler.offset_gradient + offsets.index(axis, part),
              (axis == 0 ? roi.grid.u : roi.grid.v).shift(sum, sampler.sampling.offset_scale));
        });
  }
}

// Calls body(roi, bin, channels, values), and stores the values.
template <class S, class Body>
__device__ __forceinline__ void write_bins(const SampleArguments<S>& job, const Body& body) {
  using T = Compute<S>;
  const auto& own = place_in_block(job);
  const Tile& tile = own.tile;
  const PlacedGrid<T>& roi = own.roi;
  for_each_task<4>(tile, tile.bins, [&](int32_t item, auto channels) {
    T values[4] = {T(NAN), T(NAN), T(NAN), T(NAN)};
    if (roi.grid.fault == RoiFault::kNone)
      body(roi, job.sampler.bin(roi, tile.first_bin + item), channels, values);
    store(job.y + job.tasks.start(tile.roi) + tile.first_bin + item, job.tasks.bins, channels,
          values);
  });
}

template <class S>
__global__ void __launch_bounds__(kBlock, kLeastBlocks<S>)
    count_samples(const __grid_constant__ SampleArguments<S> job) {
  write_bins(job, [&](const auto& roi, const auto& bin, auto /*channels*/, auto& counts) {
    const auto kept = job.sampler.kept(roi, bin.start);
    for (auto& count : counts) count = kept;
  });
}

template <class S>
__global__ void __launch_bounds__(kBlock, kLeastBlocks<S>)
    gather_maxima(const __grid_constant__ SampleArguments<S> job) {
  using T = Compute<S>;
  write_bins(job, [&](const auto& roi, const auto& bin, auto channels, auto& best) {
    const Map<S>& map = job.sampler.map(roi);
    const Reader reader(map.x + roi.start, map.layout.channel_stride, channels);
    for (T& value : best) value = max_seed<T>(false);
    const int32_t kept = for_each_sample(roi.grid, bin.start, roi.axes, [&](Point<T> point) {
      T values[4] = {};
      corners_at(roi.axes, point).emit([&](int32_t row, int32_t column, T weight) {
        reader.add(map.offset(0, row, column), weight, values);
      });
      for (int k = 0; k < 4; ++k) best[k] = greater(best[k], values[k]);
    });
    for (T& value : best) value = greater(max_seed<T>(kept < roi.grid.samples()), value);
  });
}

template <class S, class T = Compute<S>>
SampleArguments<S> arguments_of(const SampleJob& job, const Tensors& gradients) {
  const Sampling& sampling = job.sampling;
  const int64_t channels = job.output_channels / sampling.classes;
  RoiSampler<S> sampler{sampling, job.level_rule, channels * sampling.groups(), reals<T>(job.rois),
                        reals<T>(job.offsets)};
  bool channels_last = sampling.groups() == 1;
  bool packed = channels_last && channels % kPackWidth<S> == 0;
  for (size_t level = 0; level < job.maps.size(); ++level) {
    sampler.scales[level] = job.scales[level];
    sampler.maps[level] = Map<S>(job.maps[level], gradients.empty() ? Tensor{} : gradients[level]);
    channels_last = channels_last && job.maps[level].channels_last;
    packed = packed && sampler.maps[level].is_packed();
  }
  return {{job.rois.shape[0] * sampling.classes, channels, sampling.bins(), channels_last},
          sampling.groups(),
          packed,
          sampler};
}

}  // namespace

void CudaBackend::sample(const SampleJob& job, Reduction reduction, const Tensor& y,
                         const Tensor& counts, Context& context) const {
  if (y.size() == 0) return;
  with_float_type(y.dtype, [&](auto element) {
    using S = decltype(element);
    SampleArguments<S> arguments = arguments_of<S>(job, {});
    arguments.y = y.as<S>();
    reduction == Reduction::kMax ? launch_tasks(gather_maxima<S>, arguments, context)
                                 : launch_gather(arguments, context);
    arguments.y = counts.as<S>();
    if (counts.present()) launch_tasks(count_samples<S>, arguments, context);
  });
}

void CudaBackend::sample_mean_backward(const SampleJob& job, const Tensor& dy,
                                       const Tensors& map_gradients, const Tensor& offset_gradient,
                                       Context& context) const {
  for (const Tensor& gradient : map_gradients) fill_with_zeros(gradient, context);
  fill_with_zeros(offset_gradient, context);
  if (dy.size() == 0) return;
  with_float_type(dy.dtype, [&](auto element) {
    using S = decltype(element);
    SampleArguments<S> arguments = arguments_of<S>(job, map_gradients);
    arguments.dy = dy.as<S>();
    arguments.sampler.offset_gradient = offset_gradient.as<Compute<S>>();
    const auto is_wanted = [](const Tensor& gradient) { return gradient.data != nullptr; };
    if (std::any_of(map_gradients.begin(), map_gradients.end(), is_wanted))
      launch_scatter(arguments, context);
    if (offset_gradient.present() && job.offsets.present())
      launch_tasks(scatter_to_offsets<S>, arguments, context);
  });
}

}  // namespace ortops::cuda
