// Works out the points of MMCVRotatedFeatureAlign's boxes, with one cell in each lane.
#pragma once

#include "cpu/simd/boxes.h"

namespace ortops::cpu::ORTOPS_ISA {

template <class T>
bool bound_cell_points(const CellSampling& shared_sampling, Reals<T> boxes, int64_t first_cell,
                       int cells, Extent<T>& rows) {
  const CellSampling sampling = shared_sampling;
  const auto scale = T(sampling.spatial_scale);
  Extent<Vec<T>> found{Vec<T>(-lowest_finite<T>()), Vec<T>(lowest_finite<T>())};
  xsimd::batch_bool<T> valid(true);
  for_each_box(boxes, 5, first_cell, cells, [&](int /*b*/, const auto& field) ORTOPS_LAMBDA {
    const Vec<T> centre = field(0) * scale;
    const Vec<T> sides = (xsimd::abs(field(2)) + xsimd::abs(field(3))) * scale;
    const Vec<T> sum =
        xsimd::abs(centre) + xsimd::abs(field(1) * scale) + sides + xsimd::abs(field(4));
    valid = valid && sum <= T(kMaxCoordinate) / 2;
    // No corner is further than half of both sides, and the rest is room for rounding.
    const Vec<T> reach =
        sampling.points > 1 ? sides * T(0.501) + xsimd::abs(centre) * T(1e-6) : Vec<T>(0);
    found = {min_or(centre - reach, found.low), max_or(centre + reach, found.high)};
  });
  rows = {xsimd::reduce_min(found.low), xsimd::reduce_max(found.high)};
  return xsimd::all(valid);
}

template <class T>
void place_cell_points(const CellSampling& shared_sampling, Reals<T> boxes, int64_t first_cell,
                       int cells, PieceGrid<T>* points) {
  const CellSampling sampling = shared_sampling;
  for_each_box(boxes, 5, first_cell, cells, [&](int b, const auto& field) ORTOPS_LAMBDA {
    const CellBox<Vec<T>> box = cell_box<T>(sampling, field, placements<T>);
    for (int point = 0; point < sampling.points; ++point) {
      store(points[point].u_starts + b, box.point(point).x);
      store(points[point].v_starts + b, box.point(point).y);
      points[point].bins = cells;
    }
  });
}

}  // namespace ortops::cpu::ORTOPS_ISA
