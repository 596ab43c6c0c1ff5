// The one bilinear sampler: a position becomes two cells and two weights along each axis.
#pragma once

#include "core/scalar.h"

namespace ortops {

template <class T>
struct AxisTaps {
  int32_t low;
  int32_t high;  // Equal to `low` on a cell centre, so that no other cell is read.
  T low_weight;
  T high_weight;
};

// One axis of a feature map. Samples up to a margin outside the outer cell centres are clamped.
template <class T>
struct MapAxis {
  T near_limit;
  T far_limit;
  int32_t last;
  T slope = 0;  // 1 gives the weights of the derivative along this axis, in place of the value's.

  // False for NaN. The & keeps callers' loops free of branches, so that they vectorise.
  ORTOPS_INLINE bool contains(T position) const {
    return (position >= near_limit) & (position <= far_limit);
  }

  // Valid for every position, NaN included.
  ORTOPS_INLINE AxisTaps<T> locate(T position) const {
    const T inside = clamped(position, T(0), T(last));
    const auto whole = int32_t(inside);
    const T fraction = inside - T(whole);
    // Past 2^24 cells, T(last) may have been rounded up.
    const int32_t low = lesser(whole, last);
    // A clamped sample has no fraction, and so no slope.
    const T high_weight = fraction > 0 ? greater(fraction, slope) : T(0);
    return {low, low + (fraction > 0 ? 1 : 0), (T(1) - slope) - high_weight, high_weight};
  }
};

template <class T>
ORTOPS_INLINE MapAxis<T> map_axis(int64_t size, T margin) {
  if (size == 0) return {T(1), T(0), 0};
  return {-margin, T(size) - (T(1) - margin), int32_t(size - 1)};
}

}  // namespace ortops
