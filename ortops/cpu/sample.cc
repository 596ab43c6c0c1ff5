#include <numeric>

#include "cpu/cpu.h"
#include "cpu/direct_samples.h"
#include "cpu/grid_taps.h"
#include "cpu/parallel.h"

namespace ortops::cpu {
namespace {

MapView view_for(const SampleJob& job, const Tensor& map) {
  return view_of(map, job.output_channels, job.sampling.cells(), job.sampling.classes);
}

PooledShape pooled_shape(const SampleJob& job) {
  const Sampling& sampling = job.sampling;
  return {job.rois.shape[0] * sampling.classes, job.output_channels / sampling.classes,
          sampling.bins()};
}

template <class S, class T = Compute<S>>
void gather(const SampleJob& job, const RoiGrids<T>& grids, size_t level, S* y, Context& context) {
  const auto make_worker = [&] {
    return std::make_unique<GatherWorker<S, GridTaps<T>>>(
        GridTaps<T>(grids, grids.map(level), context), job.sampling.takes_max, pooled_shape(job), y,
        context);
  };
  const BlockSource<S> map(view_for(job, job.maps[level]), job.maps[level].as<S>());
  const LevelSamples<S> samples(grids, level, map.view());
  const ReadPlan plan(map, samples);
  samples.sample(plan.direct, job.maps[level].as<S>(), y, context);
  read_map<S>(map, plan.regions, {job.sampling.bins(), true, make_worker}, context);
}

template <class S, class T = Compute<S>>
void scatter(const SampleJob& job, const RoiGrids<T>& grids, size_t level, const S* dy,
             const Tensor& dx, Context& context) {
  const auto make_worker = [&] {
    return std::make_unique<ScatterWorker<S, GridTaps<T>>>(
        GridTaps<T>(grids, grids.map(level), context), pooled_shape(job), dy, context);
  };
  const BlockSource<T> map(view_for(job, dx), dx.as<T>(), true);
  std::vector<Footprint> footprints = grids.footprints(level);
  add_to_map<T>(map, map.plan(footprints), {job.sampling.bins(), true, make_worker}, context);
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

// In several chains, which the compiler can vectorise.
template <class T>
T dot(const T* a, const T* b, int64_t count) {
  constexpr int64_t kChains = 8;
  T chains[kChains] = {};
  int64_t at = 0;
  for (; at + kChains <= count; at += kChains) {
    for (int64_t k = 0; k < kChains; ++k) chains[k] += a[at + k] * b[at + k];
  }
  for (; at < count; ++at) chains[0] += a[at] * b[at];
  return std::accumulate(chains, chains + kChains, T(0));
}

// Sums, for each bin, the output's derivatives along x and y over the channels, weighted by `dy`.
template <class S, class T = Compute<S>>
class SlopeWorker final : public PieceWorker<S> {
 public:
  SlopeWorker(const RoiGrids<T>& grids, const PooledShape& shape, const S* dy, Point<double>* sums,
              Context& context)
      : along_x_({grids, sloped(grids.map(0), &SampledMap<T>::x), context}, false, shape, context),
        along_y_({grids, sloped(grids.map(0), &SampledMap<T>::y), context}, false, shape, context),
        gradients_(context, shape),
        dy_(dy),
        sums_(sums),
        bins_(shape.bins) {}

  void visit(const Piece& piece, const Block<S>& block) override {
    gradients_.load(piece, block, dy_);
    const Matrix<T> gradients = gradients_.rows(block);
    const T* x_slopes = along_x_.gather(piece, block).rows(block).data;
    const T* y_slopes = along_y_.gather(piece, block).rows(block).data;
    for (int bin = 0; bin < piece.bins; ++bin) {
      const int64_t row = bin * gradients.stride;
      Point<double>& sum = sums_[piece.roi * bins_ + piece.first_bin + bin];
      sum.x += dot(gradients.data + row, x_slopes + row, block.channels);
      sum.y += dot(gradients.data + row, y_slopes + row, block.channels);
    }
  }

 private:
  static SampledMap<T> sloped(SampledMap<T> map, MapAxis<T> SampledMap<T>::* axis) {
    (map.*axis).slope = 1;
    return map;
  }

  Gatherer<S, GridTaps<T>> along_x_;
  Gatherer<S, GridTaps<T>> along_y_;
  PieceBuffer<T> gradients_;
  const S* dy_;
  Point<double>* sums_;
  int64_t bins_;
};

template <class S, class T = Compute<S>>
void add_offset_gradient(const SampleJob& job, const RoiGrids<T>& grids, const S* dy, T* gradient,
                         Context& context) {
  const Sampling& sampling = job.sampling;
  const PooledShape shape = pooled_shape(job);
  std::vector<Point<double>> sums(size_t(shape.rois * shape.bins));
  const auto make_worker = [&] {
    return std::make_unique<SlopeWorker<S>>(grids, shape, dy, sums.data(), context);
  };
  const BlockSource<S> map(view_for(job, job.maps[0]), job.maps[0].as<S>());
  std::vector<Footprint> footprints = grids.footprints(0);
  read_map_in_order<S>(map, map.plan(footprints), {shape.bins, true, make_worker}, context);

  const Point<double>* sum = sums.data();
  for (int64_t slice = 0; slice < shape.rois; ++slice) {
    const RoiGrid<T>& grid = grids.grid(slice);
    const SliceOffsets<T> offsets = grids.offsets(slice);
    for (int32_t i = 0; i < sampling.pooled_h; ++i) {
      for (int32_t j = 0; j < sampling.pooled_w; ++j, ++sum) {
        const int64_t part = sampling.part<T>(i, j);
        if (offsets.has_nan(part)) continue;
        gradient[offsets.index(0, part)] += grid.u.shift(T(sum->x), sampling.offset_scale);
        gradient[offsets.index(1, part)] += grid.v.shift(T(sum->y), sampling.offset_scale);
      }
    }
  }
}

}  // namespace

void sample(const SampleJob& job, const Tensor& y, const Tensor& counts, Context& context) {
  with_float_type(y.dtype, [&](auto element) {
    using S = decltype(element);
    const RoiGrids<Compute<S>> grids(job, context);
    if (y.size() == 0) return;
    for (size_t level = 0; level < job.maps.size(); ++level) {
      gather(job, grids, level, y.as<S>(), context);
    }
    if (counts.present()) count_samples(job, grids, counts.as<S>(), context);
  });
}

void sample_backward(const SampleJob& job, const Tensor& dy, const Tensors& map_gradients,
                     const Tensor& offset_gradient, Context& context) {
  with_float_type(dy.dtype, [&](auto element) {
    using S = decltype(element);
    using T = Compute<S>;
    const RoiGrids<T> grids(job, context);
    for (size_t level = 0; level < job.maps.size(); ++level) {
      const Tensor& dx = map_gradients[level];
      fill_with_zeros(dx, context);
      if (dy.size() > 0 && dx.size() > 0) scatter(job, grids, level, dy.as<S>(), dx, context);
    }
    fill_with_zeros(offset_gradient, context);
    if (dy.size() == 0 || offset_gradient.size() == 0 || !grids.deformed()) return;
    add_offset_gradient(job, grids, dy.as<S>(), offset_gradient.as<T>(), context);
  });
}

}  // namespace ortops::cpu
