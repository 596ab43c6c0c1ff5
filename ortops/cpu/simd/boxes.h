// Reads and turns boxes, with one in each lane.
#pragma once

#include "cpu/simd/access.h"

namespace ortops::cpu::ORTOPS_ISA {

// In double, so that the results round to the nearest float.
inline void sincos(const double* radians, double* sines, double* cosines, int count) {
  // xsimd reduces a huge angle with code whose behaviour is undefined.
  constexpr double kLargest = 60;
  for (int at = 0; at < count; at += kLanes<double>) {
    const auto is_large = xsimd::abs(load(radians + at)) > kLargest;
    const auto [sine, cosine] =
        xsimd::sincos(xsimd::select(is_large, Vec<double>(0), load(radians + at)));
    store(sines + at, sine);
    store(cosines + at, cosine);
    for (uint64_t lanes = is_large.mask(); lanes != 0; lanes &= lanes - 1) {
      const int index = at + lowest_set_bit(lanes);
      sines[index] = sin(radians[index]);
      cosines[index] = cos(radians[index]);
    }
  }
}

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
ORTOPS_INLINE void for_each_box(Reals<T> boxes, int columns, int64_t first, int count,
                                const Body& body) {
  specialise(boxes.is_half, [&](auto is_half) {
    for (int b = 0; b < count; b += kLanes<T>) {
      specialise(b + kLanes<T> <= count, [&](auto full) ORTOPS_LAMBDA {
        body(b, [&](int column) ORTOPS_LAMBDA {
          return from_lanes<T>([&](int lane) ORTOPS_LAMBDA {
            const int64_t row = first + b + (full ? lane : lesser(lane, count - 1 - b));
            return Reals<T>{boxes.data, is_half}[row * columns + column];
          });
        });
      });
    }
  });
}

}  // namespace ortops::cpu::ORTOPS_ISA
