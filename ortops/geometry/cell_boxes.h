// MMCVRotatedFeatureAlign's geometry: each cell of the map has a box, and sums samples from it.
#pragma once

#include "geometry/sampling.h"

namespace ortops {

struct CellSampling {
  int32_t points;  // The centre, or the centre and the four corners.
  float spatial_scale;
};

template <class T>
struct CellBox {
  RoiFault fault;
  Placement<T> placement;
  T half_width;
  T half_height;

  // Point 0 is the centre, and 1 to 4 are the corners.
  ORTOPS_INLINE Point<T> point(int32_t index) const {
    if (index == 0) return {placement.cx, placement.cy};
    const T u = index == 1 || index == 4 ? half_width : -half_width;
    const T v = index <= 2 ? half_height : -half_height;
    return {placement.x(u, v), placement.y(u, v)};
  }
};

template <class T>
ORTOPS_INLINE CellBox<T> cell_box(const CellSampling& sampling, const Reals<T>& boxes,
                                  int64_t cell) {
  const auto scale = T(sampling.spatial_scale);
  const Box<T> box = read_box(boxes, cell * 5, true, scale);
  // The row comes first in these boxes.
  const T cx = box.lengths[1] * scale;
  const T cy = box.lengths[0] * scale;
  CellBox<T> own{box.fault, {1, 0, cx, cy}, box.lengths[2] * scale / 2, box.lengths[3] * scale / 2};
  if (sampling.points > 1) own.placement = placement(cx, cy, -box.angle);
  return own;
}

}  // namespace ortops
