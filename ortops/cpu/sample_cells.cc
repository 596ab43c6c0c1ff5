// Each band of an image's cells is pooled as one RoI, whose bins are those cells.
#include <atomic>
#include <numeric>

#include "cpu/cpu.h"
#include "cpu/extents.h"
#include "cpu/parallel.h"
#include "cpu/roi_errors.h"
#include "cpu/tap_workers.h"

namespace ortops::cpu {
namespace {

constexpr int64_t kBandCells = kStreamedBins;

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
    // The cell's own value is one more tap.
    const int own = 4 * points * kPieceBins;
    for_each_row_of(piece, layout_.width, [&](int bin, int32_t i, int32_t j, int count) {
      std::iota(table.pixels + own + bin, table.pixels + own + bin + count, index.at(i, j));
    });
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

// Turns the pieces of bands, which are numbered through the images, into pieces of images.
template <class S>
class BandWorker final : public PieceWorker<S> {
 public:
  BandWorker(const CellSampleJob& job, const PooledShape& shape, S* y, Context& context)
      : cells_(shape.bins), worker_({job, context}, false, shape, y, context) {}

  void visit(const Piece& piece, const Block<S>& block) override {
    const int64_t bands = ceil_div(cells_, kBandCells);
    const int64_t first = piece.roi % bands * kBandCells + piece.first_bin;
    if (first >= cells_) return;
    const auto count = int(lesser<int64_t>(piece.bins, cells_ - first));
    worker_.visit({piece.roi / bands, first, count, piece.continues && first + count < cells_},
                  block);
  }

 private:
  int64_t cells_;
  GatherWorker<S, CellTaps<Compute<S>>> worker_;
};

// The whole rows that each band reads.
template <class T>
std::vector<Footprint> band_footprints(const CellSampleJob& job, Context& context) {
  const MapLayout map = map_layout(job.features);
  const int64_t cells = map.height * map.width;
  const int64_t bands = ceil_div(cells, kBandCells);
  std::vector<Footprint> footprints(size_t(map.images * bands));
  std::atomic<bool> doubtful{false};
  for_each_range(context, map.images * bands, kBandCells * 2, [&](int64_t begin, int64_t end) {
    for (int64_t band = begin; band < end; ++band) {
      const int64_t first = band % bands * kBandCells;
      const int64_t count = lesser(kBandCells, cells - first);
      Extent<T> rows{};
      if (!kernels<T>().bound_cell_points(job.sampling, reals<T>(job.boxes),
                                          band / bands * cells + first, int(count), rows)) {
        doubtful = true;
      }
      const Interval read = cells_read(map_axis(map.height, T(1)), rows);
      const Interval own{int32_t(first / map.width), int32_t((first + count - 1) / map.width + 1)};
      const Rect rect{{0, int32_t(map.width)},
                      read.size() == 0
                          ? own
                          : Interval{lesser(read.begin, own.begin), greater(read.end, own.end)}};
      footprints[size_t(band)] = {band, band / bands, rect, tap_costs(double(count), taps_of(job))};
    }
  });
  if (doubtful) check_boxes<T>(job.boxes, /*limits_coordinates=*/false);
  return footprints;
}

}  // namespace

void sample_cells(const CellSampleJob& job, const Tensor& y, Context& context) {
  with_float_type(y.dtype, [&](auto element) {
    using S = decltype(element);
    std::vector<Footprint> footprints = band_footprints<Compute<S>>(job, context);
    if (y.size() == 0) return;
    const PooledShape shape{y.shape[0], y.shape[1], y.shape[2] * y.shape[3]};
    const auto make_worker = [&] {
      return std::make_unique<BandWorker<S>>(job, shape, y.as<S>(), context);
    };
    const BlockSource<S> map(view_of(job.features, shape.channels), job.features.as<S>());
    read_map<S>(map, map.plan(footprints), {kBandCells, true, make_worker}, context);
  });
}

}  // namespace ortops::cpu
