// The usual order of sampling: each RoI is an item, and a table holds the taps of its bins.
#pragma once

#include <algorithm>

#include "cpu/sampling/long_bins.h"

namespace ortops::cpu {

template <class T>
class RoiTaps {
 public:
  RoiTaps(const RoiGrids<T>& grids, Reduction reduction, const MapAxes<T>& map, Context& context)
      : grids_(grids), reduction_(reduction), map_{map, {}}, work_(context, 1) {}

  template <class Consume>
  void for_each_table(const Piece& piece, const PixelIndex& index, const Consume& consume) {
    const RoiGrid<T>& grid = grids_.grid(piece.item);
    TapTable<T>& table = work_->table;
    map_.index = index;
    work_->starts.bins = 0;
    sampling_kernels<T>().place_piece(grids_.source(), piece.item,
                                      grids_.places().of(piece, spare_), 0, index.plane_step,
                                      work_->starts, table.seeds);
    work_->starts.bins = table.bins = piece.bins;
    table.stride = kPieceBins;
    if (!prefers(Strategy::kLongBins, false) && fill_table(grid))
      return consume(table, TablePlace{});
    LongBins<T> long_bins(grids_.sampling().border, reduction_, map_, *work_);
    for (int bin = 0; bin < piece.bins; ++bin) long_bins.stream_bin(grid, bin, consume);
  }

 private:
  // Whether the window around a bin's samples has fewer pixels than they have taps.
  bool merging_pays(const RoiGrid<T>& grid) const {
    if (reduction_ == Reduction::kMax || grid.samples() < 3) return false;
    if (!map_.x.numbers_every_pixel() || !map_.y.numbers_every_pixel()) return false;
    const T across = magnitude(grid.u.within(grid.u.count() - 1) - grid.u.within(0));
    const T down = magnitude(grid.v.within(grid.v.count() - 1) - grid.v.within(0));
    const auto side = [&](T cos, T sin) {
      // In this order, NaN gives the limit.
      return int(lesser(T(kMaxMergedSide), across * magnitude(cos) + down * magnitude(sin))) + 3;
    };
    const int columns = side(grid.placement.cos, grid.placement.sin);
    const int rows = side(grid.placement.sin, grid.placement.cos);
    return greater(columns, rows) <= kMaxMergedSide &&
           prefers(Strategy::kMergedTaps,
                   columns * rows <= costs().merged_taps_factor * double(grid.samples()));
  }

  // Returns false if the bins have too many taps for one table.
  bool fill_table(const RoiGrid<T>& grid) {
    const SamplingKernels<T>& simd = sampling_kernels<T>();
    const Sampling& sampling = grids_.sampling();
    TapTable<T>& table = work_->table;
    if (!sampling.rotated() && reduction_ == Reduction::kMean) {
      return greater(grid.u.count(), grid.v.count()) <= kMaxFoldedSamples &&
             simd.folded_taps(work_->starts, grid, map_, sampling.border, table);
    }
    // Only folded taps and long bins know groups, and samples that are left out.
    if (4 * grid.samples() > kMaxBinTaps || sampling.groups() > 1 ||
        sampling.border != Border::kCountsAsZero)
      return false;
    std::fill_n(table.factors, kPieceBins, mean_factor(sampling.border, T(grid.samples()), T(0)));
    if (merging_pays(grid) && simd.merged_taps(work_->starts, grid, map_, table)) {
      note(Strategy::kMergedTaps);
      return true;
    }
    int taps = 0;
    bool dropped = false;
    for (int32_t p = 0; p < grid.v.count(); ++p) {
      for (int32_t q = 0; q < grid.u.count(); ++q, taps += 4) {
        dropped |= simd.point_taps(work_->starts.u.starts, work_->starts.v.starts, table.bins,
                                   {grid.u.within(q), grid.v.within(p)}, grid.placement, map_, taps,
                                   table);
      }
    }
    std::fill_n(table.counts, table.bins, taps);
    if (dropped) remove_dropped(table, taps);
    for (int bin = 0; reduction_ == Reduction::kMax && bin < table.bins; ++bin) {
      table.seeds[bin] = max_seed<T>(table.counts[bin] < taps);
    }
    return true;
  }

  const RoiGrids<T>& grids_;
  Reduction reduction_;
  SampledMap<T> map_;
  Scratch<TapWorkspace<T>> work_;
  BinPlaces spare_;
};

// An order of sampling says what the engine's items are. The other is `BinByBin`.
template <class T>
struct RoiByRoi {
  using Taps = RoiTaps<T>;

  const RoiGrids<T>& grids;
  const std::vector<Region>& regions;
  Reduction reduction = Reduction::kMean;

  template <class S>
  BlockSource<S> source(const BlockSource<S>& map) const {
    return map;
  }
  PooledShape shape(const MapView& map) const {
    return {grids.size(), map.channels, grids.sampling().bins()};
  }
  Taps taps(const MapAxes<T>& map, Context& context) const {
    return {grids, reduction, map, context};
  }
  // Counts through the bins of all the RoIs.
  int64_t bin_number(int64_t item, int64_t bin) const {
    return item * grids.sampling().bins() + bin;
  }
};

}  // namespace ortops::cpu
