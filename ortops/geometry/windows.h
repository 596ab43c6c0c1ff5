// The geometry of RoIPool and PSRoIPool: a RoI becomes one window of whole pixels for each bin.
#pragma once

#include "geometry/roi.h"

namespace ortops {

// Where a RoI's windows end.
enum class WindowEnd : int32_t {
  kAfterCorner,   // Fast R-CNN's: the far corner's pixel is in the box.
  kBeforeCorner,  // torchvision's R-FCN: it is not, and the map's last row and column never are.
};

struct RoiPooling {
  int32_t pooled_h;
  int32_t pooled_w;
  float spatial_scale;
  WindowEnd end = WindowEnd::kAfterCorner;

  ORTOPS_INLINE int64_t bins() const { return int64_t{pooled_h} * pooled_w; }
};

template <class T>
struct WindowAxis {
  int64_t start;
  T step;
  int64_t size;  // Of the map.

  ORTOPS_INLINE Interval window(int32_t bin) const {
    // It is positive, so the cast rounds down.
    const auto begin = int64_t(T(bin) * step);
    const auto end = rounded_up<int64_t>(T(bin + 1) * step);
    return {int32_t(clamped<int64_t>(begin + start, 0, size)),
            int32_t(clamped<int64_t>(end + start, 0, size))};
  }
};

template <class T>
ORTOPS_INLINE WindowAxis<T> window_axis(T low, T high, T scale, int32_t bins, int64_t size,
                                        WindowEnd end) {
  constexpr auto kLargest = T(0x1p60);
  T first = low * scale;
  T last = high * scale;
  if (greater(magnitude(first), magnitude(last)) > kLargest) {
    // Halving makes the corners fit integers. It changes no rounding, and so leaves each edge of a
    // bin on its side of the map. A corner near the map stays where it is.
    first = saturated(first);
    last = saturated(last);
    while (greater(magnitude(first), magnitude(last)) > kLargest) {
      if (magnitude(first) > T(2 * kMaxCoordinate)) first /= 2;
      if (magnitude(last) > T(2 * kMaxCoordinate)) last /= 2;
    }
  }
  const auto start = int64_t(rounded(first));
  const int64_t left_out = end == WindowEnd::kBeforeCorner ? 1 : 0;
  const int64_t length = greater<int64_t>(int64_t(rounded(last)) - start + 1 - left_out, 1);
  return {start, T(length) / T(bins), greater<int64_t>(size - left_out, 0)};
}

template <class T>
struct RoiWindows {
  RoiFault fault;
  int64_t image;
  WindowAxis<T> x;
  WindowAxis<T> y;
};

template <class T>
ORTOPS_INLINE RoiWindows<T> roi_windows(const RoiPooling& pooling, const Reals<T>& rois,
                                        int64_t row, int64_t images, int64_t height,
                                        int64_t width) {
  const auto scale = T(pooling.spatial_scale);
  const Box<T> box = read_roi(rois, row, false, images);
  if (box.fault != RoiFault::kNone) return {box.fault, 0, {}, {}};
  return {
      RoiFault::kNone, box.image,
      window_axis(box.lengths[0], box.lengths[2], scale, pooling.pooled_w, width, pooling.end),
      window_axis(box.lengths[1], box.lengths[3], scale, pooling.pooled_h, height, pooling.end)};
}

}  // namespace ortops
