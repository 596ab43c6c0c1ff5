// Where a bin's samples start, and the learned offsets that move them.
#pragma once

#include "geometry/roi_grid.h"

namespace ortops {

// Those of one RoI: a grid of parts for x, and then one for y.
template <class T>
struct RoiOffsets {
  Reals<T> values;
  int64_t first;
  int64_t parts;

  ORTOPS_INLINE RoiOffsets(const Reals<T>& all, const Sampling& sampling, int64_t roi)
      : values(all), first(roi * 2 * sampling.parts()), parts(sampling.parts()) {}

  ORTOPS_INLINE int64_t index(int axis, int64_t part) const { return first + axis * parts + part; }
  ORTOPS_INLINE Point<T> operator[](int64_t part) const {
    return {values[index(0, part)], values[index(1, part)]};
  }
};

// What the sum of a bin starts from. A NaN offset makes the bin NaN, and leaves it no gradient.
template <class V>
ORTOPS_INLINE V sum_seed(Point<V> offset) {
  // NOLINTNEXTLINE(misc-redundant-expression)
  return select(offset.x != offset.x || offset.y != offset.y, V(NAN), V(0));
}

// Where a bin's samples start in the frame of its box. V is a number or a SIMD vector.
template <class V>
struct BinStart {
  V u;
  V v;
  V seed = V(0);

  template <class G>
  ORTOPS_INLINE BinStart moved(const RoiGrid<G>& grid, Point<V> offset, float scale) const {
    return {u + grid.u.shift(offset.x, scale), v + grid.v.shift(offset.y, scale), sum_seed(offset)};
  }
};

// How many samples of an upright bin are on the map.
template <class T>
ORTOPS_INLINE int32_t count_kept(const RoiGrid<T>& grid, BinStart<T> start, const MapAxes<T>& map) {
  int32_t columns = 0;
  int32_t rows = 0;
  for (int32_t q = 0; q < grid.u.count(); ++q)
    columns += int(map.x.contains(start.u + grid.u.within(q)));
  for (int32_t p = 0; p < grid.v.count(); ++p)
    rows += int(map.y.contains(start.v + grid.v.within(p)));
  return columns * rows;
}

}  // namespace ortops
