// Position-sensitive pooling, one bin at a time. Each bin of a RoI reads other planes, so a block
// for whole RoIs outgrows the cache, where a block for one bin of all the RoIs does not.
//
// An item is then that bin of all the RoIs in a region, and its slice is the planes of its group.
#pragma once

#include <utility>
#include <vector>

#include "cpu/sampling/roi_grids.h"

namespace ortops::cpu {

// Removes from `regions`, and returns, those that are better sampled in this order.
template <class T>
std::vector<Region> take_for_bin_by_bin(std::vector<Region>& regions, const RoiGrids<T>& grids,
                                        const MapView& view, int64_t element_bytes) {
  const Sampling& sampling = grids.sampling();
  const int64_t samples = sampling.samples;
  if (view.depth == 1 || view.channels_last || sampling.rotated() || samples == 0 ||
      4 * samples * samples > kMaxBinTaps)
    return {};
  const auto stays = [&](const Region& region) {
    constexpr auto kBytes = int64_t{sizeof(T)};
    // Staging widens a float16 output, which must not then outgrow it and the map together.
    const int64_t outputs = region.count * sampling.bins() * view.channels;
    if (!region.packed || outputs * kBytes > (outputs + view.size()) * element_bytes) return true;
    const int64_t block = view.depth * region.rect.area() * round_up(view.channels, kMaxLanes);
    return !prefers(Strategy::kBinByBin, double(block * kBytes) > costs().l2_bytes &&
                                             double(region.count) >= costs().bin_by_bin_rois);
  };
  std::vector<Region> taken;
  for (const Region& region : std::exchange(regions, {}))
    (stays(region) ? regions : taken).push_back(region);
  return taken;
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
    starts_.bins = 0;
    sampling_kernels<T>().place_across(grids_.source(), rois, piece.bins, i, j, starts_,
                                       table.seeds);
    starts_.bins = table.bins = piece.bins;
    table.stride = kPieceBins;
    map_.index = index;
    sampling_kernels<T>().folded_taps(starts_, grids_.grid(rois[0]), map_, sampling.border, table);
    consume(table, TablePlace{});
  }

 private:
  const RoiGrids<T>& grids_;
  const int64_t* rois_;
  SampledMap<T> map_;
  PlacedBins<T> starts_{};
  Scratch<TapTable<T>> table_;
};

// The order for one region. Its values are staged as [bins, RoIs, channels].
template <class T>
class BinByBin {
 public:
  using Taps = BinTaps<T>;

  BinByBin(const RoiGrids<T>& grids, const MapView& view, const Region& region, Context& context)
      : grids_(grids),
        bins_(grids.sampling().bins()),
        first_element_(view.offset(region.slice, 0)),
        groups_{view.layout, view.channels},
        staged_(context, region.count * bins_ * view.channels) {
    note(Strategy::kBinByBin);
    groups_.layout.images = view.depth;
    groups_.layout.image_stride = view.layout.channel_stride;
    groups_.layout.channel_stride = view.channel_stride();

    // A vector of bins has as many taps as its largest, so those of a size go together.
    region.sort([&](const Footprint& footprint) {
      const RoiGrid<T>& grid = grids.grid(footprint.item);
      return pixels_spanned(grid.v) << 8 | pixels_spanned(grid.u);
    });
    ReadCosts cycles{0};
    for (const Footprint& footprint : region) {
      rois_.push_back(footprint.item);
      cycles.packed += footprint.cycles.packed / double(bins_);
    }
    const Sampling& sampling = grids.sampling();
    for (int64_t bin = 0; bin < bins_; ++bin) {
      const int64_t group = sampling.group(bin / sampling.pooled_w, bin % sampling.pooled_w);
      footprints_.push_back({bin, group, region.rect, cycles});
    }
    regions = plan_regions(footprints_, groups_, moves<T>().lanes);
  }

  template <class S>
  BlockSource<S> source(const BlockSource<S>& map) const {
    return {groups_, map.data() + first_element_, map.accumulates()};
  }
  PooledShape shape(const MapView& map) const { return {bins_, map.channels, count(), true}; }
  Taps taps(const MapAxes<T>& map, Context& context) const {
    return {grids_, rois_.data(), map, context};
  }
  int64_t bin_number(int64_t item, int64_t bin) const { return rois_[size_t(bin)] * bins_ + item; }

  T* staged() const { return staged_.get(); }

  // Copies what is staged to its RoIs' places in an output.
  template <class S>
  void store(S* y, Context& context) const {
    for_each_roi(context, [&](Matrix<T> staged, int64_t at) {
      moves<S>().unpack(staged, {y + at, bins_}, groups_.channels, bins_);
    });
  }

  template <class S>
  void load(const S* dy, Context& context) const {
    for_each_roi(context, [&](Matrix<T> staged, int64_t at) {
      moves<S>().pack({dy + at, bins_}, staged, groups_.channels, bins_);
    });
  }

  std::vector<Region> regions;
  static constexpr Reduction reduction = Reduction::kMean;

 private:
  int64_t count() const { return int64_t(rois_.size()); }

  static uint64_t pixels_spanned(const SampleAxis<T>& axis) {
    return uint64_t(lesser(axis.within(axis.count() - 1) - axis.within(0), T(2 * axis.count())));
  }

  template <class Copy>
  void for_each_roi(Context& context, const Copy& copy) const {
    const int64_t channels = groups_.channels;
    const double cycles =
        double(bins_ * round_up(channels, kMaxLanes)) * costs().moved_value_cycles;
    for_each_index(context, count(), cycles, [&](int64_t index) {
      copy({&staged_[index * channels], count() * channels},
           rois_[size_t(index)] * channels * bins_);
    });
  }

  const RoiGrids<T>& grids_;
  int64_t bins_;
  int64_t first_element_;
  MapView groups_;  // Each counts as an image.
  Scratch<T> staged_;
  std::vector<int64_t> rois_;
  std::vector<Footprint> footprints_;
};

}  // namespace ortops::cpu
