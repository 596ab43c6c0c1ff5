// MMCVRotatedFeatureAlign's geometry: each pixel of the map has a box, and sums samples from it.
#pragma once

#include "geometry/roi_grid.h"

namespace ortops {

struct FeatureAlign {
  int32_t points;  // The centre, or the centre and the four corners.
  float spatial_scale;
  Border border = Border::kCountsAsZero;
};

// V is a number or a SIMD vector.
template <class V>
struct PixelBox {
  Placement<V> placement;
  V half_width;
  V half_height;

  // Point 0 is the centre, and 1 to 4 are the corners.
  ORTOPS_INLINE Point<V> point(int32_t index) const {
    if (index == 0) return {placement.cx, placement.cy};
    const V u = index == 1 || index == 4 ? half_width : -half_width;
    const V v = index <= 2 ? half_height : -half_height;
    return placement(u, v);
  }
};

// field(k) is column k of a box, whose row comes first, and `place` is `placement` for its type.
template <class T, class Field, class Place>
ORTOPS_INLINE auto pixel_box(const FeatureAlign& sampling, const Field& field, const Place& place) {
  using V = decltype(field(0));
  const auto scale = T(sampling.spatial_scale);
  const V cx = field(1) * scale;
  const V cy = field(0) * scale;
  if (sampling.points == 1) return PixelBox<V>{{V(1), V(0), cx, cy}, V(0), V(0)};
  return PixelBox<V>{place(cx, cy, -field(4)), field(2) * scale * T(0.5),
                     field(3) * scale * T(0.5)};
}

}  // namespace ortops
