// The broad phase of suppression: which boxes are near enough to be worth an exact IoU.
#pragma once

#include "cpu/simd/access.h"

namespace ortops::cpu::ORTOPS_ISA {

inline int64_t find_overlapping(const Bounds& bounds, int64_t query, float fraction, int64_t begin,
                                int64_t end, int64_t* found) {
  constexpr int kWidth = kLanes<float>;
  const Vec<float> left(bounds.left[query]);
  const Vec<float> top(bounds.top[query]);
  const Vec<float> right(bounds.right[query]);
  const Vec<float> bottom(bounds.bottom[query]);
  const Vec<float> area(bounds.area[query]);
  int64_t count = 0;
  for (int64_t first = begin - begin % kWidth; first < end; first += kWidth) {
    const Vec<float> width =
        min_or(load(bounds.right + first), right) - max_or(load(bounds.left + first), left);
    const Vec<float> height =
        min_or(load(bounds.bottom + first), bottom) - max_or(load(bounds.top + first), top);
    const auto overlaps = min_or(width, height) >= 0 &&
                          width * height >= load(bounds.area + first) * fraction + area * fraction;
    for (uint64_t lanes = overlaps.mask(); lanes != 0; lanes &= lanes - 1) {
      const int64_t index = first + lowest_set_bit(lanes);
      found[count] = index;
      count += index >= begin && index < end ? 1 : 0;
    }
  }
  return count;
}

}  // namespace ortops::cpu::ORTOPS_ISA
