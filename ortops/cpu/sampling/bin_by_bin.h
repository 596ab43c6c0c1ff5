// Position-sensitive sampling in the order of `StagedBins`.
#pragma once

#include <algorithm>

#include "cpu/engine/staged_bins.h"
#include "cpu/sampling/roi_grids.h"

namespace ortops::cpu {

template <class S, class T>
std::vector<Region> take_for_bin_by_bin(std::vector<Region>& regions, const RoiGrids<T>& grids,
                                        const MapView& view) {
  // Adaptive samples are at most a pixel apart, so their taps fold to about one each.
  const auto fits_a_table = [&](const Footprint& footprint) {
    const RoiGrid<T>& grid = grids.grid(footprint.item);
    const int64_t side = greater(grid.u.count(), grid.v.count());
    const int64_t taps = grids.sampling().samples > 0 ? 2 * side : side + 2;
    return taps * taps <= kMaxBinTaps;
  };
  return take_for_bin_by_bin<S>(regions, view, grids.sampling().bins(), [&](const Region& region) {
    return !grids.sampling().rotated() && std::all_of(region.begin(), region.end(), fits_a_table);
  });
}

// RoIs can share a table only if this is the same.
template <class T>
uint64_t sample_counts(const RoiGrid<T>& grid) {
  return uint64_t(grid.v.count()) << 8 | uint64_t(grid.u.count());
}

// The taps of one bin of up to kPieceBins RoIs.
template <class T>
class BinTaps {
 public:
  BinTaps(const RoiGrids<T>& grids, const int64_t* rois, const MapAxes<T>& map, Context& context)
      : grids_(grids), rois_(rois), map_{map, {}}, table_(context, 1) {}

  template <class Consume>
  void for_each_table(const Piece& piece, const PixelIndex& index, const Consume& consume) {
    const Sampling& sampling = grids_.sampling();
    const auto i = int32_t(piece.item / sampling.pooled_w);
    const auto j = int32_t(piece.item % sampling.pooled_w);
    const int64_t* const rois = rois_ + piece.first_bin;
    TapTable<T>& table = *table_;
    table.stride = kPieceBins;
    map_.index = index;
    for (int first = 0; first < piece.bins; first += table.bins) {
      const RoiGrid<T>& grid = grids_.grid(rois[first]);
      const auto is_alike = [&](int64_t roi) {
        return sample_counts(grids_.grid(roi)) == sample_counts(grid);
      };
      table.bins =
          int(std::partition_point(rois + first, rois + piece.bins, is_alike) - rois) - first;
      starts_.bins = 0;
      sampling_kernels<T>().place_across(grids_.source(), rois + first, table.bins, i, j, starts_,
                                         table.seeds);
      starts_.bins = table.bins;
      sampling_kernels<T>().folded_taps(starts_, grid, map_, sampling.border, table);
      consume(table, TablePlace{first});
    }
  }

 private:
  const RoiGrids<T>& grids_;
  const int64_t* rois_;
  SampledMap<T> map_;
  PlacedBins<T> starts_{};
  Scratch<TapTable<T>> table_;
};

template <class T>
class BinByBin : public StagedBins<T> {
 public:
  using Taps = BinTaps<T>;

  BinByBin(const RoiGrids<T>& grids, const MapView& view, const Region& region, Context& context)
      : StagedBins<T>(
            view, region, grids.sampling().bins(),
            [&](int64_t roi) { return size_of(grids.grid(roi)); },
            [&own = grids.sampling()](int64_t bin) {
              return own.group(bin / own.pooled_w, bin % own.pooled_w);
            },
            context),
        grids_(grids) {}

  Taps taps(const MapAxes<T>& map, Context& context) const {
    return {grids_, this->rois(), map, context};
  }

  static constexpr Reduction reduction = Reduction::kMean;

 private:
  // A vector of bins has as many taps as its largest.
  static uint64_t size_of(const RoiGrid<T>& grid) {
    return sample_counts(grid) << 16 | pixels_spanned(grid.v) << 8 | pixels_spanned(grid.u);
  }

  static uint64_t pixels_spanned(const SampleAxis<T>& axis) {
    return uint64_t(clamped(magnitude(axis.within(axis.count() - 1) - axis.within(0)), T(0),
                            T(2 * axis.count())));
  }

  const RoiGrids<T>& grids_;
};

}  // namespace ortops::cpu
