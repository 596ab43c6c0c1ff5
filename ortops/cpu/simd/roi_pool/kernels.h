#pragma once

#include "cpu/simd/base/kernels.h"
#include "geometry/windows.h"

namespace ortops::cpu {

// Up to kPieceBins whole rows of one RoI's bins.
template <class T>
struct WindowRows {
  const RoiWindows<T>& roi;
  int32_t pooled_w;
  Interval rows;
};

// RoIPool's windows for a piece.
struct Windows {
  Interval x[kPieceBins];
  Interval y[kPieceBins];
  int bins;
  PixelIndex index;
  int64_t position_step;  // An argmax is row * position_step + column.
  // Each pixel holds the maximum of the square of this side whose first pixel it is. No window is
  // smaller, unless it is empty.
  int32_t side;
};

// PSRoIPool's, each of which has a plane of its own.
struct PlaneWindows {
  Interval x[kPieceBins];
  Interval y[kPieceBins];
  uint32_t origins[kPieceBins];  // What its plane adds to the numbers of its pixels.
  int bins;
  PixelIndex index;
};

template <class S, class T = Compute<S>>
struct RoiPoolKernels {
  // `results` is [bins, channels]. `argmaxes` may be null, and has the same stride.
  void (*max_packed)(const Windows& windows, Pixels<T> from, Matrix<T> results, int32_t* argmaxes);
  // Each of `count` elements takes the maximum with those `right`, `down` and both further on.
  void (*double_squares)(T* block, int64_t count, int64_t right, int64_t down);
  // Adds each gradient to the pixel of its argmax, for a `position_step` of `index.row_step`.
  void (*scatter_to_argmaxes)(const Windows& windows, const int32_t* argmaxes,
                              Matrix<const T> gradients, Pixels<T> to, int64_t most_offered);
  // The outputs start at the first of the rows, and have one stride.
  void (*max_in_place)(const WindowRows<T>& rows, const Planes<S>& planes, int32_t* argmaxes);

  void (*find_means)(const PlaneWindows& windows, Pixels<T> from, Matrix<T> results);
  void (*spread_means)(const PlaneWindows& windows, Matrix<const T> gradients, Pixels<T> to);

  template <Isa>
  static RoiPoolKernels compiled_for();
};

}  // namespace ortops::cpu
