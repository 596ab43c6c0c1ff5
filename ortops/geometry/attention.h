// Where the points of deformable attention lie. V is a number or a SIMD vector.
#pragma once

#include "geometry/grid.h"
#include "geometry/roi.h"

namespace ortops {

struct AttentionLevel {
  int32_t height;
  int32_t width;
  int32_t start;   // The number of its first pixel.
  int32_t points;  // Of each head.
};

// A query's reference along one axis. A point has no side.
template <class V>
struct Reference {
  V centre;
  V side;
};

struct Attention {
  int64_t images = 0;
  int64_t pixels = 0;  // Of all the levels.
  int64_t heads = 0;
  int64_t channels = 0;  // Of each head.
  int64_t queries = 0;
  int64_t points = 0;  // Of each head, on all the levels.

  bool softmax = false;
  int32_t reference_fields = 0;  // 2 for points, 4 for boxes, or 0 if there are no references.
  int64_t reference_levels = 0;  // 1 stands for all.
  float box_scale = 0;

  // Then the output and all the gradients are zeros.
  ORTOPS_INLINE bool reads_nothing() const { return pixels == 0 || channels == 0 || points == 0; }

  // `row` numbers the queries through the images.
  template <class T>
  ORTOPS_INLINE Reference<T> reference(const Reals<T>& references, int64_t row, int64_t level,
                                       int axis) const {
    const int64_t at =
        (row * reference_levels + lesser(level, reference_levels - 1)) * reference_fields + axis;
    return {references[at], reference_fields == 4 ? references[at + 2] : T(0)};
  }

  // The level has `size` pixels along the axis, and `count` points.
  template <class V>
  ORTOPS_INLINE V location(V offset, Reference<V> reference, V size, V count) const {
    if (reference_fields == 2) return reference.centre + quotient(offset, size);
    return reference.centre + quotient(offset, count) * reference.side * V(box_scale);
  }
};

// It goes by way of a grid value, so that it rounds as the models' own grid_sample does.
template <class V>
ORTOPS_INLINE AxisTaps<V> attention_taps(V location, V size) {
  return straddle(grid_position(location + location - V(1), size * V(0.5F), V(-0.5F)));
}

// What a point adds to the gradients of its weight and its location.
template <class V>
struct PointGradient {
  V weight;
  Point<V> location;
};

// `dots` are the products of the output's gradient with the four pixels, row by row.
template <class V>
ORTOPS_INLINE PointGradient<V> point_gradient(const V (&dots)[4], const AxisTaps<V>& row,
                                              const AxisTaps<V>& column, V weight, Point<V> size) {
  const V upper = dots[0] * column.low_weight + dots[1] * column.high_weight;
  const V lower = dots[2] * column.low_weight + dots[3] * column.high_weight;
  const V across = (dots[1] - dots[0]) * row.low_weight + (dots[3] - dots[2]) * row.high_weight;
  return {upper * row.low_weight + lower * row.high_weight,
          {across * weight * size.x, (lower - upper) * weight * size.y}};
}

}  // namespace ortops
