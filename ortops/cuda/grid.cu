// Each image counts as one RoI, whose bins are the points of its grid.
#include "cuda/cuda_backend.h"
#include "cuda/tasks.cuh"

namespace ortops::cuda {
namespace {

template <class S>
struct GridArguments {
  Tasks tasks;
  Map<S> map;
  GridAxis<Compute<S>> across;
  GridAxis<Compute<S>> down;
  Reals<Compute<S>> grid;
  S* y;
};

template <class S, int kSide>
__global__ void __launch_bounds__(kBlock, kSide < 4 ? kLeastBlocks<S> : 1)
    sample_points(const __grid_constant__ GridArguments<S> job) {
  using T = Compute<S>;
  const Tile tile = job.tasks.tile();
  const MapLayout& layout = job.map.layout;
  const auto sample = [&](int32_t item, auto channels) {
    const int64_t point = tile.roi * job.tasks.bins + tile.first_bin + item;
    const Point<T> values{job.grid[2 * point], job.grid[2 * point + 1]};
    const Stencil<T, kSide> rows = job.down.template stencil<kSide>(values.y);
    const Stencil<T, kSide> columns = job.across.template stencil<kSide>(values.x);
    const Reader reader(job.map.x + layout.offset(tile.roi, 0, 0), layout.channel_stride, channels);
    T sums[decltype(channels)::kWidth];
    for (T& sum : sums) sum = nan_or_zero(values);
#pragma unroll
    for (int tap = 0; tap < kSide * kSide; ++tap) {
      const T row = rows.pixels[tap / kSide];
      const T column = columns.pixels[tap % kSide];
      if (!is_pixel(row, job.down.last()) || !is_pixel(column, job.across.last())) continue;
      reader.add(int32_t(row) * int32_t(layout.width) + int32_t(column),
                 rows.weights[tap / kSide] * columns.weights[tap % kSide], sums);
    }
    store(job.y + job.tasks.start(tile.roi) + tile.first_bin + item, job.tasks.bins, channels,
          sums);
  };
  if (tile.channels == 1) return for_each_task<1>(tile, tile.bins, sample);
  if (tile.channels <= 4) return for_each_task<4>(tile, tile.bins, sample);
  for_each_task<kChannels>(tile, tile.bins, sample);
}

}  // namespace

void CudaBackend::sample_grid(const GridJob& job, const Tensor& y, Context& context) const {
  if (y.size() == 0) return;
  const MapLayout layout = map_layout(job.features);
  with_float_type(y.dtype, [&](auto element) {
    using S = decltype(element);
    const GridArguments<S> arguments{{y.shape[0], y.shape[1], y.shape[2] * y.shape[3], false},
                                     Map<S>(job.features),
                                     {job.rule, layout.width},
                                     {job.rule, layout.height},
                                     reals<Compute<S>>(job.grid),
                                     y.as<S>()};
    with_stencil_side(job.rule, [&](auto side) {
      launch_tasks(sample_points<S, decltype(side)::value>, arguments, context);
    });
  });
}

}  // namespace ortops::cuda
