// Loads vectors of geometry, whose type is known only at run time.
#pragma once

#include "cpu/simd/base/access.h"
#include "geometry/bilinear.h"
#include "geometry/roi.h"

namespace ortops::cpu::ORTOPS_ISA {

// Up to a vector of `count` values. The other lanes are 0.
template <class T>
ORTOPS_INLINE Vec<T> load_reals(Reals<T> values, int64_t first, int64_t count) {
  const auto part = [&](const auto* from) ORTOPS_LAMBDA {
    return count >= kLanes<T> ? load(from + first) : load_first(from + first, int(count));
  };
  if constexpr (kIsFloat<T>) {
    if (values.is_half) return part(static_cast<const Half*>(values.data));
  }
  return part(static_cast<const T*>(values.data));
}

template <class T, int kFirst>
ORTOPS_INLINE Vec<T> every_other(Vec<T> a, Vec<T> b) {
  using Lane = xsimd::as_unsigned_integer_t<T>;
  struct Chosen {
    static constexpr Lane get(size_t lane, size_t /*size*/) { return Lane(2 * lane + kFirst); }
  };
  return xsimd::shuffle(a, b, xsimd::make_batch_constant<Lane, Chosen>());
}

// The same for pairs of x and y.
template <class T>
ORTOPS_INLINE Point<Vec<T>> load_points(Reals<T> values, int64_t first, int64_t count) {
  const Vec<T> a = load_reals(values, 2 * first, 2 * count);
  const int64_t rest = 2 * count - kLanes<T>;
  const Vec<T> b = rest > 0 ? load_reals(values, 2 * first + kLanes<T>, rest) : Vec<T>(0);
  return {every_other<T, 0>(a, b), every_other<T, 1>(a, b)};
}

}  // namespace ortops::cpu::ORTOPS_ISA
