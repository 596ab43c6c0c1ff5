// Which map of a feature pyramid a RoI is pooled from.
#pragma once

#include "geometry/roi.h"

namespace ortops {

constexpr int kMaxLevels = 16;

// A box of side `canonical_size` goes to `canonical_level`, and each doubling one further.
struct LevelRule {
  float canonical_size = 1;
  int32_t canonical_level = 0;
  int32_t first_level = 0;  // The level of the first map.
  int32_t last_map = 0;
  // Both add 1e-6 against rounding: mmdet before the logarithm, and torchvision after it.
  bool nudges_size = false;
  const int64_t* given = nullptr;  // Each row's map, in place of all of the above but `last_map`.
};

// A row that is given none of the maps pools zeros, whatever it holds.
constexpr int32_t kNoLevel = -1;

template <class T>
ORTOPS_INLINE int32_t pyramid_level(const LevelRule& rule, const Reals<T>& rois, int64_t row,
                                    bool rotated) {
  if (rule.given != nullptr) {
    const int64_t level = rule.given[row];
    return level >= 0 && level <= rule.last_map ? int32_t(level) : kNoLevel;
  }
  if (rule.last_map == 0) return 0;
  const Box<T> box = read_roi(rois, row, rotated, 1);
  const T* side = box.lengths;
  const T area = rotated ? side[2] * side[3] : (side[2] - side[0]) * (side[3] - side[1]);
  const T ratio = T(sqrt(double(area))) / T(rule.canonical_size);
  const auto nudge = T(1e-6);
  const T level = rule.nudges_size ? T(rule.canonical_level) + T(log2(double(ratio + nudge)))
                                   : T(rule.canonical_level) + T(log2(double(ratio))) + nudge;
  // A negative area gives NaN, and so the first map.
  return int32_t(clamped(floor(double(level)) - rule.first_level, 0.0, double(rule.last_map)));
}

}  // namespace ortops
