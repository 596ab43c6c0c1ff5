// Position-sensitive pooling, one cell at a time. Each bin of a RoI reads other planes, so a block
// for whole RoIs outgrows the cache, where a block for one bin of all the RoIs does not.
//
// To the traversal, the cells are then images, the bins are RoIs, and the RoIs are bins.
#pragma once

#include <limits>
#include <vector>

#include "cpu/roi_grids.h"

namespace ortops::cpu {

template <class T>
class CellByCell {
 public:
  static bool pays(const RoiGrids<T>& grids, const MapView& view, const Region& region,
                   int64_t element_bytes) {
    if (view.cells == 1 || view.channels_last || !region.packed) return false;
    const int64_t samples = grids.sampling().samples;
    const int64_t block = view.cells * region.rect.area() * round_up(view.channels, kMaxLanes);
    const int64_t outputs = region.count * grids.sampling().bins() * view.channels;
    constexpr auto kBytes = int64_t{sizeof(T)};
    // Staging widens a float16 output, which must not then outgrow it and the map together.
    return block * kBytes > private_bytes() && region.count >= kFewestRois &&
           4 * samples * samples <= kMaxBinTaps &&
           outputs * kBytes <= (outputs + view.size()) * element_bytes;
  }

  CellByCell(const RoiGrids<T>& grids, const MapView& view, const Region& region, Context& context)
      : grids_(grids),
        view_(view),
        region_(region),
        pooled_(context, region.count * grids.sampling().bins() * view.channels) {
    // A vector of bins has as many taps as its largest, so those of a size go together.
    sort_footprints(region, [&](const Footprint& footprint) {
      const RoiGrid<T>& grid = grids.grid(footprint.roi);
      return cells_spanned(grid.v) << 8 | cells_spanned(grid.u);
    });
    slices_.reserve(size_t(region.count));
    for (const Footprint& footprint : region) {
      slices_.push_back(footprint.roi);
      costs_.packed += footprint.costs.packed / double(grids.sampling().bins());
    }
  }

  const std::vector<int64_t>& slices() const { return slices_; }
  PooledShape shape() const {
    return {grids_.sampling().bins(), view_.channels, region_.count, true};
  }
  T* pooled() const { return pooled_.get(); }

  template <class S>
  BlockSource<S> cells_of(const BlockSource<S>& map) const {
    MapView cells{view_.layout, view_.channels};
    cells.layout.images = view_.cells;
    cells.layout.image_stride = view_.layout.channel_stride;
    cells.layout.channel_stride = view_.channel_stride();
    return {cells, map.data() + view_.offset(region_.slice, 0), map.accumulates()};
  }

  std::vector<Footprint> footprints() const {
    const Sampling& sampling = grids_.sampling();
    std::vector<Footprint> footprints;
    footprints.reserve(size_t(sampling.bins()));
    for (int64_t bin = 0; bin < sampling.bins(); ++bin) {
      footprints.push_back({bin, sampling.cell(bin / sampling.pooled_w, bin % sampling.pooled_w),
                            region_.rect, costs_});
    }
    return footprints;
  }

  // Copies `pooled` to its RoIs' places in an output.
  template <class S>
  void store(S* y, Context& context) const {
    for_each_slice(context, [&](Matrix<T> pooled, int64_t at, int64_t bins) {
      kernels<S>().unpack({pooled.data, pooled.stride}, {y + at, bins}, view_.channels, bins);
    });
  }

  template <class S>
  void load(const S* dy, Context& context) const {
    for_each_slice(context, [&](Matrix<T> pooled, int64_t at, int64_t bins) {
      kernels<S>().pack({dy + at, bins}, pooled, view_.channels, bins);
    });
  }

 private:
  // Fewer would leave most lanes idle.
  static constexpr int64_t kFewestRois = 32;

  static uint64_t cells_spanned(const SampleAxis<T>& axis) {
    return uint64_t(lesser(axis.within(axis.count - 1) - axis.within(0), T(2 * axis.count)));
  }

  template <class Copy>
  void for_each_slice(Context& context, const Copy& copy) const {
    const int64_t bins = grids_.sampling().bins();
    const int64_t channels = view_.channels;
    for_each_range(context, region_.count, double(bins * round_up(channels, kMaxLanes)) / 2,
                   [&](int64_t begin, int64_t end) {
                     for (int64_t index = begin; index < end; ++index) {
                       copy({&pooled_[index * channels], region_.count * channels},
                            slices_[size_t(index)] * channels * bins, bins);
                     }
                   });
  }

  const RoiGrids<T>& grids_;
  MapView view_;
  Region region_;
  Scratch<T> pooled_;  // [bins, slices, channels]
  std::vector<int64_t> slices_;
  Costs costs_{0, std::numeric_limits<float>::max()};  // Of a bin.
};

// The taps of one bin of up to kPieceBins RoIs.
template <class T>
class CrossTaps {
 public:
  CrossTaps(const RoiGrids<T>& grids, const std::vector<int64_t>& slices, const SampledMap<T>& map,
            Context& context)
      : grids_(grids), slices_(slices.data()), map_(map), table_(context, 1) {}

  template <class Consume>
  void for_each_table(const Piece& piece, const PixelIndex& index, const Consume& consume) {
    const Sampling& sampling = grids_.sampling();
    const auto i = int32_t(piece.roi / sampling.pooled_w);
    const auto j = int32_t(piece.roi % sampling.pooled_w);
    const int64_t part = sampling.part<T>(i, j);
    const int64_t* const slices = slices_ + piece.first_bin;
    bins_.bins = piece.bins;
    for (int lane = 0; lane < round_up(piece.bins, kMaxLanes); ++lane) {
      const int64_t slice = slices[lesser(lane, piece.bins - 1)];
      const Point<T> start = grids_.start(slice, i, j, part);
      bins_.u_starts[lane] = start.x;
      bins_.v_starts[lane] = start.y;
      bins_.u_steps[lane] = grids_.grid(slice).u.step_numerator;
      bins_.v_steps[lane] = grids_.grid(slice).v.step_numerator;
    }

    TapTable<T>& table = *table_;
    table.bins = piece.bins;
    table.stride = kPieceBins;
    map_.index = index;
    kernels<T>().folded_taps(bins_, grids_.grid(slices[0]), map_, sampling.drops_outside(), table);
    for (int lane = 0; grids_.deformed() && lane < piece.bins; ++lane) {
      if (table.counts[lane] == 0 && grids_.offsets(slices[lane]).has_nan(part)) {
        table.factors[lane] = std::numeric_limits<T>::quiet_NaN();
      }
    }
    consume(table, TablePlace{});
  }

 private:
  const RoiGrids<T>& grids_;
  const int64_t* slices_;
  SampledMap<T> map_;
  PieceGrid<T> bins_{};
  Scratch<TapTable<T>> table_;
};

}  // namespace ortops::cpu
