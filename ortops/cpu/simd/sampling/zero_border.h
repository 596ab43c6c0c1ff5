// Numbers the pixels of a map that has zeros all around it, with one sample in each lane.
#pragma once

#include "cpu/simd/sampling/taps.h"
#include "geometry/grid.h"

namespace ortops::cpu::ORTOPS_ISA {

// A row or a column, and what it adds to the number of a pixel.
template <class T>
struct Line {
  xsimd::batch_bool<T> on_map;
  Offsets<T> offset;  // 0 where it is off the map.
};

template <class T, class Step>
ORTOPS_INLINE Line<T> line_at(Vec<T> pixel, Vec<T> last, Step step) {
  const auto on_map = is_pixel(pixel, last);
  return {on_map, offsets_of(xsimd::select(on_map, pixel, Vec<T>(0)), step)};
}

// Calls tap(corner, on_map, pixel, weight) for a bilinear sample's four taps, row by row.
template <class T, class Step, class Tap>
ORTOPS_INLINE void for_each_bordered_tap(const AxisTaps<Vec<T>>& row,
                                         const AxisTaps<Vec<T>>& column, Point<Vec<T>> last,
                                         Step row_step, const Tap& tap) {
  const Line<T> rows[] = {line_at<T>(row.low, last.y, row_step),
                          line_at<T>(row.high, last.y, row_step)};
  const Line<T> columns[] = {line_at<T>(column.low, last.x, 1U),
                             line_at<T>(column.high, last.x, 1U)};
  for_each_corner(row, column, [&](int i, int j, Vec<T> weight) ORTOPS_LAMBDA {
    tap(2 * i + j, rows[i].on_map && columns[j].on_map, rows[i].offset + columns[j].offset, weight);
  });
}

}  // namespace ortops::cpu::ORTOPS_ISA
