// PSRoIPool's mean over each window, and its gradient.
#pragma once

#include "cpu/simd/base/channel_sets.h"
#include "cpu/simd/roi_pool/kernels.h"

namespace ortops::cpu::ORTOPS_ISA {

// Calls visit(its first pixel) for each row of a window that is not empty.
template <class E, class Visit>
ORTOPS_INLINE void for_each_line(const PlaneWindows& windows, int bin, E* pixels,
                                 int64_t pixel_stride, const Visit& visit) {
  const Interval x = windows.x[bin];
  const Interval y = windows.y[bin];
  if (x.end <= x.begin) return;
  for (int32_t row = y.begin; row < y.end; ++row) {
    visit(pixels + (windows.index.at(row, x.begin) + windows.origins[bin]) * pixel_stride);
  }
}

template <class T>
ORTOPS_INLINE T share_of_a_pixel(const PlaneWindows& windows, int bin) {
  return 1 / T(greater<int64_t>(int64_t{windows.x[bin].size()} * windows.y[bin].size(), 1));
}

// Each row is summed apart, which keeps a large window accurate.
template <class Set, class T>
void means_of_set(const Set set, const PlaneWindows& windows, const T* from, int64_t pixel_stride,
                  Matrix<T> results) {
  using Value = typename Set::Value;
  constexpr int kCount = Set::kCount;
  const int64_t step = windows.index.column_step * pixel_stride;
  for (int bin = 0; bin < windows.bins; ++bin) {
    const int32_t width = windows.x[bin].size();
    Value totals[kCount];
    unroll<kCount>([&](auto k) ORTOPS_LAMBDA { totals[k] = Value(0); });
    for_each_line(windows, bin, from, pixel_stride, [&](const T* line) ORTOPS_LAMBDA {
      Value sums[kCount];
      unroll<kCount>([&](auto k) ORTOPS_LAMBDA { sums[k] = set.read(line, k); });
      for (int32_t column = 1; column < width; ++column) {
        unroll<kCount>([&](auto k) ORTOPS_LAMBDA { sums[k] += set.read(line + column * step, k); });
      }
      unroll<kCount>([&](auto k) ORTOPS_LAMBDA { totals[k] += sums[k]; });
    });
    const Value share(share_of_a_pixel<T>(windows, bin));
    unroll<kCount>([&](auto k) ORTOPS_LAMBDA {
      Set::write_row(results.data + bin * results.stride, k, totals[k] * share);
    });
  }
}

template <class T>
void find_means(const PlaneWindows& windows, Pixels<T> from, Matrix<T> results) {
  for_each_set(from, [&](auto set, int64_t first) {
    means_of_set(set, windows, from.data + first * from.channel_stride, from.pixel_stride,
                 Matrix<T>{results.data + first, results.stride});
  });
}

template <class Set, class T>
void spread_over_set(const Set set, const PlaneWindows& windows, Matrix<const T> gradients, T* to,
                     int64_t pixel_stride) {
  using Value = typename Set::Value;
  constexpr int kCount = Set::kCount;
  const int64_t step = windows.index.column_step * pixel_stride;
  for (int bin = 0; bin < windows.bins; ++bin) {
    const int32_t width = windows.x[bin].size();
    const Value share(share_of_a_pixel<T>(windows, bin));
    Value shares[kCount];
    unroll<kCount>([&](auto k) ORTOPS_LAMBDA {
      shares[k] = Set::read_row(gradients.data + bin * gradients.stride, k) * share;
    });
    for_each_line(windows, bin, to, pixel_stride, [&](T* line) ORTOPS_LAMBDA {
      for (int32_t column = 0; column < width; ++column) {
        T* const pixel = line + column * step;
        unroll<kCount>([&](auto k)
                           ORTOPS_LAMBDA { set.write(pixel, k, set.read(pixel, k) + shares[k]); });
      }
    });
  }
}

template <class T>
void spread_means(const PlaneWindows& windows, Matrix<const T> gradients, Pixels<T> to) {
  for_each_set(to, [&](auto set, int64_t first) {
    spread_over_set(set, windows, Matrix<const T>{gradients.data + first, gradients.stride},
                    to.data + first * to.channel_stride, to.pixel_stride);
  });
}

}  // namespace ortops::cpu::ORTOPS_ISA
