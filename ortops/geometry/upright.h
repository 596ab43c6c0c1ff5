// The overlap of upright boxes. It is computed in their own type, as in the original kernels, since
// a threshold can fall on a rounded value. V is a number or a SIMD vector.
#pragma once

#include "geometry/bilinear.h"

namespace ortops {

// What the fields of a box to suppress hold.
enum class BoxLayout {
  kCorners,     // x1, y1, x2, y2, which are never reordered.
  kAnyCorners,  // Any two opposite corners.
  kCentres,     // cx, cy, w, h.
  kRotated,     // cx, cy, w, h, radians clockwise.
};

template <class V>
struct Upright {
  Point<V> low;
  Point<V> high;
  V area;
};

// `offset` is added to every side.
template <class V>
ORTOPS_INLINE Upright<V> upright_of(BoxLayout layout, Point<V> first, Point<V> second, V offset) {
  Point<V> low = first;
  Point<V> high = second;
  if (layout == BoxLayout::kCentres) {
    low = {first.x - second.x * V(0.5), first.y - second.y * V(0.5)};
    high = {first.x + second.x * V(0.5), first.y + second.y * V(0.5)};
  } else if (layout == BoxLayout::kAnyCorners) {
    low = {lesser(first.x, second.x), lesser(first.y, second.y)};
    high = {greater(first.x, second.x), greater(first.y, second.y)};
  }
  return {low, high, (high.x - low.x + offset) * (high.y - low.y + offset)};
}

// If a box is not finite, this is 0 or NaN.
template <class V>
ORTOPS_INLINE V upright_iou(const Upright<V>& a, const Upright<V>& b, V offset) {
  const V width = lesser(a.high.x, b.high.x) - greater(a.low.x, b.low.x) + offset;
  const V height = lesser(a.high.y, b.high.y) - greater(a.low.y, b.low.y) + offset;
  const V shared = greater(width, V(0)) * greater(height, V(0));
  return quotient(shared, a.area + b.area - shared);
}

}  // namespace ortops
