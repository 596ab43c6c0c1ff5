// Bounds the pixels that samples read.
#pragma once

#include "cpu/engine/map_view.h"
#include "cpu/simd/sampling/kernels.h"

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
Interval pixels_read(const MapAxis<T>& axis, Extent<T> positions) {
  if (!(positions.low <= axis.far_limit && positions.high >= axis.near_limit) ||
      axis.near_limit > axis.far_limit) {
    return {};
  }
  return {int32_t(axis.locate(positions.low).low), int32_t(axis.locate(positions.high).high) + 1};
}

// Holds every pixel that samples within these extents of a box's frame can read.
template <class T>
Rect rect_read(const MapAxes<T>& map, const Placement<T>& place, Extent<T> u, Extent<T> v) {
  // An infinity would turn into NaN, and bound nothing.
  u = {saturated(u.low), saturated(u.high)};
  v = {saturated(v.low), saturated(v.high)};

  const Point<T> corners[] = {place(u.low, v.low), place(u.high, v.low), place(u.low, v.high),
                              place(u.high, v.high)};
  const auto extent = [&](T Point<T>::* axis) {
    const Extent<T> near = extent_of(corners[0].*axis, corners[1].*axis);
    const Extent<T> far = extent_of(corners[2].*axis, corners[3].*axis);
    return Extent<T>{lesser(near.low, far.low), greater(near.high, far.high)};
  };
  return {pixels_read(map.x, extent(&Point<T>::x)), pixels_read(map.y, extent(&Point<T>::y))};
}

}  // namespace ortops::cpu
