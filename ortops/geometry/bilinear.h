// The one bilinear sampler: a position becomes two cells and two weights along each axis.
// V is a number or a SIMD vector.
#pragma once

#include "core/scalar.h"

namespace ortops {

// The cells are whole numbers.
template <class V>
struct AxisTaps {
  V low;
  V high;  // Equal to `low` where it has no weight, so that no other cell is read.
  V low_weight;
  V high_weight;
};

// Interpolation has a corner on each pixel, so the derivative there is an operator's convention.
enum class PixelSlope : int32_t {
  kZero,         // R-FCN's.
  kTowardsNext,  // mmcv's: that of the stretch to the next pixel.
};

// One axis of a feature map. Samples up to a margin outside the outer cell centres are clamped.
template <class T>
struct MapAxis {
  T near_limit;
  T far_limit;
  T last;
  bool differentiates = false;
  PixelSlope pixel_slope = PixelSlope::kZero;

  // Its weights give the derivative along this axis, in place of the value.
  ORTOPS_INLINE MapAxis derivative(PixelSlope on_pixels) const {
    return {near_limit, far_limit, last, true, on_pixels};
  }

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
    V step = select(fraction > zero, V(1), zero);
    if (!differentiates) return {low, low + step, V(1) - fraction, fraction};
    // By either convention, a clamped sample has no slope.
    if (pixel_slope == PixelSlope::kTowardsNext) {
      step = select(position >= zero && position < V(last), V(1), zero);
    }
    return {low, low + step, zero - step, step};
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
