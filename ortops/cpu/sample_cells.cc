// Each image is pooled as one RoI, whose bins are the cells of the map.
#include <numeric>

#include "cpu/cpu.h"
#include "cpu/roi_errors.h"
#include "cpu/tap_workers.h"

namespace ortops::cpu {
namespace {

int taps_of(const CellSampleJob& job) { return 4 * job.sampling.points + 1; }

template <class T>
class CellTaps {
 public:
  CellTaps(const CellSampleJob& job, Context& context)
      : job_(job),
        layout_(map_layout(job.features)),
        table_(context, 1),
        points_(context, job.sampling.points) {}

  template <class Consume>
  void for_each_table(const Piece& piece, const PixelIndex& index, const Consume& consume) {
    const int points = job_.sampling.points;
    const int64_t first_cell = piece.roi * layout_.height * layout_.width + piece.first_bin;
    kernels<T>().place_cell_points(job_.sampling, reals<T>(job_.boxes), first_cell, piece.bins,
                                   points_.get());

    const SampledMap<T> map{map_axis(layout_.width, T(1)), map_axis(layout_.height, T(1)), index};
    TapTable<T>& table = *table_;
    table.bins = piece.bins;
    table.stride = kPieceBins;
    bool dropped = false;
    for (int point = 0; point < points; ++point) {
      dropped |= kernels<T>().point_taps(points_[point], 0, 0, {}, map, 4 * point, table);
    }
    // The cell's own value is one more tap. The block is the whole map, so its pixels count up.
    const int own = 4 * points * kPieceBins;
    std::iota(table.pixels + own, table.pixels + own + kPieceBins, uint32_t(piece.first_bin));
    std::fill_n(table.weights + own, kPieceBins, T(1));
    std::fill_n(table.counts, kPieceBins, taps_of(job_));
    std::fill_n(table.factors, kPieceBins, T(1));
    if (dropped) remove_dropped(table, taps_of(job_));
    consume(table, TablePlace{});
  }

 private:
  const CellSampleJob& job_;
  MapLayout layout_;
  Scratch<TapTable<T>> table_;
  Scratch<PieceGrid<T>> points_;
};

}  // namespace

void sample_cells(const CellSampleJob& job, const Tensor& y, Context& context) {
  with_float_type(y.dtype, [&](auto element) {
    using S = decltype(element);
    using T = Compute<S>;
    check_boxes<T>(job.boxes, job.sampling.spatial_scale);
    if (y.size() == 0) return;
    const MapView view = view_of(job.features, y.shape[1]);
    const Rect whole{{0, int32_t(view.layout.width)}, {0, int32_t(view.layout.height)}};
    const auto cells = double(whole.area());
    std::vector<Footprint> images;
    images.reserve(size_t(view.layout.images));
    for (int64_t image = 0; image < view.layout.images; ++image) {
      images.push_back({image, image, whole, tap_costs(cells, taps_of(job))});
    }
    const auto make_worker = [&] {
      return std::make_unique<GatherWorker<S, CellTaps<T>>>(
          CellTaps<T>(job, context), false, PooledShape{y.shape[0], view.channels, whole.area()},
          y.as<S>(), context);
    };
    const BlockSource<S> map(view, job.features.as<S>());
    read_map<S>(map, map.plan(images), {whole.area(), true, make_worker}, context);
  });
}

}  // namespace ortops::cpu
