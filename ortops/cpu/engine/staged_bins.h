// Position-sensitive pooling, one bin at a time. Each bin of a RoI reads other planes, so a block
// for whole RoIs outgrows the cache, where a block for one bin of all the RoIs does not.
//
// An item is then that bin of all the RoIs in a region, and its slice is the planes of its group.
#pragma once

#include <utility>
#include <vector>

#include "cpu/engine/piece_buffer.h"
#include "cpu/parallel.h"

namespace ortops::cpu {

// Removes from `regions`, and returns, those that are better pooled in this order, and `can` be.
template <class S, class Can>
std::vector<Region> take_for_bin_by_bin(std::vector<Region>& regions, const MapView& view,
                                        int64_t bins, const Can& can) {
  if (view.depth == 1 || view.channels_last) return {};
  const auto stays = [&](const Region& region) {
    constexpr auto kBytes = int64_t{sizeof(Compute<S>)};
    // Staging widens a float16 output, which must not then outgrow it and the map together.
    const int64_t outputs = region.count * bins * view.channels;
    if (!region.packed || outputs * kBytes > (outputs + view.size()) * int64_t{sizeof(S)} ||
        !can(region))
      return true;
    const int64_t block = view.depth * region.rect.area() * round_up(view.channels, kMaxLanes);
    return !prefers(Strategy::kBinByBin, double(block * kBytes) > costs().l2_bytes &&
                                             double(region.count) >= costs().bin_by_bin_rois);
  };
  std::vector<Region> taken;
  for (const Region& region : std::exchange(regions, {}))
    (stays(region) ? regions : taken).push_back(region);
  return taken;
}

// The order for one region. Its values are staged as [bins, RoIs, channels].
template <class T>
class StagedBins {
 public:
  // RoIs of one size_of(RoI) go together. A bin reads the planes of group_of(bin).
  template <class SizeOf, class GroupOf>
  StagedBins(const MapView& view, const Region& region, int64_t bins, const SizeOf& size_of,
             const GroupOf& group_of, Context& context)
      : bins_(bins),
        first_element_(view.offset(region.slice, 0)),
        groups_{view.layout, view.channels},
        staged_(context, region.count * bins_ * view.channels) {
    note(Strategy::kBinByBin);
    groups_.layout.images = view.depth;
    groups_.layout.image_stride = view.layout.channel_stride;
    groups_.layout.channel_stride = view.channel_stride();

    region.sort([&](const Footprint& footprint) { return size_of(footprint.item); });
    ReadCosts cycles{0};
    for (const Footprint& footprint : region) {
      rois_.push_back(footprint.item);
      cycles.packed += footprint.cycles.packed / double(bins_);
    }
    for (int64_t bin = 0; bin < bins_; ++bin)
      footprints_.push_back({bin, group_of(bin), region.rect, cycles});
    regions = plan_regions(footprints_, groups_, moves<T>().lanes);
  }

  template <class S>
  BlockSource<S> source(const BlockSource<S>& map) const {
    return {groups_, map.data() + first_element_, map.accumulates()};
  }
  PooledShape shape(const MapView& map) const { return {bins_, map.channels, count(), true}; }
  const int64_t* rois() const { return rois_.data(); }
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

 private:
  int64_t count() const { return int64_t(rois_.size()); }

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

  int64_t bins_;
  int64_t first_element_;
  MapView groups_;  // Each counts as an image.
  Scratch<T> staged_;
  std::vector<int64_t> rois_;
  std::vector<Footprint> footprints_;
};

}  // namespace ortops::cpu
