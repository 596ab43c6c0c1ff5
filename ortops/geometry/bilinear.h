// The one bilinear sampler: a position becomes two pixels and two weights along each axis.
// V is a number or a SIMD vector.
#pragma once

#include "core/tensor.h"

namespace ortops {

template <class T>
struct Point {
  T x;
  T y;
};

// `low` and `high` are whole numbers.
template <class V>
struct AxisTaps {
  V low;
  V high;
  V low_weight;
  V high_weight;

  template <class Mask>
  ORTOPS_INLINE AxisTaps only_if(Mask kept) const {
    return {low, high, select(kept, low_weight, V(0)), select(kept, high_weight, V(0))};
  }

  // 0 for a pixel that is neither of the two.
  ORTOPS_INLINE V weight_of(V pixel) const {
    return select(pixel == low, low_weight, select(pixel == high, high_weight, V(0)));
  }
};

// Calls tap(row, column, weight) for a sample's four taps, with 0 for `low` and 1 for `high`.
template <class V, class Tap>
ORTOPS_INLINE void for_each_corner(const AxisTaps<V>& row, const AxisTaps<V>& column,
                                   const Tap& tap) {
  tap(0, 0, row.low_weight * column.low_weight);
  tap(0, 1, row.low_weight * column.high_weight);
  tap(1, 0, row.high_weight * column.low_weight);
  tap(1, 1, row.high_weight * column.high_weight);
}

// The pixels on both sides of a position, for a map that has zeros all around it: the caller leaves
// out each one that `is_pixel` refuses. Only NaN gives weights that are not finite.
template <class V>
ORTOPS_INLINE AxisTaps<V> straddle(V position) {
  using std::floor;
  const V low = floor(position);
  const V fraction = select(low == position, V(0), position - low);
  return {low, low + V(1), V(1) - fraction, fraction};
}

// False for NaN.
template <class V>
ORTOPS_INLINE auto is_pixel(V pixel, V last) {
  return pixel >= V(0) && pixel <= last;
}

// Past 2^24 pixels, a float can round the last one up, which is off the map.
template <class T>
ORTOPS_INLINE T last_pixel(int64_t size) {
  const auto last = T(size - 1);
  return int64_t(last) < size ? last : last * (T(1) - T(FLT_EPSILON) / 2);
}

// What becomes of a sample that lies outside the centres of the outer pixels.
enum class Border : int32_t {
  kCountsAsZero,  // RoIAlign's: it is clamped from up to a pixel away, and otherwise counts as 0.
  kLeftOut,       // R-FCN's: it is clamped from up to half a pixel, and otherwise does not count.
};

// The factor that turns the sum of a bin into its mean. `kept` of its samples are on the map.
template <class V>
ORTOPS_INLINE V mean_factor(Border border, V samples, V kept) {
  const V count = border == Border::kLeftOut ? kept : samples;
  return quotient(V(1), greater(V(1), count));
}

// Interpolation has a corner on each pixel, so the derivative there is an operator's convention.
enum class PixelSlope : int32_t {
  kZero,         // R-FCN's.
  kTowardsNext,  // mmcv's: that of the stretch to the next pixel.
};

// One axis of a feature map. A sample is on it between the two limits.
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

  // A float can count on from any pixel only well below 2^24.
  ORTOPS_INLINE bool numbers_every_pixel() const { return last < T(1 << 23); }

  // False for NaN.
  template <class V>
  ORTOPS_INLINE auto contains(V position) const {
    return position >= V(near_limit) && position <= V(far_limit);
  }

  // The taps are on the map for every position, NaN included. `high` is `low` where it has no
  // weight, so that no other pixel is read.
  template <class V>
  ORTOPS_INLINE AxisTaps<V> locate(V position) const {
    using std::floor;
    const V zero(0);
    const V inside = clamped(position, zero, V(last));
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
ORTOPS_INLINE MapAxis<T> map_axis(int64_t size, Border border) {
  if (size == 0) return {T(1), T(0), T(0)};
  const T margin = border == Border::kLeftOut ? T(0.5) : T(1);
  return {-margin, T(size) - (T(1) - margin), last_pixel<T>(size)};
}

template <class T>
struct MapAxes {
  MapAxis<T> x;
  MapAxis<T> y;

  template <class V>
  ORTOPS_INLINE auto contain(Point<V> point) const {
    return x.contains(point.x) && y.contains(point.y);
  }
};

template <class T>
ORTOPS_INLINE MapAxes<T> map_axes(const MapLayout& map, Border border) {
  return {map_axis<T>(map.width, border), map_axis<T>(map.height, border)};
}

}  // namespace ortops
