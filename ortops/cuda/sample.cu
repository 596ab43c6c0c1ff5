#include "cuda/cuda_backend.h"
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

template <class S>
struct SampleArguments {
  Tasks tasks;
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
    CheckedGrid<T> grid;
    MapAxes<T> map;
    int32_t level;
    int64_t first_channel;
  };

  static __device__ __forceinline__ const Placed& place(const SampleArguments<S>& job,
                                                        int64_t roi) {
    return block_shared<Placed>([&] {
      const int64_t row = roi / job.sampling.classes;
      const int32_t level = pyramid_level(job.level_rule, job.rois, row, job.sampling.rotated());
      const Level<S>& own = job.levels[level];
      return Placed{checked_grid(job.sampling, job.rois, row, T(own.scale), own.layout.images),
                    map_axes<T>(own.layout, job.sampling.border), level,
                    roi % job.sampling.classes * job.tasks.channels};
    });
  }

  __device__ __forceinline__ Bin(const SampleArguments<S>& job, const Task& own,
                                 const Placed& placed)
      : task(own), grid(placed.grid), level(&job.levels[placed.level]), map(placed.map), job_(job) {
    const Sampling& sampling = job.sampling;

    const int32_t i = task.bin / sampling.pooled_w;
    const int32_t j = task.bin % sampling.pooled_w;
    const int64_t group = sampling.groups() > 1 ? sampling.group(i, j) : 0;
    first_plane_ = (placed.first_channel + task.first_channel) * sampling.groups() + group;
    start = {grid.u.start(T(j)), grid.v.start(T(i))};
    if (job.offsets.data == nullptr) return;
    const RoiOffsets<T> offsets(job.offsets, sampling, task.roi);
    const int64_t part = sampling.part<T>(i, j);
    x_offset = offsets.index(0, part);
    start = start.moved(grid, offsets[part], sampling.offset_scale);
  }

 public:
  __device__ __forceinline__ explicit Bin(const SampleArguments<S>& job)
      : Bin(job, job.tasks.own(), place(job, job.tasks.own().roi)) {}

  template <class E>
  __device__ __forceinline__ Planes<E> planes(E* tensor) const {
    const MapLayout& layout = level->layout;
    // An empty map has no address to count from, and none of it is read.
    return {tensor != nullptr ? tensor + layout.offset(grid.image, first_plane_, 0) : nullptr,
            layout.width, layout.pixel_stride, layout.channel_stride * job_.sampling.groups()};
  }

  // Only where samples off the map are left out.
  __device__ __forceinline__ T kept() const {
    return job_.sampling.border == Border::kLeftOut ? T(count_kept(grid, start, map)) : 0;
  }

  __device__ __forceinline__ T factor() const {
    return mean_factor(job_.sampling.border, T(grid.samples()), kept());
  }

  // Whether it is the job of the kernel that sums in `Sum`.
  template <class Sum>
  __device__ __forceinline__ bool is_for() const {
    const bool in_double = std::is_same_v<T, double> || (grid.samples() > kShortBin && !refused());
    return task.channels > 0 && in_double == std::is_same_v<Sum, double>;
  }

  __device__ __forceinline__ bool refused() const { return grid.fault != RoiFault::kNone; }
  __device__ __forceinline__ bool has_gradient() const { return !refused() && !is_nan(start.seed); }

  // Each channel's gradient, over the bin's divisor.
  __device__ __forceinline__ void read_shares(T (&shares)[kChannels]) const {
    const T own = factor();
    for_each_channel(
        task, [&](int k) { shares[k] = widen(job_.dy[task.output + k * job_.tasks.bins]) * own; });
  }

  template <bool kRotated, class Sum>
  __device__ __forceinline__ void sum(const MapAxes<T>& axes, Sum (&sums)[kChannels]) const {
    const Planes<const S> values = planes(level->x);
    for_each_tap<Sum, kRotated>(grid, start, axes, [&](int32_t row, int32_t column, Sum weight) {
      gather(sums, weight, values, row, column, task);
    });
  }

  Task task;
  const CheckedGrid<T>& grid;
  const Level<S>* level;
  const MapAxes<T>& map;
  BinStart<T> start;
  int64_t x_offset = 0;  // Its index; that of y is one grid of parts further.

 private:
  const SampleArguments<S>& job_;
  int64_t first_plane_;
};

// Blocks that a multiprocessor is to hold. Four leave a thread 64 registers, with which Blackwell
// would spill; and 1 keeps the compiler from spilling to gain occupancy.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 1000
constexpr int kUsualResident = 3;
#else
constexpr int kUsualResident = 4;
#endif
template <class Sum, bool kRotated>
constexpr int kResident = std::is_same_v<Sum, float> && !kRotated ? kUsualResident : 1;

template <class S, class Sum, bool kRotated>
__global__ void __launch_bounds__(kBlock, kResident<Sum, kRotated>)
    gather_means(const __grid_constant__ SampleArguments<S> job) {
  using T = Compute<S>;
  const Bin<S> bin(job);
  if (!bin.template is_for<Sum>()) return;
  if (job.counts != nullptr) {
    const T kept = bin.refused() ? T(NAN) : bin.kept();
    write(job.counts, job.tasks, bin.task, [&](int) { return kept; });
  }
  if (bin.refused()) return write(job.y, job.tasks, bin.task, [](int) { return NAN; });
  const T factor = bin.factor() + bin.start.seed;
  Sum sums[kChannels] = {};
  bin.template sum<kRotated>(bin.map, sums);
  write(job.y, job.tasks, bin.task, [&](int k) { return sums[k] * factor; });
}

template <class S>
__global__ void __launch_bounds__(kBlock, 1)
    gather_maxima(const __grid_constant__ SampleArguments<S> job) {
  using T = Compute<S>;
  const Bin<S> bin(job);
  if (bin.task.channels == 0) return;
  if (bin.refused()) return write(job.y, job.tasks, bin.task, [](int) { return NAN; });
  const Planes<const S> planes = bin.planes(bin.level->x);
  T best[kChannels] = {};
  for_each_channel(bin.task, [&](int k) { best[k] = max_seed<T>(false); });
  const int32_t kept = for_each_sample(bin.grid, bin.start, bin.map, [&](Point<T> point) {
    T values[kChannels] = {};
    Corners<T>(bin.map, point).emit([&](int32_t row, int32_t column, T weight) {
      gather(values, weight, planes, row, column, bin.task);
    });
    for_each_channel(bin.task, [&](int k) { best[k] = greater(best[k], values[k]); });
  });
  const T seed = max_seed<T>(kept < bin.grid.samples());
  write(job.y, job.tasks, bin.task, [&](int k) { return greater(seed, best[k]); });
}

template <class S, class Sum, bool kRotated>
__global__ void __launch_bounds__(kBlock, kResident<Sum, kRotated>)
    scatter_to_maps(const __grid_constant__ SampleArguments<S> job) {
  using T = Compute<S>;
  const Bin<S> bin(job);
  if (!bin.template is_for<Sum>() || !bin.has_gradient() || bin.level->dx == nullptr) return;
  T shares[kChannels] = {};
  bin.read_shares(shares);
  const Planes<T> planes = bin.planes(bin.level->dx);
  for_each_tap<Sum, kRotated>(bin.grid, bin.start, bin.map,
                              [&](int32_t row, int32_t column, Sum weight) {
                                scatter(shares, T(weight), planes, row, column, bin.task);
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
    bin.template sum<false>(sloped, slopes);
    T sum = 0;
    for_each_channel(bin.task, [&](int k) { sum += T(slopes[k]) * shares[k]; });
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
  launch_tasks(for_short, arguments, context);
  if (for_long != for_short && (side == 0 || side * side > kShortBin))
    launch_tasks(for_long, arguments, context);
}

// Upright and rotated boxes have kernels of their own, for the same reason.
template <class Launch>
void with_rotation(const Sampling& sampling, const Launch& launch) {
  sampling.rotated() ? launch(std::true_type{}) : launch(std::false_type{});
}

template <class S>
SampleArguments<S> arguments_of(const SampleJob& job) {
  const Sampling& sampling = job.sampling;
  SampleArguments<S> arguments{};
  arguments.tasks = {job.rois.shape[0] * sampling.classes, job.output_channels / sampling.classes,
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

void CudaBackend::sample(const SampleJob& job, Reduction reduction, const Tensor& y,
                         const Tensor& counts, Context& context) const {
  if (y.size() == 0) return;
  with_float_type(y.dtype, [&](auto element) {
    using S = decltype(element);
    SampleArguments<S> arguments = arguments_of<S>(job);
    arguments.y = y.as<S>();
    arguments.counts = counts.as<S>();
    if (reduction == Reduction::kMax) return launch_tasks(gather_maxima<S>, arguments, context);
    with_rotation(job.sampling, [&](auto rotated) {
      launch_sums(gather_means<S, Compute<S>, rotated>, gather_means<S, double, rotated>, arguments,
                  context);
    });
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
    SampleArguments<S> arguments = arguments_of<S>(job);
    arguments.dy = dy.as<S>();
    arguments.offset_gradient = offset_gradient.as<Compute<S>>();
    for (size_t level = 0; level < map_gradients.size(); ++level) {
      arguments.levels[level].dx = map_gradients[level].as<Compute<S>>();
    }
    with_rotation(job.sampling, [&](auto rotated) {
      launch_sums(scatter_to_maps<S, Compute<S>, rotated>, scatter_to_maps<S, double, rotated>,
                  arguments, context);
    });
    if (!offset_gradient.present() || !job.offsets.present()) return;
    launch_sums(scatter_to_offsets<S, Compute<S>>, scatter_to_offsets<S, double>, arguments,
                context);
  });
}

}  // namespace ortops::cuda
