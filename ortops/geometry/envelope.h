// A cheap bound on how much two boxes overlap.
#pragma once

#include "core/scalar.h"

namespace ortops {

// An upright rectangle around a box, and no more than the box's own area. Two boxes share no more
// than their envelopes do.
struct Envelope {
  float left;
  float top;
  float right;
  float bottom;
  float area;

  ORTOPS_INLINE bool is_empty() const { return right < left; }
};

// No sum of two areas overflows, and none with `kAnyArea` is positive.
constexpr float kLargest = FLT_MAX / 2;
constexpr float kAnyArea = -kLargest;

// One passes every test, and the other none.
constexpr Envelope kEverywhere{-FLT_MAX, -FLT_MAX, FLT_MAX, FLT_MAX, kAnyArea};
constexpr Envelope kNowhere{FLT_MAX, FLT_MAX, -FLT_MAX, -FLT_MAX, kLargest};

// Rounds outwards. Boxes beyond the range of float, or too small for it, still overlap each other.
template <class T>
ORTOPS_INLINE Envelope envelope_of(T left, T top, T right, T bottom, T area) {
  const T edges[] = {-left, -top, right, bottom};
  float outer[4];
  int beyond = 0;
  for (int side = 0; side < 4; ++side) {
    const auto near = float(clamped(edges[side], T(-kLargest), T(kLargest)));
    outer[side] = near + (magnitude(near) * (4 * FLT_EPSILON) + FLT_MIN);
    beyond |= int(near == kLargest);
  }
  const bool exact = beyond == 0 && area > T(1e-30);
  return {-outer[0], -outer[1], outer[2], outer[3],
          exact ? float(lesser(area, T(kLargest))) : kAnyArea};
}

// An IoU of t or more means that the boxes share t / (1 + t) of the sum of their areas. The margin
// covers rounding, and a tiny fraction would make the test denormal.
ORTOPS_INLINE float shared_fraction(float iou) {
  return iou > 1e-6F ? lesser(iou, 1.0F) / (1 + lesser(iou, 1.0F)) * 0.999F : 0;
}

}  // namespace ortops
