#include "cpu/regions.h"

#include <algorithm>
#include <tuple>

#include "core/error.h"

namespace ortops::cpu {
namespace {

// To transpose one vector, loads and stores included.
constexpr double kPackCycles = 4;

// Interleaves the bits of a rectangle's centre: an order in which neighbours stay close at any scale.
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

void sort_spatially(std::vector<Footprint>& footprints) {
  std::vector<std::tuple<int64_t, uint64_t, size_t>> keys;
  keys.reserve(footprints.size());
  for (const Footprint& footprint : footprints) {
    keys.emplace_back(footprint.slice, z_order(footprint.rect), keys.size());
  }
  std::sort(keys.begin(), keys.end());
  std::vector<Footprint> sorted;
  sorted.reserve(keys.size());
  for (const auto& key : keys) sorted.push_back(footprints[std::get<2>(key)]);
  footprints = std::move(sorted);
}

Rect joined(const Rect& a, const Rect& b) {
  if (a.area() == 0) return b;
  if (b.area() == 0) return a;
  return {{std::min(a.x.begin, b.x.begin), std::max(a.x.end, b.x.end)},
          {std::min(a.y.begin, b.y.begin), std::max(a.y.end, b.y.end)}};
}

// The cheaper way to pool `count` footprints from one rectangle.
Region region_of(const Footprint* footprints, int64_t count, const MapView& map, int lanes) {
  Rect rect{};
  double packed = 0;
  double planar = 0;
  for (const Footprint* footprint = footprints; footprint < footprints + count; ++footprint) {
    rect = joined(rect, footprint->rect);
    packed += footprint->packed_cycles;
    planar += footprint->planar_cycles;
  }
  // Rows are transposed in whole vectors. Whole rows join up into one run, with no such waste.
  int64_t row_length = round_up(rect.x.size(), lanes);
  if (rect.area() > 0 && row_length >= map.layout.width) {
    row_length = map.layout.width;
    rect.x = {0, int32_t(row_length)};
  }
  packed += kPackCycles * double(map.cells) * double(row_length) * rect.y.size();
  packed *= double(ceil_div(map.channels, lanes));
  planar *= double(map.channels);
  return {footprints->slice, rect, footprints, count, packed < planar, std::min(packed, planar)};
}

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
  sort_spatially(footprints);
  std::vector<Region> regions;
  for (size_t begin = 0, end = 0; begin < footprints.size(); begin = end) {
    // The RoIs of a slice share one rectangle, unless they are so sparse that each is cheaper alone.
    const size_t first_region = regions.size();
    double apart = 0;
    for (; end < footprints.size() && footprints[end].slice == footprints[begin].slice; ++end) {
      regions.push_back(region_of(&footprints[end], 1, map, lanes));
      apart += regions.back().cycles;
    }
    const Region shared = region_of(&footprints[begin], int64_t(end - begin), map, lanes);
    if (shared.cycles <= apart * 1.01) {
      regions.resize(first_region);
      regions.push_back(shared);
    }
  }
  return regions;
}

}  // namespace ortops::cpu
