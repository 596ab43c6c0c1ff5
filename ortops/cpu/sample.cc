#include "cpu/cpu.h"
#include "cpu/grid_taps.h"
#include "cpu/parallel.h"

namespace ortops::cpu {
namespace {

MapView view_for(const SampleJob& job, const Tensor& map) {
  return view_of(map, job.output_channels, job.sampling.cells(), job.sampling.classes);
}

// Pools the RoIs of one level. `map` says whether it is for the values or for a derivative.
template <class S, class Out, class T = Compute<S>>
void gather(const SampleJob& job, const RoiGrids<T>& grids, size_t level, const SampledMap<T>& map,
            Out* y, Context& context) {
  const MapView view = view_for(job, job.maps[level]);
  const int64_t bins = job.sampling.bins();
  const auto make_worker = [&] {
    return std::make_unique<GatherWorker<S, Out, GridTaps<T>>>(
        GridTaps<T>(grids, map, context), job.sampling.takes_max, PooledShape{grids.slices(), view.channels, bins}, y, context);
  };
  read_map<S>(BlockSource<S>(view, job.maps[level].as<S>()), grids.footprints(level), bins,
              make_worker, context);
}

template <class S, class T = Compute<S>>
void scatter(const SampleJob& job, const RoiGrids<T>& grids, size_t level, const S* dy,
             const Tensor& dx, Context& context) {
  const MapView view = view_for(job, dx);
  const int64_t bins = job.sampling.bins();
  const auto make_worker = [&] {
    return std::make_unique<ScatterWorker<S, GridTaps<T>>>(
        GridTaps<T>(grids, grids.map(level), context), PooledShape{grids.slices(), view.channels, bins}, dy, context);
  };
  add_to_map<T>(BlockSource<T>(view, dx.as<T>()), grids.footprints(level), bins, make_worker,
                context);
}

template <class S, class T = Compute<S>>
void count_samples(const SampleJob& job, const RoiGrids<T>& grids, S* counts, Context& context) {
  const Sampling& sampling = job.sampling;
  const SampledMap<T> map = grids.map(0);
  const int64_t channels = job.output_channels / sampling.classes;
  const int64_t bins = sampling.bins();
  const double cycles = double(bins) * (40 + double(channels) / 4);
  for_each_range(context, grids.slices(), cycles, [&](int64_t begin, int64_t end) {
    for (int64_t slice = begin; slice < end; ++slice) {
      S* const first = counts + slice * channels * bins;
      for (int32_t i = 0, bin = 0; i < sampling.pooled_h; ++i) {
        for (int32_t j = 0; j < sampling.pooled_w; ++j, ++bin) {
          first[bin] = narrow<S>(T(count_kept(grids.grid(slice), grids.start(slice, i, j), map)));
        }
      }
      for (int64_t c = 1; c < channels; ++c) std::copy_n(first, bins, first + c * bins);
    }
  });
}

// An offset's gradient is the output's derivative along its axis (0 is x), weighted by `dy`.
template <class S, class T = Compute<S>>
void offset_gradient_along(int axis, const SampleJob& job, const RoiGrids<T>& grids, const S* dy,
                           T* slopes, T* gradient, Context& context) {
  const Sampling& sampling = job.sampling;
  SampledMap<T> map = grids.map(0);
  (axis == 0 ? map.x : map.y).slope = 1;
  gather<S>(job, grids, 0, map, slopes, context);

  const int64_t bins = sampling.bins();
  const int64_t size = job.output_channels / sampling.classes * bins;
  for_each_range(context, grids.slices(), double(size + 10 * bins), [&](int64_t begin, int64_t end) {
    std::vector<double> sums(size_t(bins), 0.0);
    for (int64_t slice = begin; slice < end; ++slice) {
      std::fill(sums.begin(), sums.end(), 0.0);
      for (int64_t at = slice * size; at < (slice + 1) * size; at += bins) {
        for (int64_t bin = 0; bin < bins; ++bin) {
          sums[size_t(bin)] += double(slopes[at + bin]) * widen(dy[at + bin]);
        }
      }
      const RoiGrid<T>& grid = grids.grid(slice);
      const double reach = (axis == 0 ? grid.u : grid.v).shift(1, sampling.offset_scale);
      for (int32_t i = 0, bin = 0; i < sampling.pooled_h; ++i) {
        for (int32_t j = 0; j < sampling.pooled_w; ++j, ++bin) {
          const int64_t part = sampling.part<T>(i, j);
          const Point<T> offset = grids.offset(slice, part);
          if (is_nan(offset.x) || is_nan(offset.y)) continue;
          gradient[(slice * 2 + axis) * sampling.parts() + part] += T(sums[size_t(bin)] * reach);
        }
      }
    }
  });
}

}  // namespace

void sample(const SampleJob& job, const Tensor& y, const Tensor& counts, Context& context) {
  with_float_type(y.dtype, [&](auto element) {
    using S = decltype(element);
    const RoiGrids<Compute<S>> grids(job);
    if (y.size() == 0) return;
    for (size_t level = 0; level < job.maps.size(); ++level) {
      gather<S>(job, grids, level, grids.map(level), y.as<S>(), context);
    }
    if (counts.present()) count_samples(job, grids, counts.as<S>(), context);
  });
}

void sample_backward(const SampleJob& job, const Tensor& dy, const Tensors& map_gradients,
                     const Tensor& offset_gradient, Context& context) {
  with_float_type(dy.dtype, [&](auto element) {
    using S = decltype(element);
    using T = Compute<S>;
    const RoiGrids<T> grids(job);
    for (size_t level = 0; level < job.maps.size(); ++level) {
      const Tensor& dx = map_gradients[level];
      fill_with_zeros(dx, context);
      if (dy.size() > 0 && dx.size() > 0) scatter(job, grids, level, dy.as<S>(), dx, context);
    }
    fill_with_zeros(offset_gradient, context);
    if (dy.size() == 0 || offset_gradient.size() == 0 || !grids.deformed()) return;
    const Scratch<T> slopes(context, dy.size());
    for (const int axis : {0, 1}) {
      offset_gradient_along(axis, job, grids, dy.as<S>(), slopes.get(), offset_gradient.as<T>(),
                            context);
    }
  });
}

}  // namespace ortops::cpu
