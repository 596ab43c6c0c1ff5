// Each image counts as one RoI, whose bins are the cells of the map.
#include "cuda/cuda.h"
#include "cuda/taps.cuh"

namespace ortops::cuda {
namespace {

template <class S>
struct CellArguments {
  Items items;
  CellSampling sampling;
  MapLayout layout;
  const S* x;
  Reals<Compute<S>> boxes;
  S* y;
};

template <class S>
__global__ void __launch_bounds__(kBlock) add_box_samples(CellArguments<S> job) {
  using T = Compute<S>;
  const Item item = job.items.own();
  if (item.channels == 0) return;
  const int64_t first = (item.roi * job.items.bins + item.bin) * 5;
  if (read_box(job.boxes, first, true).fault != RoiFault::kNone) {
    return write(job.y, job.items, item, [](int) { return NAN; });
  }
  const CellBox<T> box = cell_box<T>(
      job.sampling, [&](int column) { return job.boxes[first + column]; },
      [](T cx, T cy, T radians) { return placement(cx, cy, radians); });

  const MapLayout& layout = job.layout;
  const MapAxes<T> map{map_axis(layout.width, T(1)), map_axis(layout.height, T(1))};
  const Planes<const S> planes{job.x + layout.offset(item.roi, item.first_channel, 0), layout.width,
                               layout.pixel_stride, layout.channel_stride};
  T sums[kChannels] = {};
  const auto tap = adding_to(sums, planes, item);
  tap(0, item.bin, 1);
  for (int32_t index = 0; index < job.sampling.points; ++index) {
    const Point<T> point = box.point(index);
    if (map.x.contains(point.x) && map.y.contains(point.y)) Corners<T>(map, point).emit(tap);
  }
  write(job.y, job.items, item, [&](int k) { return sums[k]; });
}

}  // namespace

void sample_cells(const CellSampleJob& job, const Tensor& y, Context& context) {
  with_float_type(y.dtype, [&](auto element) {
    using S = decltype(element);
    const Items items{y.shape[0], y.shape[1], y.shape[2] * y.shape[3]};
    const CellArguments<S> arguments{items,
                                     job.sampling,
                                     map_layout(job.features),
                                     job.features.as<S>(),
                                     reals<Compute<S>>(job.boxes),
                                     y.as<S>()};
    launch_items(add_box_samples<S>, arguments, context);
  });
}

}  // namespace ortops::cuda
