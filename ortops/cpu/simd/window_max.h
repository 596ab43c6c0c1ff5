// RoIPool's maximum over each window. NaN is skipped, and the first of equal maxima wins.
#pragma once

#include "cpu/simd/channel_groups.h"

namespace ortops::cpu::ORTOPS_ISA {

// The largest value that each lane has seen, and where.
template <class T, bool kArgmax>
struct RunningMax {
  Vec<T> best;
  Vec<Index<T>> where;

  ORTOPS_INLINE void reset(bool empty_window) {
    best = Vec<T>(empty_window ? T(0) : lowest_finite<T>());
    where = Vec<Index<T>>(-1);
  }
  ORTOPS_INLINE void see(Vec<T> value, Vec<Index<T>> position) {
    if constexpr (kArgmax) where = select_index<T>(value > best, position, where);
    best = max_or(value, best);
  }
};

template <bool kArgmax, class Group, class T>
void max_group(const Group group, const Windows& windows, const T* from, int64_t pixel_stride,
               Matrix<T> results, int32_t* argmaxes) {
  constexpr int kCount = Group::kCount;
  const PixelIndex index = windows.index;
  for (int bin = 0; bin < windows.bins; ++bin) {
    const Interval x = windows.x[bin];
    const Interval y = windows.y[bin];
    const bool empty = x.end <= x.begin || y.end <= y.begin;
    RunningMax<T, kArgmax> maxima[kCount];
    unroll<kCount>([&](auto k) ORTOPS_LAMBDA { maxima[k].reset(empty); });
    for (int32_t row = y.begin; row < y.end && !empty; ++row) {
      const T* pixel = from + index.at(row, x.begin) * pixel_stride;
      for (int32_t column = x.begin; column < x.end; ++column, pixel += pixel_stride) {
        const Vec<Index<T>> position(Index<T>(row * windows.position_step + column));
        unroll<kCount>([&](auto k)
                           ORTOPS_LAMBDA { maxima[k].see(group.read(pixel, k), position); });
      }
    }
    unroll<kCount>([&](auto k) ORTOPS_LAMBDA {
      Group::write_row(results.data + bin * results.stride, k, maxima[k].best);
      if constexpr (kArgmax) {
        maxima[k].where.store_unaligned(argmaxes + bin * results.stride + k * kLanes<T>);
      }
    });
  }
}

template <class T>
void max_packed(const Windows& windows, Pixels<const T> from, Matrix<T> results,
                int32_t* argmaxes) {
  specialise(argmaxes != nullptr, [&](auto argmax) {
    constexpr bool kArgmax = decltype(argmax)::value;
    for_each_packed_group<T, kArgmax ? 4 : 8>(from.channels, [&](auto group, int64_t first) {
      max_group<kArgmax>(group, windows, from.data + first, from.pixel_stride,
                         Matrix<T>{results.data + first, results.stride},
                         kArgmax ? argmaxes + first : nullptr);
    });
  });
}

}  // namespace ortops::cpu::ORTOPS_ISA
