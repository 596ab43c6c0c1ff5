// Each image is pooled as one RoI, whose bins are the cells of the map.
#include "cpu/cpu.h"
#include "cpu/roi_errors.h"
#include "cpu/tap_workers.h"

namespace ortops::cpu {
namespace {

template <class T>
class CellTaps {
 public:
  CellTaps(const CellSampleJob& job, Context& context)
      : job_(job), layout_(map_layout(job.features)), table_(context, 1), points_(context, 6) {}

  template <class Consume>
  void for_each_table(const Piece& piece, const PixelIndex& index, const Consume& consume) {
    const int points = job_.sampling.points + 1;
    const auto place = [&](int point, int bin, Point<T> position) {
      points_[point].u_starts[bin] = position.x;
      points_[point].v_starts[bin] = position.y;
    };
    const CellSampling sampling = job_.sampling;
    const Reals<T> boxes = reals<T>(job_.boxes);
    const int64_t first_cell = piece.roi * layout_.height * layout_.width + piece.first_bin;
    for_each_row_of(piece, layout_.width, [&](int first, int32_t i, int32_t j, int count) {
      for (int bin = first; bin < first + count; ++bin) {
        // The cell's own value is one more sample, which falls on its centre.
        place(0, bin, {T(j + bin - first), T(i)});
        const CellBox<T> box = cell_box(sampling, boxes, first_cell + bin);
        for (int point = 1; point < points; ++point) place(point, bin, box.point(point - 1));
      }
    });
    for (int bin = piece.bins; bin % kMaxLanes != 0; ++bin) {
      for (int point = 0; point < points; ++point) place(point, bin, {0, 0});
    }

    const SampledMap<T> map{map_axis(layout_.width, T(1)), map_axis(layout_.height, T(1)), index};
    TapTable<T>& table = *table_;
    table.bins = piece.bins;
    table.stride = kPieceBins;
    bool dropped = false;
    for (int point = 0; point < points; ++point) {
      points_[point].bins = piece.bins;
      dropped |= kernels<T>().point_taps(points_[point], 0, 0, {}, map, 4 * point, table);
    }
    std::fill_n(table.counts, piece.bins, 4 * points);
    std::fill_n(table.factors, piece.bins, T(1));
    if (dropped) remove_dropped(table, 4 * points);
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
      images.push_back({image, image, whole, tap_costs(cells, 4 * (job.sampling.points + 1))});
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
