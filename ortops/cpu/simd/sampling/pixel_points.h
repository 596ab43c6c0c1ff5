// Works out the points of MMCVRotatedFeatureAlign's boxes, with one pixel in each lane.
#pragma once

#include "cpu/simd/sampling/boxes.h"

namespace ortops::cpu::ORTOPS_ISA {

template <class T>
bool bound_pixel_points(const FeatureAlign& shared_sampling, Reals<T> boxes, int64_t first_pixel,
                        int pixels, Extent<T>& rows) {
  const FeatureAlign sampling = shared_sampling;
  const auto scale = T(sampling.spatial_scale);
  Extent<Vec<T>> found{Vec<T>(-lowest_finite<T>()), Vec<T>(lowest_finite<T>())};
  xsimd::batch_bool<T> valid(true);
  for_each_box(boxes, 5, first_pixel, pixels, [&](int /*b*/, const auto& field) ORTOPS_LAMBDA {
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
                        int pixels, Positions<T>* points) {
  const FeatureAlign sampling = shared_sampling;
  for_each_box(boxes, 5, first_pixel, pixels, [&](int b, const auto& field) ORTOPS_LAMBDA {
    const PixelBox<Vec<T>> box = pixel_box<T>(sampling, field, placements<T>);
    for (int point = 0; point < sampling.points; ++point) {
      store(points[point].u + b, box.point(point).x);
      store(points[point].v + b, box.point(point).y);
    }
  });
}

}  // namespace ortops::cpu::ORTOPS_ISA
