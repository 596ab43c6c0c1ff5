// Reading and checking a row of `rois`.
#pragma once

#include <cstdint>

#include "core/scalar.h"

namespace ortops {

// Boxes or offsets. Beside float16 features they may be stored as float16 or as float32.
template <class T>
struct Reals {
  const void* data;
  bool is_half;

  ORTOPS_INLINE int64_t element_bytes() const { return is_half ? sizeof(Half) : sizeof(T); }
  ORTOPS_INLINE T operator[](int64_t index) const {
    return is_half ? T(widen(static_cast<const Half*>(data)[index]))
                   : static_cast<const T*>(data)[index];
  }
};

// Why a row is refused. The CPU raises an error; CUDA, which must not synchronise, writes NaN.
enum class RoiFault : int32_t { kNone, kNotFinite, kBatchIndex, kTooManySamples };

// The limit on the sides of a feature map.
constexpr int64_t kMaxCoordinate = int64_t{1} << 30;

template <class T>
struct Box {
  RoiFault fault;
  int64_t image;
  T lengths[4];  // x1, y1, x2, y2; or cx, cy, w, h. Not scaled.
  T angle;
};

// Reads the four lengths, and the angle if there is one, that start at `first`.
template <class T>
ORTOPS_INLINE Box<T> read_box(const Reals<T>& values, int64_t first, bool has_angle) {
  const T lengths[] = {values[first], values[first + 1], values[first + 2], values[first + 3]};
  const T angle = has_angle ? values[first + 4] : T(0);
  const bool finite = is_finite(lengths[0]) && is_finite(lengths[1]) && is_finite(lengths[2]) &&
                      is_finite(lengths[3]) && is_finite(angle);
  return {finite ? RoiFault::kNone : RoiFault::kNotFinite,
          0,
          {lengths[0], lengths[1], lengths[2], lengths[3]},
          angle};
}

// Reads a row whose first column is the batch index.
template <class T>
ORTOPS_INLINE Box<T> read_roi(const Reals<T>& rois, int64_t row, bool has_angle, int64_t images) {
  const int64_t first = row * (has_angle ? 6 : 5);
  Box<T> box = read_box(rois, first + 1, has_angle);
  const auto index = double(rois[first]);
  // NaN fails this test too; the cast is undefined for it.
  if (index > -1 && greater(index, 0.0) < double(images)) {
    box.image = int64_t(index);
  } else {
    box.fault = RoiFault::kBatchIndex;
  }
  return box;
}

// Half away from zero, without the call that `round` is. The number just below a half keeps the sum
// from rounding up a value that is itself just below a half.
template <class T>
ORTOPS_INLINE T rounded(T value) {
  return T(trunc(double(value) + copysign(0.5 - 0x1p-54, double(value))));
}

// For a value from 0 to the largest I.
template <class I, class T>
ORTOPS_INLINE I rounded_up(T value) {
  return I(value) + I(T(I(value)) < value);
}

// Whole pixels from `begin` up to, but without, `end`.
struct Interval {
  int32_t begin;
  int32_t end;

  ORTOPS_INLINE int32_t size() const { return greater(end - begin, 0); }
};

}  // namespace ortops
