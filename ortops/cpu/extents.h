// Bounds the pixels that samples read.
#pragma once

#include "cpu/operands.h"
#include "cpu/regions.h"

namespace ortops::cpu {

template <class T>
Extent<T> extent_of(T a, T b) {
  return {lesser(a, b), greater(a, b)};
}

// The extent of the samples of bins whose shifted starts lie in `starts`. Rounding is monotonic,
// so extreme terms give exactly the extreme sums.
template <class T>
Extent<T> sample_extent(const SampleAxis<T>& axis, Extent<T> starts, Interval samples) {
  const Extent<T> within = extent_of(axis.within(samples.begin), axis.within(samples.end - 1));
  return {starts.low + within.low, starts.high + within.high};
}

template <class T>
Interval cells_read(const MapAxis<T>& axis, Extent<T> positions) {
  if (!(positions.low <= axis.far_limit && positions.high >= axis.near_limit) ||
      axis.near_limit > axis.far_limit) {
    return {};
  }
  return {int32_t(axis.locate(positions.low).low), int32_t(axis.locate(positions.high).high) + 1};
}

// Holds every pixel that samples within these extents of a box's frame can read.
template <class T>
Rect rect_read(const SampledMap<T>& map, const Placement<T>* rotation, Extent<T> u, Extent<T> v) {
  if (rotation == nullptr) return {cells_read(map.x, u), cells_read(map.y, v)};
  // An infinity would turn into NaN, and bound nothing.
  u = {saturated(u.low), saturated(u.high)};
  v = {saturated(v.low), saturated(v.high)};
  const auto over_corners = [&](const auto& coordinate) {
    const Extent<T> near = extent_of(coordinate(u.low, v.low), coordinate(u.high, v.low));
    const Extent<T> far = extent_of(coordinate(u.low, v.high), coordinate(u.high, v.high));
    return Extent<T>{lesser(near.low, far.low), greater(near.high, far.high)};
  };
  return {cells_read(map.x, over_corners([&](T a, T b) { return rotation->x(a, b); })),
          cells_read(map.y, over_corners([&](T a, T b) { return rotation->y(a, b); }))};
}

}  // namespace ortops::cpu
