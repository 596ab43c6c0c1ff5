// The one scan: a running maximum or minimum along one axis.
#pragma once

#include "core/scalar.h"

namespace ortops {

// The tensor is viewed as [outer, length, inner], and scanned along the middle axis.
struct Scan {
  int64_t outer;
  int64_t length;
  int64_t inner;
  bool reverse;
  bool minimum;
};

// Whether `value` takes over from `best`. As in torch.cummax, ties and NaN do, and only NaN takes
// over from NaN. V is a number or a SIMD vector.
template <bool kMinimum, class V>
ORTOPS_INLINE auto takes_over(const V& value, const V& best) {
  // NOLINTNEXTLINE(misc-redundant-expression)
  return (kMinimum ? value <= best : value >= best) || value != value;
}

// What every value takes over from.
template <class T>
ORTOPS_INLINE T scan_seed(bool minimum) {
  return T(minimum ? INFINITY : -INFINITY);
}

}  // namespace ortops
