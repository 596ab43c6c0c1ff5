#include <numeric>

#include "cpu/cpu.h"
#include "cpu/sample_passes.h"

namespace ortops::cpu {
namespace {

template <class S, class T = Compute<S>>
void scatter(const SampleJob& job, const RoiGrids<T>& grids, size_t level, const S* dy,
             const Tensor& dx, Context& context) {
  const BlockSource<T> map(view_for(job, dx), dx.as<T>(), true);
  std::vector<Footprint> footprints = grids.footprints(level, grids.map(level));
  for_each_pass(grids, map, map.plan(footprints), dy, context, [&](auto pass) {
    using Worker = ScatterWorker<typename decltype(pass)::Pooled, typename decltype(pass)::Taps>;
    const auto make_worker = [&] {
      return std::make_unique<Worker>(pass.make_taps(grids.map(level)), pass.shape, pass.pooled,
                                      context);
    };
    add_to_map<T>(pass.map, pass.regions, {pass.shape.bins, true, make_worker}, context);
  });
}

// Sums, for each bin, the output's derivatives along x and y over the channels, weighted by `dy`.
template <class S, class Pass, class T = Compute<S>>
class SlopeWorker final : public PieceWorker<S> {
 public:
  // `slopes` has the derivatives of the axes of `map`. `sums` is [slices, bins].
  SlopeWorker(const Pass& pass, const SampledMap<T>& map, const SampledMap<T>& slopes,
              Point<double>* sums, Context& context)
      : pass_(pass),
        along_x_(pass.make_taps({slopes.x, map.y, {}}), false, pass.shape, context),
        along_y_(pass.make_taps({map.x, slopes.y, {}}), false, pass.shape, context),
        gradients_(context, pass.shape),
        sums_(sums) {}

  void visit(const Piece& piece, const Block<S>& block) override {
    gradients_.load(piece, block, pass_.pooled);
    const Matrix<T> gradients = gradients_.rows(block);
    const T* x_slopes = along_x_.gather(piece, block).rows(block).data;
    const T* y_slopes = along_y_.gather(piece, block).rows(block).data;
    const auto dot = kernels<T>().dot;
    for (int bin = 0; bin < piece.bins; ++bin) {
      const int64_t row = bin * gradients.stride;
      const int64_t at = piece.first_bin + bin;
      Point<double>& sum =
          sums_[pass_.slices != nullptr ? pass_.slices[at] * pass_.shape.rois + piece.roi
                                        : piece.roi * pass_.shape.bins + at];
      sum.x += dot(gradients.data + row, x_slopes + row, block.channels);
      sum.y += dot(gradients.data + row, y_slopes + row, block.channels);
    }
  }

 private:
  const Pass& pass_;
  Gatherer<S, typename Pass::Taps> along_x_;
  Gatherer<S, typename Pass::Taps> along_y_;
  PieceBuffer<T> gradients_;
  Point<double>* sums_;
};

template <class S, class T = Compute<S>>
void add_offset_gradient(const SampleJob& job, const RoiGrids<T>& grids, const S* dy, T* gradient,
                         Context& context) {
  const Sampling& sampling = job.sampling;
  std::vector<Point<double>> sums(size_t(grids.slices() * sampling.bins()));
  const BlockSource<S> map(view_for(job, job.maps[0]), job.maps[0].as<S>());
  const SampledMap<T> values = grids.map(0);
  const SampledMap<T> slopes{
      values.x.derivative(sampling.pixel_slope), values.y.derivative(sampling.pixel_slope), {}};
  // The slope on a pixel can read one that the value does not.
  std::vector<Footprint> footprints = grids.footprints(0, slopes);
  for_each_pass(grids, map, map.plan(footprints), dy, context, [&](auto pass) {
    const auto make_worker = [&] {
      return std::make_unique<SlopeWorker<S, decltype(pass)>>(pass, values, slopes, sums.data(),
                                                              context);
    };
    read_map_in_order<S>(pass.map, pass.regions, {pass.shape.bins, true, make_worker}, context);
  });

  PieceLister<T> lister(grids);
  const int64_t pieces = grids.slices() * ceil_div(sampling.bins(), kPieceBins);
  const Point<double>* sum = sums.data();
  const auto every_slice = [](int64_t slice) { return slice; };
  for_each_piece(sampling.bins(), 0, pieces, every_slice, [&](const Piece& piece) {
    const auto [grid, places, offsets, scale] = lister.list(piece);
    for (int bin = 0; bin < piece.bins; ++bin, ++sum) {
      const int64_t part = places->parts[bin];
      if (offsets->has_nan(part)) continue;
      gradient[offsets->index(0, part)] += grid->u.shift(T(sum->x), scale);
      gradient[offsets->index(1, part)] += grid->v.shift(T(sum->y), scale);
    }
  });
}

}  // namespace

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
