// Works out the points of MMCVRotatedFeatureAlign's boxes, with one cell in each lane.
#pragma once

#include "cpu/simd/bins.h"

namespace ortops::cpu::ORTOPS_ISA {

template <class T>
ORTOPS_INLINE Placement<Vec<T>> placements(Vec<T> cx, Vec<T> cy, Vec<T> radians) {
  double values[3][kMaxLanes] = {};
  radians.store_unaligned(values[0]);
  sincos(values[0], values[1], values[2], kLanes<T>);
  return {Vec<T>::load_unaligned(values[2]), Vec<T>::load_unaligned(values[1]), cx, cy};
}

// Calls body(first cell, field) for each vector of cells, where field(k) is column k of their
// boxes.
template <class T, class Body>
ORTOPS_INLINE void for_each_cell(Reals<T> boxes, int64_t first_cell, int cells, const Body& body) {
  specialise(boxes.is_half, [&](auto is_half) {
    for (int b = 0; b < cells; b += kLanes<T>) {
      specialise(b + kLanes<T> <= cells, [&](auto full) ORTOPS_LAMBDA {
        body(b, [&](int column) ORTOPS_LAMBDA {
          return from_lanes<T>([&](int lane) ORTOPS_LAMBDA {
            const int64_t cell = first_cell + b + (full ? lane : lesser(lane, cells - 1 - b));
            return Reals<T>{boxes.data, is_half}[cell * 5 + column];
          });
        });
      });
    }
  });
}

template <class T>
bool bound_cell_points(const CellSampling& shared_sampling, Reals<T> boxes, int64_t first_cell,
                       int cells, Extent<T>& rows) {
  const CellSampling sampling = shared_sampling;
  const auto scale = T(sampling.spatial_scale);
  Extent<Vec<T>> found{Vec<T>(-lowest_finite<T>()), Vec<T>(lowest_finite<T>())};
  xsimd::batch_bool<T> valid(true);
  for_each_cell(boxes, first_cell, cells, [&](int /*b*/, const auto& field) ORTOPS_LAMBDA {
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
  for_each_cell(boxes, first_cell, cells, [&](int b, const auto& field) ORTOPS_LAMBDA {
    const CellBox<Vec<T>> box = cell_box<T>(sampling, field, placements<T>);
    for (int point = 0; point < sampling.points; ++point) {
      store(points[point].u_starts + b, box.point(point).x);
      store(points[point].v_starts + b, box.point(point).y);
      points[point].bins = cells;
    }
  });
}

}  // namespace ortops::cpu::ORTOPS_ISA
