#include "cpu/cpu_backend.h"
#include "cpu/sampling/bin_by_bin.h"
#include "cpu/sampling/in_place_samples.h"
#include "cpu/sampling/roi_by_roi.h"

namespace ortops::cpu {
namespace {

template <class Order, class S, class T, class Out>
void gather(const Order& order, const BlockSource<S>& map, const MapAxes<T>& axes, Out* y,
            Context& context) {
  const PooledShape shape = order.shape(map.view());
  const auto make_worker = [&] {
    return std::make_unique<GatherWorker<Out, typename Order::Taps>>(
        order.taps(axes, context), order.reduction, shape, y, context);
  };
  read_map(order.source(map), order.regions, {shape.bins, true, make_worker}, context);
}

template <class S, class T>
void sample_level(const SampleJob& job, Reduction reduction, const RoiGrids<T>& grids, size_t level,
                  S* y, Context& context) {
  const BlockSource<S> map(view_for(job, job.maps[level]), job.maps[level].as<S>());
  const LevelSamples<S> samples(grids, level, map.view());
  ReadPlan plan(map, samples);
  samples.sample(plan.in_place, reduction, map.data(), y, context);
  if (reduction == Reduction::kMean) {
    for (const Region& region : take_for_bin_by_bin<S>(plan.regions, grids, map.view())) {
      const BinByBin<T> order(grids, map.view(), region, context);
      gather(order, map, grids.axes(level), order.staged(), context);
      order.store(y, context);
    }
  }
  gather(RoiByRoi<T>{grids, plan.regions, reduction}, map, grids.axes(level), y, context);
}

template <class S, class T = Compute<S>>
void count_samples(const SampleJob& job, const RoiGrids<T>& grids, S* counts, Context& context) {
  const Sampling& sampling = job.sampling;
  const MapAxes<T> map = grids.axes(0);
  const int64_t channels = job.output_channels / sampling.classes;
  const int64_t bins = sampling.bins();
  const double cycles = double(bins) * (costs().counted_bin_cycles +
                                        double(channels * sizeof(S)) * costs().written_byte_cycles);
  for_each_index(context, grids.size(), cycles, [&](int64_t roi) {
    const RoiGrid<T>& grid = grids.grid(roi);
    S* const first = counts + roi * channels * bins;
    for (int32_t i = 0, bin = 0; i < sampling.pooled_h; ++i) {
      for (int32_t j = 0; j < sampling.pooled_w; ++j, ++bin) {
        BinStart<T> start{grid.u.start(T(j)), grid.v.start(T(i))};
        if (grids.deformed())
          start =
              start.moved(grid, grids.offsets(roi)[sampling.part<T>(i, j)], sampling.offset_scale);
        first[bin] = narrow<S>(T(count_kept(grid, start, map)));
      }
    }
    for (int64_t c = 1; c < channels; ++c) std::copy_n(first, bins, first + c * bins);
  });
}

}  // namespace

void CpuBackend::sample(const SampleJob& job, Reduction reduction, const Tensor& y,
                        const Tensor& counts, Context& context) const {
  with_float_type(y.dtype, [&](auto element) {
    using S = decltype(element);
    const RoiGrids<Compute<S>> grids(job, context);
    if (y.size() == 0) return;
    for (size_t level = 0; level < job.maps.size(); ++level) {
      sample_level(job, reduction, grids, level, y.as<S>(), context);
    }
    if (counts.present()) count_samples(job, grids, counts.as<S>(), context);
  });
}

}  // namespace ortops::cpu
