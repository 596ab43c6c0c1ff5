#include "cpu/regions.h"

#include <algorithm>
#include <tuple>

#include "core/error.h"

namespace ortops::cpu {
namespace {

// To transpose one vector, loads and stores included.
constexpr double kPackCycles = 4;
constexpr int64_t kRowStartPixels = 16;
constexpr double kRegionCycles = 200;

// Interleaves the bits of a rectangle's centre: an order in which neighbours stay close at any
// scale.
uint64_t z_order(const Rect& rect) {
  const auto spread = [](Interval interval) {
    auto bits = uint64_t(interval.begin) + uint64_t(interval.end);
    bits = (bits | bits << 16) & 0x0000ffff0000ffffU;
    bits = (bits | bits << 8) & 0x00ff00ff00ff00ffU;
    bits = (bits | bits << 4) & 0x0f0f0f0f0f0f0f0fU;
    bits = (bits | bits << 2) & 0x3333333333333333U;
    return (bits | bits << 1) & 0x5555555555555555U;
  };
  return spread(rect.y) << 1 | spread(rect.x);
}

// Returns each one's place along the curve.
std::vector<uint64_t> sort_spatially(std::vector<Footprint>& footprints) {
  std::vector<std::tuple<int64_t, uint64_t, size_t>> keys;
  keys.reserve(footprints.size());
  for (const Footprint& footprint : footprints) {
    keys.emplace_back(footprint.slice, z_order(footprint.rect), keys.size());
  }
  std::sort(keys.begin(), keys.end());
  const std::vector<Footprint> unsorted = footprints;
  std::vector<uint64_t> places(keys.size());
  for (size_t index = 0; index < keys.size(); ++index) {
    places[index] = std::get<1>(keys[index]);
    footprints[index] = unsorted[std::get<2>(keys[index])];
  }
  return places;
}

Rect joined(const Rect& a, const Rect& b) {
  if (a.area() == 0) return b;
  if (b.area() == 0) return a;
  return {{std::min(a.x.begin, b.x.begin), std::max(a.x.end, b.x.end)},
          {std::min(a.y.begin, b.y.begin), std::max(a.y.end, b.y.end)}};
}

// Halves the RoIs of a slice again and again, and keeps each division that pays: sparse RoIs end
// up with small rectangles of their own, and dense ones share a large one.
class Planner {
 public:
  Planner(std::vector<Footprint>& footprints, const MapView& map, int lanes)
      : places_(sort_spatially(footprints)), footprints_(footprints), map_(map), lanes_(lanes) {}

  std::vector<Region> plan() && {
    for (size_t begin = 0, end = 0; begin < footprints_.size(); begin = end) {
      while (end < footprints_.size() && footprints_[end].slice == footprints_[begin].slice) ++end;
      add_regions(begin, end);
    }
    return std::move(regions_);
  }

 private:
  struct Plan {
    Footprint joined;
    double cycles;
  };

  // NOLINTNEXTLINE(misc-no-recursion): at most one level for each bit of a place and of an index.
  Plan add_regions(size_t begin, size_t end) {
    const size_t first_region = regions_.size();
    Plan divided{footprints_[begin], HUGE_VAL};
    if (end - begin > 1) {
      const size_t middle = divide(begin, end);
      divided = add_regions(begin, middle);
      const Plan second = add_regions(middle, end);
      divided.joined.rect = joined(divided.joined.rect, second.joined.rect);
      divided.joined.packed_cycles += second.joined.packed_cycles;
      divided.joined.planar_cycles += second.joined.planar_cycles;
      divided.cycles += second.cycles;
    }
    const Region whole = region_of(divided.joined, begin, end);
    if (divided.cycles < whole.cycles) return divided;
    regions_.resize(first_region);
    regions_.push_back(whole);
    return {divided.joined, whole.cycles};
  }

  // Where the highest bit in which the places differ changes: a cut straight across the map.
  size_t divide(size_t begin, size_t end) const {
    const uint64_t first = places_[begin];
    const uint64_t last = places_[end - 1];
    if (first == last) return (begin + end) / 2;
    const auto nearer_first = [&](uint64_t place) { return (place ^ first) < (place ^ last); };
    return size_t(std::partition_point(&places_[begin], &places_[end - 1], nearer_first) -
                  places_.data());
  }

  // The cheaper way to pool from one rectangle: packed, or where it lies.
  Region region_of(const Footprint& all, size_t begin, size_t end) const {
    Rect rect = all.rect;
    // Part of a row is transposed in whole vectors, and waits for memory at its start. Whole rows
    // join up into one run, with no such waste.
    int64_t row_length = round_up(rect.x.size(), lanes_) + kRowStartPixels;
    if (rect.area() > 0 && row_length >= map_.layout.width) {
      row_length = map_.layout.width;
      rect.x = {0, int32_t(row_length)};
    }
    const double pixels = double(map_.cells * row_length) * rect.y.size();
    const double packed =
        (all.packed_cycles + pixels * kPackCycles) * double(ceil_div(map_.channels, lanes_));
    const double planar = all.planar_cycles * double(map_.channels);
    return {all.slice,           rect,
            &footprints_[begin], int64_t(end - begin),
            packed < planar,     kRegionCycles + std::min(packed, planar)};
  }

  std::vector<uint64_t> places_;
  const std::vector<Footprint>& footprints_;
  const MapView& map_;
  int lanes_;
  std::vector<Region> regions_;
};

}  // namespace

MapView view_of(const Tensor& map, int64_t channels, int64_t cells, int64_t slices) {
  const MapLayout layout = map_layout(map);
  const int64_t planes = map.channels_last && cells > 1 ? map.shape[1] : cells;
  if (double(planes) * double(layout.height * layout.width) >= 0x1p32) {
    fail("X has shape ", to_string(map.shape),
         ", but the planes behind one output channel are limited to 2^32 - 1 pixels");
  }
  return {layout, channels / slices, cells, slices, map.channels_last};
}

std::vector<Region> plan_regions(std::vector<Footprint>& footprints, const MapView& map,
                                 int lanes) {
  return Planner(footprints, map, lanes).plan();
}

}  // namespace ortops::cpu
