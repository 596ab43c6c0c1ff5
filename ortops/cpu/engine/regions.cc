#include "cpu/engine/regions.h"

#include <algorithm>

namespace ortops::cpu {
namespace {

// Interleaves the top eight bits of a rectangle's centre: along that curve, neighbours stay close.
uint64_t z_order(const Rect& rect, int dropped_bits) {
  const auto spread = [&](Interval interval) {
    uint64_t bits = (uint64_t(interval.begin) + uint64_t(interval.end)) >> dropped_bits;
    bits = (bits | bits << 4) & 0x0f0fU;
    bits = (bits | bits << 2) & 0x3333U;
    return (bits | bits << 1) & 0x5555U;
  };
  return spread(rect.y) << 1 | spread(rect.x);
}

// By slice, and then along the curve. Returns each one's key.
std::vector<Keyed> sort_spatially(std::vector<Footprint>& footprints, const MapLayout& layout) {
  int dropped_bits = 0;
  while (2 * std::max(layout.height, layout.width) >> dropped_bits > 255) ++dropped_bits;
  return radix_sort(footprints.data(), footprints.size(), [&](const Footprint& footprint) {
    return uint64_t(footprint.slice) << 16 | z_order(footprint.rect, dropped_bits);
  });
}

Footprint together(const Footprint& a, const Footprint& b) {
  return {a.item,
          a.slice,
          joined(a.rect, b.rect),
          {a.cycles.packed + b.cycles.packed, a.cycles.in_place + b.cycles.in_place}};
}

// Halves the items of a slice again and again, and keeps each division that pays: sparse items end
// up with small rectangles of their own, and dense ones share a large one.
class Planner {
 public:
  Planner(std::vector<Footprint>& footprints, const MapView& map, int lanes)
      : keys_(sort_spatially(footprints, map.layout)),
        footprints_(footprints),
        map_(map),
        lanes_(lanes) {}

  std::vector<Region> plan() && {
    for (size_t begin = 0, end = 0; begin < footprints_.size(); begin = end) {
      Footprint all = footprints_[end++];
      while (end < footprints_.size() && footprints_[end].slice == all.slice) {
        all = together(all, footprints_[end++]);
      }
      // Dividing can save only what is spent on packing, and takes time of its own.
      const Region whole = region_of(all, begin, end);
      const double least =
          std::min(all.cycles.packed * vectors(), all.cycles.in_place * double(map_.channels));
      const double enough =
          costs().undivided_factor * least + costs().region_cycles * double(end - begin);
      if (prefers(Strategy::kDividedRegions, whole.cycles > enough)) {
        if (add_regions(begin, end).divided) note(Strategy::kDividedRegions);
      } else {
        regions_.push_back(whole);
      }
    }
    return std::move(regions_);
  }

 private:
  struct Plan {
    Footprint joined;
    double cycles;
    bool divided = false;
  };

  // NOLINTNEXTLINE(misc-no-recursion): at most one level for each bit of a key and of an index.
  Plan add_regions(size_t begin, size_t end) {
    const size_t first_region = regions_.size();
    Plan split{footprints_[begin], HUGE_VAL};
    if (end - begin > 1) {
      const size_t middle = divide(begin, end);
      split = add_regions(begin, middle);
      const Plan second = add_regions(middle, end);
      split = {together(split.joined, second.joined), split.cycles + second.cycles, true};
    }
    const Region whole = region_of(split.joined, begin, end);
    if (split.divided && prefers(Strategy::kDividedRegions, split.cycles < whole.cycles))
      return split;
    regions_.resize(first_region);
    regions_.push_back(whole);
    return {split.joined, whole.cycles};
  }

  // Where the highest bit in which the keys differ changes: a cut straight across the map.
  size_t divide(size_t begin, size_t end) const {
    const uint64_t first = keys_[begin].key;
    const uint64_t last = keys_[end - 1].key;
    if (first == last) return (begin + end) / 2;
    const auto nearer_first = [&](const Keyed& item) {
      return (item.key ^ first) < (item.key ^ last);
    };
    return size_t(std::partition_point(&keys_[begin], &keys_[end - 1], nearer_first) -
                  keys_.data());
  }

  // The cheaper way to pool from one rectangle: packed, or in place.
  Region region_of(const Footprint& all, size_t begin, size_t end) const {
    Rect rect = all.rect;
    // Part of a row is transposed in whole vectors, and waits for memory at its start. Whole rows
    // join up into one run, with no such waste.
    int64_t row_length = round_up(rect.x.size(), lanes_) + int64_t(costs().row_start_pixels);
    if (rect.area() > 0 && row_length >= map_.layout.width) {
      row_length = map_.layout.width;
      rect.x = {0, int32_t(row_length)};
    }
    const double pixels = double(map_.depth * row_length) * rect.y.size();
    const double packed = (all.cycles.packed + pixels * costs().packed_vector_cycles) * vectors();
    const double in_place = all.cycles.in_place * double(map_.channels);
    return {all.slice,           rect,
            &footprints_[begin], int64_t(end - begin),
            packed < in_place,   costs().region_cycles + std::min(packed, in_place)};
  }

  double vectors() const { return double(ceil_div(map_.channels, lanes_)); }

  std::vector<Keyed> keys_;
  std::vector<Footprint>& footprints_;
  const MapView& map_;
  int lanes_;
  std::vector<Region> regions_;
};

// A ring as high as the tallest footprint stays in the cache, where the whole rectangle would not.
void pack_in_steps(Region& region) {
  region.step_rows = int32_t(ceil_div(int64_t(costs().ring_step_pixels), region.rect.x.size()));
  region.held_rows = 1;
  region.sort([&](const Footprint& footprint) {
    const int32_t rows = region.rows_needed(footprint);
    if (footprint.rect.area() > 0) {
      region.held_rows =
          std::max(region.held_rows, region.rect.y.begin + rows - footprint.rect.y.begin);
    }
    return uint64_t(rows);
  });
}

}  // namespace

std::vector<Region> plan_regions(std::vector<Footprint>& footprints, const MapView& map,
                                 int lanes) {
  std::vector<Region> regions = Planner(footprints, map, lanes).plan();
  if (map.depth > 1 || map.channels_last) return regions;
  for (Region& region : regions) {
    // Pixel numbers reach twice the size of the ring before they wrap.
    const int64_t area = region.rect.area();
    if (region.packed && area > 0 && area <= INT32_MAX &&
        prefers(Strategy::kRing, double(area) > 2 * costs().ring_step_pixels)) {
      pack_in_steps(region);
    }
  }
  return regions;
}

}  // namespace ortops::cpu
