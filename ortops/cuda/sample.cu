#include "cuda/cuda.h"
#include "cuda/taps.cuh"

namespace ortops::cuda {
namespace {

template <class S>
struct Level {
  MapLayout layout;
  float scale;
  const S* x;
  Compute<S>* dx;
};

// Each class of offsets of a RoI counts as a RoI of its own in `items`.
template <class S>
struct SampleArguments {
  Items items;
  Sampling sampling;
  LevelRule level_rule;
  Level<S> levels[kMaxLevels];
  Reals<Compute<S>> rois;
  Reals<Compute<S>> offsets;  // May have no data.
  S* y;
  S* counts;
  const S* dy;
  Compute<S>* offset_gradient;
};

// A thread's bin.
template <class S, class T = Compute<S>>
class Bin {
  struct Placed {
    RoiGrid<T> grid;
    int32_t level;
    int64_t first_channel;
  };

  static __device__ __forceinline__ const Placed& place(const SampleArguments<S>& job,
                                                        int64_t slice) {
    return block_shared<Placed>([&] {
      const int64_t row = slice / job.sampling.classes;
      const int32_t level = pyramid_level(job.level_rule, job.rois, row, job.sampling.rotated());
      const Level<S>& own = job.levels[level];
      return Placed{roi_grid(job.sampling, job.rois, row, T(own.scale), own.layout.images), level,
                    slice % job.sampling.classes * job.items.channels};
    });
  }

  __device__ __forceinline__ Bin(const SampleArguments<S>& job, const Item& own,
                                 const Placed& placed)
      : item(own), grid(placed.grid), level(&job.levels[placed.level]), job_(job) {
    const Sampling& sampling = job.sampling;
    map = {sampling.axis<T>(level->layout.width), sampling.axis<T>(level->layout.height)};
    const int32_t i = item.bin / sampling.pooled_w;
    const int32_t j = item.bin % sampling.pooled_w;
    const int64_t cell = sampling.cells() > 1 ? sampling.cell(i, j) : 0;
    first_plane_ = (placed.first_channel + item.first_channel) * sampling.cells() + cell;
    start = {grid.u.start(j), grid.v.start(i)};
    if (job.offsets.data == nullptr) return;
    const SliceOffsets<T> offsets(job.offsets, sampling, item.roi);
    const int64_t part = sampling.part<T>(i, j);
    const Point<T> offset = offsets[part];
    x_offset = offsets.index(0, part);
    start.x += grid.u.shift(offset.x, sampling.offset_scale);
    start.y += grid.v.shift(offset.y, sampling.offset_scale);
    has_nan_offset = offsets.has_nan(part);
  }

 public:
  __device__ __forceinline__ explicit Bin(const SampleArguments<S>& job)
      : Bin(job, job.items.own(), place(job, job.items.own().roi)) {}

  template <class E>
  __device__ __forceinline__ Planes<E> planes(E* tensor) const {
    const MapLayout& layout = level->layout;
    // An empty map has no address to count from, and none of it is read.
    return {tensor != nullptr ? tensor + layout.offset(grid.image, first_plane_, 0) : nullptr,
            layout.width, layout.pixel_stride, layout.channel_stride * job_.sampling.cells()};
  }

  // Only where samples off the map are dropped.
  __device__ __forceinline__ T kept() const {
    if (!job_.sampling.drops_outside()) return 0;
    return T(count_kept(grid.u, start.x, map.x) * count_kept(grid.v, start.y, map.y));
  }

  __device__ __forceinline__ T factor() const {
    return mean_factor(job_.sampling.drops_outside(), T(grid.samples()), kept());
  }

  // Whether it is the job of the kernel that sums in `Sum`.
  template <class Sum>
  __device__ __forceinline__ bool is_for() const {
    const bool in_double = std::is_same_v<T, double> || (grid.samples() > kShortBin && !refused());
    return item.channels > 0 && in_double == std::is_same_v<Sum, double>;
  }

  __device__ __forceinline__ bool refused() const { return grid.fault != RoiFault::kNone; }
  __device__ __forceinline__ bool has_gradient() const { return !refused() && !has_nan_offset; }

  // Each channel's gradient, over the bin's divisor.
  __device__ __forceinline__ void read_shares(T (&shares)[kChannels]) const {
    const T own = factor();
    for_each_channel(
        item, [&](int k) { shares[k] = widen(job_.dy[item.output + k * job_.items.bins]) * own; });
  }

  template <class Sum>
  __device__ __forceinline__ void gather(const MapAxes<T>& axes, Sum (&sums)[kChannels]) const {
    const Planes<const S> values = planes(level->x);
    for_each_tap<Sum>(job_.sampling.rotated(), grid, start, axes, adding_to(sums, values, item));
  }

  Item item;
  const RoiGrid<T>& grid;
  const Level<S>* level;
  MapAxes<T> map;
  Point<T> start;
  int64_t x_offset = 0;  // Its index; that of y is one grid of parts further.
  bool has_nan_offset = false;

 private:
  const SampleArguments<S>& job_;
  int64_t first_plane_;
};

// The 1 in the launch bounds keeps the compiler from spilling registers to gain occupancy.
template <class S, class Sum>
__global__ void __launch_bounds__(kBlock, 1)
    gather_means(const __grid_constant__ SampleArguments<S> job) {
  using T = Compute<S>;
  const Bin<S> bin(job);
  if (!bin.template is_for<Sum>()) return;
  if (job.counts != nullptr) {
    const T kept = bin.refused() ? T(NAN) : bin.kept();
    write(job.counts, job.items, bin.item, [&](int) { return kept; });
  }
  if (bin.refused() || bin.has_nan_offset)
    return write(job.y, job.items, bin.item, [](int) { return NAN; });
  Sum sums[kChannels] = {};
  bin.gather(bin.map, sums);
  const T factor = bin.factor();
  write(job.y, job.items, bin.item, [&](int k) { return sums[k] * factor; });
}

template <class S>
__global__ void __launch_bounds__(kBlock, 1)
    gather_maxima(const __grid_constant__ SampleArguments<S> job) {
  using T = Compute<S>;
  const Bin<S> bin(job);
  if (bin.item.channels == 0) return;
  if (bin.refused()) return write(job.y, job.items, bin.item, [](int) { return NAN; });
  const Planes<const S> planes = bin.planes(bin.level->x);
  T best[kChannels] = {};
  for_each_channel(bin.item, [&](int k) { best[k] = T(kMaxSeed); });
  const int32_t kept = for_each_sample(bin.grid, bin.start, bin.map, [&](Point<T> point) {
    T values[kChannels] = {};
    Corners<T>(bin.map, point).emit(adding_to(values, planes, bin.item));
    for_each_channel(bin.item, [&](int k) { best[k] = greater(best[k], values[k]); });
  });
  const T seed = max_seed<T>(kept < bin.grid.samples());
  write(job.y, job.items, bin.item, [&](int k) { return greater(seed, best[k]); });
}

template <class S, class Sum>
__global__ void __launch_bounds__(kBlock, 1)
    scatter_to_maps(const __grid_constant__ SampleArguments<S> job) {
  using T = Compute<S>;
  const Bin<S> bin(job);
  if (!bin.template is_for<Sum>() || !bin.has_gradient() || bin.level->dx == nullptr) return;
  T shares[kChannels] = {};
  bin.read_shares(shares);
  const Planes<T> planes = bin.planes(bin.level->dx);
  for_each_tap<Sum>(job.sampling.rotated(), bin.grid, bin.start, bin.map,
                    [&](int32_t row, int32_t column, Sum weight) {
                      T* pixel = planes.pixel(row, column);
                      for_each_channel(bin.item, [&](int k) {
                        atomicAdd(pixel + k * planes.channel_stride, T(weight) * shares[k]);
                      });
                    });
}

template <class S, class Sum>
__global__ void __launch_bounds__(kBlock, 1)
    scatter_to_offsets(const __grid_constant__ SampleArguments<S> job) {
  using T = Compute<S>;
  const Bin<S> bin(job);
  if (!bin.template is_for<Sum>() || !bin.has_gradient()) return;
  T shares[kChannels] = {};
  bin.read_shares(shares);
  for (int axis = 0; axis < 2; ++axis) {
    const PixelSlope on_pixels = job.sampling.pixel_slope;
    const MapAxes<T> sloped{axis == 0 ? bin.map.x.derivative(on_pixels) : bin.map.x,
                            axis == 1 ? bin.map.y.derivative(on_pixels) : bin.map.y};
    Sum slopes[kChannels] = {};
    bin.gather(sloped, slopes);
    T sum = 0;
    for_each_channel(bin.item, [&](int k) { sum += T(slopes[k]) * shares[k]; });
    atomicAdd(job.offset_gradient + bin.x_offset + axis * job.sampling.parts(),
              (axis == 0 ? bin.grid.u : bin.grid.v).shift(sum, job.sampling.offset_scale));
  }
}

// Long bins have their own kernel, so that the usual one does not pay for its registers. Which of
// the two a RoI needs can depend on its size, and then both run.
template <class S>
void launch_sums(void (*for_short)(SampleArguments<S>), void (*for_long)(SampleArguments<S>),
                 const SampleArguments<S>& arguments, const Context& context) {
  const int64_t side = arguments.sampling.samples;
  launch_items(for_short, arguments, context);
  if (for_long != for_short && (side == 0 || side * side > kShortBin))
    launch_items(for_long, arguments, context);
}

template <class S>
SampleArguments<S> arguments_of(const SampleJob& job) {
  const Sampling& sampling = job.sampling;
  SampleArguments<S> arguments{};
  arguments.items = {job.rois.shape[0] * sampling.classes, job.output_channels / sampling.classes,
                     sampling.bins()};
  arguments.sampling = sampling;
  arguments.level_rule = job.level_rule;
  for (size_t level = 0; level < job.maps.size(); ++level) {
    arguments.levels[level] = {map_layout(job.maps[level]), job.scales[level],
                               job.maps[level].as<S>(), nullptr};
  }
  arguments.rois = reals<Compute<S>>(job.rois);
  arguments.offsets = reals<Compute<S>>(job.offsets);
  return arguments;
}

}  // namespace

void sample(const SampleJob& job, const Tensor& y, const Tensor& counts, Context& context) {
  if (y.size() == 0) return;
  with_float_type(y.dtype, [&](auto element) {
    using S = decltype(element);
    SampleArguments<S> arguments = arguments_of<S>(job);
    arguments.y = y.as<S>();
    arguments.counts = counts.as<S>();
    if (job.sampling.takes_max) return launch_items(gather_maxima<S>, arguments, context);
    launch_sums(gather_means<S, Compute<S>>, gather_means<S, double>, arguments, context);
  });
}

void sample_backward(const SampleJob& job, const Tensor& dy, const Tensors& map_gradients,
                     const Tensor& offset_gradient, Context& context) {
  for (const Tensor& gradient : map_gradients) fill_with_zeros(gradient, context);
  fill_with_zeros(offset_gradient, context);
  if (dy.size() == 0) return;
  with_float_type(dy.dtype, [&](auto element) {
    using S = decltype(element);
    SampleArguments<S> arguments = arguments_of<S>(job);
    arguments.dy = dy.as<S>();
    arguments.offset_gradient = offset_gradient.as<Compute<S>>();
    for (size_t level = 0; level < map_gradients.size(); ++level) {
      arguments.levels[level].dx = map_gradients[level].as<Compute<S>>();
    }
    launch_sums(scatter_to_maps<S, Compute<S>>, scatter_to_maps<S, double>, arguments, context);
    if (!offset_gradient.present() || !job.offsets.present()) return;
    launch_sums(scatter_to_offsets<S, Compute<S>>, scatter_to_offsets<S, double>, arguments,
                context);
  });
}

}  // namespace ortops::cuda
