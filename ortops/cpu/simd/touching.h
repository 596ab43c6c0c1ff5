// The broad phase of suppression: which boxes are near enough to be worth an exact IoU.
#pragma once

#include "cpu/simd/vector.h"

namespace ortops::cpu::ORTOPS_ISA {

inline int64_t find_touching(const Bounds& bounds, int64_t query, int64_t begin, int64_t end,
                             int64_t* found) {
  constexpr int kWidth = kLanes<float>;
  const Vec<float> left(bounds.left[query]);
  const Vec<float> top(bounds.top[query]);
  const Vec<float> right(bounds.right[query]);
  const Vec<float> bottom(bounds.bottom[query]);
  int64_t count = 0;
  for (int64_t first = begin - begin % kWidth; first < end; first += kWidth) {
    const auto touches =
        (load(bounds.left + first) <= right) & (load(bounds.right + first) >= left) &
        (load(bounds.top + first) <= bottom) & (load(bounds.bottom + first) >= top);
    int64_t index = first;
    for (uint64_t lanes = touches.mask(); lanes != 0; lanes >>= 1, ++index) {
      if ((lanes & 1) != 0 && index >= begin && index < end) found[count++] = index;
    }
  }
  return count;
}

}  // namespace ortops::cpu::ORTOPS_ISA
