// Works out the points of MMCVRotatedFeatureAlign's boxes, with one pixel in each lane.
#pragma once

#include "cpu/simd/sampling/bin_starts.h"

namespace ortops::cpu::ORTOPS_ISA {

template <class T>
ORTOPS_INLINE Placement<Vec<T>> placements(Vec<T> cx, Vec<T> cy, Vec<T> radians) {
  double values[3][kMaxLanes] = {};
  radians.store_unaligned(values[0]);
  sincos(values[0], values[1], values[2], kLanes<T>);
  return {Vec<T>::load_unaligned(values[2]), Vec<T>::load_unaligned(values[1]), cx, cy};
}

// Calls body(b, field) for each vector of boxes from `first` + b on, where field(k) is their column
// k. Lanes past the last box repeat it.
template <class T, class Body>
ORTOPS_INLINE void for_each_box(Reals<T> boxes, int64_t first, int count, const Body& body) {
  specialise(boxes.is_half, [&](auto is_half) {
    for (int b = 0; b < count; b += kLanes<T>) {
      specialise(b + kLanes<T> <= count, [&](auto full) ORTOPS_LAMBDA {
        body(b, [&](int column) ORTOPS_LAMBDA {
          return from_lanes<T>([&](int lane) ORTOPS_LAMBDA {
            const int64_t row = first + b + (full ? lane : lesser(lane, count - 1 - b));
            return Reals<T>{boxes.data, is_half}[row * 5 + column];
          });
        });
      });
    }
  });
}

template <class T>
bool bound_pixel_points(const FeatureAlign& shared_sampling, Reals<T> boxes, int64_t first_pixel,
                        int pixels, Extent<T>& rows) {
  const FeatureAlign sampling = shared_sampling;
  const auto scale = T(sampling.spatial_scale);
  Extent<Vec<T>> found{Vec<T>(-lowest_finite<T>()), Vec<T>(lowest_finite<T>())};
  xsimd::batch_bool<T> valid(true);
  for_each_box(boxes, first_pixel, pixels, [&](int /*b*/, const auto& field) ORTOPS_LAMBDA {
    const Vec<T> centre = field(0) * scale;
    const Vec<T> sides = (xsimd::abs(field(2)) + xsimd::abs(field(3))) * scale;
    const Vec<T> sum =
        xsimd::abs(centre) + xsimd::abs(field(1) * scale) + sides + xsimd::abs(field(4));
    valid = valid && sum <= T(kMaxCoordinate) / 2;
    // No corner is further than half of both sides, and the rest is room for rounding.
    const Vec<T> reach =
        sampling.points > 1 ? sides * T(0.501) + xsimd::abs(centre) * T(1e-6) : Vec<T>(0);
    found = {lesser(found.low, centre - reach), greater(found.high, centre + reach)};
  });
  rows = {xsimd::reduce_min(found.low), xsimd::reduce_max(found.high)};
  return xsimd::all(valid);
}

template <class T>
void place_pixel_points(const FeatureAlign& shared_sampling, Reals<T> boxes, int64_t first_pixel,
                        int pixels, BinStarts<T>* points) {
  const FeatureAlign sampling = shared_sampling;
  for_each_box(boxes, first_pixel, pixels, [&](int b, const auto& field) ORTOPS_LAMBDA {
    const PixelBox<Vec<T>> box = pixel_box<T>(sampling, field, placements<T>);
    for (int point = 0; point < sampling.points; ++point) {
      store(points[point].u_starts + b, box.point(point).x);
      store(points[point].v_starts + b, box.point(point).y);
      points[point].bins = pixels;
    }
  });
}

}  // namespace ortops::cpu::ORTOPS_ISA
