// From the values of a grid to pixels and weights, as PyTorch's grid_sample finds them.
// V is a number or a SIMD vector.
#pragma once

#include "geometry/bilinear.h"

namespace ortops {

// The values of both are those of the node's attributes.
enum class Interpolation : int32_t { kBilinear, kNearest, kBicubic };
enum class Padding : int32_t { kZeros, kBorder, kReflection };

struct GridRule {
  Interpolation interpolation;
  Padding padding;
  bool align_corners;
  bool onnx_nearest = false;
};

// The pixels that a sample reads along one axis. Those that are off the map count as 0.
template <class V, int kSide>
struct Stencil {
  V pixels[kSide];
  V weights[kSide];
};

template <class V>
ORTOPS_INLINE Stencil<V, 2> linear_stencil(V position) {
  const AxisTaps<V> taps = straddle(position);
  return {{taps.low, taps.high}, {taps.low_weight, taps.high_weight}};
}

// Keys' cubic convolution, with a = -0.75.
template <class T, class V>
ORTOPS_INLINE Stencil<V, 4> cubic_stencil(V position) {
  const AxisTaps<V> taps = straddle(position);
  const V before = taps.high_weight;
  const V after = taps.low_weight;
  return {{taps.low - T(1), taps.low, taps.high, taps.high + T(1)},
          {T(-0.75) * before * after * after, (T(1.25) * before - T(2.25)) * before * before + T(1),
           (T(1.25) * after - T(2.25)) * after * after + T(1), T(-0.75) * after * before * before}};
}

// What the sum of a sample's taps starts from.
template <class V>
ORTOPS_INLINE V nan_or_zero(Point<V> point) {
  return select(point.x != point.x, point.x, select(point.y != point.y, point.y, V(0)));
}

// PyTorch rounds this once too, which decides on which side of a pixel a sample lies.
template <class V>
ORTOPS_INLINE V grid_position(V value, V half_span, V start) {
  return fused(value + V(1), half_span, start);
}

template <class T>
class GridAxis {
 public:
  ORTOPS_INLINE GridAxis(const GridRule& rule, int64_t size)
      : padding_(rule.padding),
        onnx_nearest_(rule.onnx_nearest),
        start_(rule.align_corners ? T(0) : T(-0.5)),
        span_(T(rule.align_corners ? size - 1 : size)),
        last_(last_pixel<T>(size)),
        reach_(padding_ == Padding::kZeros && span_ > 0 ? T(1.001) + 4 / span_ : T(INFINITY)) {}

  ORTOPS_INLINE T last() const { return last_; }

  // Whether a value is surely too far out to read any pixel.
  template <class V>
  ORTOPS_INLINE auto is_far(V value) const {
    return magnitude(value) > V(reach_);
  }

  // A side of 1 is nearest, 2 bilinear, and 4 bicubic.
  template <int kSide, class V>
  ORTOPS_INLINE Stencil<V, kSide> stencil(V value) const {
    using std::nearbyint;
    // Infinity times a span of 0 would be NaN.
    const V position = span_ > 0 ? grid_position(value, V(span_ / 2), V(start_))
                                 : select(is_bounded(value), V(0), value);
    if constexpr (kSide == 1) {
      if (!onnx_nearest_ || span_ == 0) return {{nearbyint(padded(position))}, {V(1)}};
      // The runtime rounds the product too, and picks the pixel before it reflects.
      return {{padded(nearbyint((value + V(1)) * V(span_ / 2) + V(start_)))}, {V(1)}};
    } else if constexpr (kSide == 2) {
      return linear_stencil(padded(position));
    } else {
      Stencil<V, 4> cubic = cubic_stencil<T>(position);
      for (V& pixel : cubic.pixels) pixel = padded(pixel);
      return cubic;
    }
  }

 private:
  template <class V>
  static ORTOPS_INLINE auto is_bounded(V value) {
    return magnitude(value) <= V(-lowest_finite<T>());
  }

  // NaN stays NaN. An infinite position has no reflection, and stays off the map.
  template <class V>
  ORTOPS_INLINE V padded(V position) const {
    using std::floor;
    if (padding_ == Padding::kZeros) return position;
    if (padding_ == Padding::kBorder) return lesser(greater(position, V(0)), V(last_));
    const V period(greater(2 * span_, T(1)));
    const V distance = magnitude(position - start_);
    const V rest = magnitude(fused(-floor(quotient(distance, period)), period, distance));
    const V reflected = clamped(lesser(rest, period - rest) + start_, V(0), V(last_));
    return select(is_bounded(position), reflected, position);
  }

  Padding padding_;
  bool onnx_nearest_;
  T start_;
  T span_;
  T last_;
  T reach_;
};

// Calls `visit` with the side of the rule's stencil, as a constant.
template <class Visit>
void with_stencil_side(const GridRule& rule, const Visit& visit) {
  if (rule.interpolation == Interpolation::kNearest) return visit(std::integral_constant<int, 1>{});
  if (rule.interpolation == Interpolation::kBicubic) return visit(std::integral_constant<int, 4>{});
  return visit(std::integral_constant<int, 2>{});
}

}  // namespace ortops
