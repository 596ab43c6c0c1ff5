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

  ORTOPS_INLINE T operator[](int64_t index) const {
    return is_half ? T(widen(static_cast<const Half*>(data)[index]))
                   : static_cast<const T*>(data)[index];
  }
};

// Why a row is refused. The CPU raises an error; CUDA, which must not synchronise, writes NaN.
enum class RoiFault : int32_t { kNone, kNotFinite, kBatchIndex, kTooFar, kTooManySamples };

// The limit on a scaled coordinate or side, and on the sides of a feature map.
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
ORTOPS_INLINE Box<T> read_box(const Reals<T>& values, int64_t first, bool has_angle, T scale) {
  Box<T> box{};
  box.angle = has_angle ? values[first + 4] : T(0);
  bool near = true;
  for (int field = 0; field < 4; ++field) {
    box.lengths[field] = values[first + field];
    near = near && magnitude(box.lengths[field] * scale) <= T(kMaxCoordinate);
  }
  if (near && is_finite(box.angle)) return box;
  bool finite = is_finite(box.angle);
  for (const T length : box.lengths) finite = finite && is_finite(length);
  box.fault = finite ? RoiFault::kTooFar : RoiFault::kNotFinite;
  return box;
}

// Reads a row whose first column is the batch index.
template <class T>
ORTOPS_INLINE Box<T> read_roi(const Reals<T>& rois, int64_t row, bool has_angle, T scale,
                              int64_t images) {
  const int64_t first = row * (has_angle ? 6 : 5);
  Box<T> box = read_box(rois, first + 1, has_angle, scale);
  const auto index = double(rois[first]);
  // NaN fails this test too; the cast is undefined for it.
  if (index > -1 && greater(index, 0.0) < double(images)) {
    box.image = int64_t(index);
  } else {
    box.fault = RoiFault::kBatchIndex;
  }
  return box;
}

// Half away from zero. A float is exact in double, and so is its rounded value in float.
template <class T>
ORTOPS_INLINE T rounded(T value) {
  return T(round(double(value)));
}

// Whole cells from `begin` up to, but without, `end`.
struct Interval {
  int32_t begin;
  int32_t end;

  ORTOPS_INLINE int32_t size() const { return greater(end - begin, 0); }
};

}  // namespace ortops
