// The one bilinear sampler: a position becomes two cells and two weights along each axis.
// V is a number or a SIMD vector.
#pragma once

#include "core/scalar.h"

namespace ortops {

// The cells are whole numbers.
template <class V>
struct AxisTaps {
  V low;
  V high;  // Equal to `low` on a cell centre, so that no other cell is read.
  V low_weight;
  V high_weight;
};

// One axis of a feature map. Samples up to a margin outside the outer cell centres are clamped.
template <class T>
struct MapAxis {
  T near_limit;
  T far_limit;
  T last;
  T slope = 0;  // 1 gives the weights of the derivative along this axis, in place of the value's.

  // A float can count on from any cell only well below 2^24.
  ORTOPS_INLINE bool numbers_every_cell() const { return last < T(1 << 23); }

  // False for NaN.
  template <class V>
  ORTOPS_INLINE auto contains(V position) const {
    return position >= V(near_limit) && position <= V(far_limit);
  }

  // On the map for every position, NaN included.
  template <class V>
  ORTOPS_INLINE V clamp(V position) const {
    return clamped(position, V(0), V(last));
  }

  template <class V>
  ORTOPS_INLINE AxisTaps<V> locate(V position) const {
    using std::floor;
    const V zero(0);
    const V inside = clamp(position);
    const V low = floor(inside);
    const V fraction = inside - low;
    // A clamped sample has no fraction, and so no slope.
    const V step = select(fraction > zero, V(1), zero);
    const V high_weight = slope > 0 ? step : fraction;
    return {low, low + step, V(1 - slope) - high_weight, high_weight};
  }
};

template <class T>
ORTOPS_INLINE MapAxis<T> map_axis(int64_t size, T margin) {
  if (size == 0) return {T(1), T(0), T(0)};
  // Past 2^24 cells, a float can round the last one up, which is off the map.
  auto last = T(size - 1);
  if (int64_t(last) >= size) last *= T(1) - T(FLT_EPSILON) / 2;
  return {-margin, T(size) - (T(1) - margin), last};
}

}  // namespace ortops
