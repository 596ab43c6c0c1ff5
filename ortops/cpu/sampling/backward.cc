#include "cpu/cpu_backend.h"
#include "cpu/sampling/bin_by_bin.h"
#include "cpu/sampling/roi_by_roi.h"

namespace ortops::cpu {
namespace {

// Calls run(order, the output's gradient as that order has it) for orders that cover the RoIs of a
// level. A block in place has no copy, and so cannot be widened.
template <class S, class M, class T, class Run>
void for_each_order(const RoiGrids<T>& grids, size_t level, const MapAxes<T>& axes,
                    const BlockSource<M>& map, const S* dy, Context& context, const Run& run) {
  std::vector<Footprint> footprints;
  footprints.reserve(size_t(grids.size()));
  for (int64_t roi = 0; roi < grids.size(); ++roi) {
    if (grids.level(roi) != level) continue;
    const double bin = costs().gradient_bin_cycles + costs().gradient_tap_cycles * grids.taps(roi);
    const double in_place = price(Strategy::kInPlace, bin * double(grids.sampling().bins()));
    footprints.push_back(grids.footprint(roi, axes, std::is_same_v<M, T> ? in_place : kNever));
  }
  std::vector<Region> regions = map.plan(footprints);
  for (const Region& region : take_for_bin_by_bin<S>(regions, grids, map.view())) {
    const BinByBin<T> order(grids, map.view(), region, context);
    order.load(dy, context);
    run(order, order.staged());
  }
  run(RoiByRoi<T>{grids, regions}, dy);
}

template <class S, class T>
void add_map_gradient(const RoiGrids<T>& grids, size_t level, const S* dy, const BlockSource<T>& dx,
                      Context& context) {
  const MapAxes<T> axes = grids.axes(level);
  for_each_order(grids, level, axes, dx, dy, context, [&](const auto& order, const auto* own_dy) {
    const PooledShape shape = order.shape(dx.view());
    const auto make_worker = [&] {
      return std::unique_ptr<PieceWorker<T>>(
          new ScatterWorker(order.taps(axes, context), shape, own_dy, context));
    };
    add_to_map(order.source(dx), order.regions, {shape.bins, true, make_worker}, context);
  });
}

// Sums, for each bin, the output's derivatives along x and y over the channels, weighted by `dy`.
template <class Order, class Gradient, class T = Compute<Gradient>>
class SlopeWorker final : public PieceWorker<T> {
 public:
  // `slopes` has the derivatives of `axes`. `sums` is [RoIs, bins].
  SlopeWorker(const Order& order, const PooledShape& shape, const Gradient* dy,
              const MapAxes<T>& axes, const MapAxes<T>& slopes, Point<double>* sums,
              Context& context)
      : order_(order),
        dy_(dy),
        along_x_(order.taps({slopes.x, axes.y}, context), order.reduction, shape, {}, context),
        along_y_(order.taps({axes.x, slopes.y}, context), order.reduction, shape, {}, context),
        gradients_(context, shape),
        sums_(sums) {}

  void visit(const Piece& piece, const Block<T>& block) override {
    gradients_.load(piece, block, dy_);
    const Matrix<T> gradients = gradients_.rows(block.channels);
    const T* x_slopes = along_x_.gather(piece, block);
    const T* y_slopes = along_y_.gather(piece, block);
    const auto dot = sampling_kernels<T>().dot;
    for (int bin = 0; bin < piece.bins; ++bin) {
      const int64_t row = bin * gradients.stride;
      Point<double>& sum = sums_[order_.bin_number(piece.item, piece.first_bin + bin)];
      sum.x += dot(gradients.data + row, x_slopes + row, block.channels);
      sum.y += dot(gradients.data + row, y_slopes + row, block.channels);
    }
  }

 private:
  const Order& order_;
  const Gradient* dy_;
  GatherWorker<T, typename Order::Taps> along_x_;
  GatherWorker<T, typename Order::Taps> along_y_;
  PieceBuffer<T> gradients_;
  Point<double>* sums_;
};

template <class S, class T = Compute<S>>
void add_offset_gradient(const SampleJob& job, const RoiGrids<T>& grids, const S* dy, T* gradient,
                         Context& context) {
  const Sampling& sampling = job.sampling;
  std::vector<Point<double>> sums(size_t(grids.size() * sampling.bins()));
  const BlockSource<S> map(view_for(job, job.maps[0]), job.maps[0].as<S>());
  const MapAxes<T> axes = grids.axes(0);
  const MapAxes<T> slopes{axes.x.derivative(sampling.pixel_slope),
                          axes.y.derivative(sampling.pixel_slope)};
  // The slope on a pixel can read one that the value does not.
  for_each_order(grids, 0, slopes, map, dy, context, [&](const auto& order, const auto* own_dy) {
    const PooledShape shape = order.shape(map.view());
    const auto make_worker = [&] {
      return std::unique_ptr<PieceWorker<T>>(
          new SlopeWorker(order, shape, own_dy, axes, slopes, sums.data(), context));
    };
    read_map_in_order(order.source(map), order.regions, {shape.bins, true, make_worker}, context);
  });

  BinPlaces spare;
  const int64_t pieces = grids.size() * ceil_div(sampling.bins(), kPieceBins);
  const Point<double>* sum = sums.data();
  const auto every_roi = [](int64_t roi) { return roi; };
  for_each_piece(sampling.bins(), 0, pieces, every_roi, [&](const Piece& piece) {
    const RoiGrid<T>& grid = grids.grid(piece.item);
    const RoiOffsets<T> offsets = grids.offsets(piece.item);
    const BinPlaces& places = grids.places().of(piece, spare);
    for (int bin = 0; bin < piece.bins; ++bin, ++sum) {
      const int64_t part = places.parts[bin];
      if (is_nan(sum_seed(offsets[part]))) continue;
      gradient[offsets.index(0, part)] += grid.u.shift(T(sum->x), sampling.offset_scale);
      gradient[offsets.index(1, part)] += grid.v.shift(T(sum->y), sampling.offset_scale);
    }
  });
}

}  // namespace

void CpuBackend::sample_mean_backward(const SampleJob& job, const Tensor& dy,
                                      const Tensors& map_gradients, const Tensor& offset_gradient,
                                      Context& context) const {
  with_float_type(dy.dtype, [&](auto element) {
    using S = decltype(element);
    using T = Compute<S>;
    const RoiGrids<T> grids(job, context);
    for (size_t level = 0; level < job.maps.size(); ++level) {
      const Tensor& dx = map_gradients[level];
      fill_with_zeros(dx, context);
      if (dy.size() == 0 || dx.size() == 0) continue;
      add_map_gradient(grids, level, dy.as<S>(), {view_for(job, dx), dx.as<T>(), true}, context);
    }
    fill_with_zeros(offset_gradient, context);
    if (dy.size() == 0 || offset_gradient.size() == 0 || !grids.deformed()) return;
    add_offset_gradient(job, grids, dy.as<S>(), offset_gradient.as<T>(), context);
  });
}

}  // namespace ortops::cpu
