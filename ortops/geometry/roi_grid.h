// A RoI becomes a grid of sample positions. Each expression keeps the original framework's order of
// operations, so that it rounds alike.
#pragma once

#include "geometry/roi.h"
#include "geometry/sampling.h"

namespace ortops {

// How far sample q is from the start of its bin.
template <class T, class V>
ORTOPS_INLINE V within_bin(int32_t q, T phase, V step_numerator, V step_denominator) {
  return step_numerator * (T(q) + phase) / step_denominator;
}

// Sample q of a bin lies at (start(bin) + shift(offset)) + within(q).
template <class T>
struct SampleAxis {
  T origin;
  T length;
  T bin_size;
  int32_t count;
  T phase;
  T step_numerator;
  T step_denominator;

  template <class V>
  ORTOPS_INLINE V start(V bin) const {
    return bin * bin_size + origin;
  }
  template <class V>
  ORTOPS_INLINE V shift(V offset, float scale) const {
    return offset * T(scale) * length;
  }
  ORTOPS_INLINE T within(int32_t q) const {
    return within_bin(q, phase, step_numerator, step_denominator);
  }
};

// From a box's own frame to the map.
template <class T>
struct Placement {
  T cos = 1;
  T sin = 0;
  T cx = 0;
  T cy = 0;

  template <class V>
  ORTOPS_INLINE Point<V> operator()(V u, V v) const {
    return {u * cos + v * sin + cx, v * cos - u * sin + cy};
  }
};

// Positive angles turn counter-clockwise on a map whose y axis points down.
template <class T>
ORTOPS_INLINE Placement<T> placement(T cx, T cy, T radians) {
  return {T(cos(double(radians))), T(sin(double(radians))), cx, cy};
}

template <class T>
struct RoiGrid {
  RoiFault fault;
  int64_t image;
  SampleAxis<T> u;
  SampleAxis<T> v;
  Placement<T> placement;
  T radians;

  ORTOPS_INLINE int64_t samples() const { return int64_t{u.count} * v.count; }
};

template <class T>
struct BoxSide {
  T origin;
  T length;
};

// `first` and `second` are the box's two lengths along one axis.
template <class T>
ORTOPS_INLINE BoxSide<T> box_side(const Sampling& sampling, T first, T second, T scale) {
  if (sampling.format == BoxFormat::kRoundedCorners) {
    const T origin = rounded(first) * scale - T(0.5);
    return {origin, greater(((rounded(second) + 1) * scale - T(0.5)) - origin, T(0.1))};
  }
  const T low = sampling.position(first, scale);
  const T side = sampling.rotated() ? second * scale : sampling.position(second, scale) - low;
  const T length = sampling.aligned ? side : greater(side, T(1));
  return {sampling.rotated() ? -length / 2 : low, length};
}

template <class T>
ORTOPS_INLINE SampleAxis<T> sample_axis(const Sampling& sampling, T first, T second, T scale,
                                        int32_t bins) {
  const auto [origin, length] = box_side(sampling, first, second, scale);
  const T bin_size = length / T(bins);
  const int32_t count = sampling.samples > 0
                            ? sampling.samples
                            : rounded_up(clamped(bin_size, T(0), T(2 * kMaxSamples)));
  const auto steps = T(greater(count, 1));
  const T phase = sampling.phase_in_steps<T>();
  if (sampling.phase == SamplePhase::kCentre) {
    return {origin, length, bin_size, count, phase, bin_size, steps};
  }
  return {origin, length, bin_size, count, phase, bin_size / steps, T(1)};
}

// A side that overflows has no sample on the map. This keeps them off it, and keeps the infinity
// out of the offsets' gradient.
template <class T>
ORTOPS_INLINE void discard_overflow(SampleAxis<T>& axis) {
  if (is_finite(axis.length)) return;
  axis.origin = T(NAN);
  axis.length = axis.bin_size = axis.step_numerator = 0;
}

// Sets all but the sine and cosine of the placement, which the CPU finds for many RoIs at once.
template <class T>
ORTOPS_INLINE void set_unturned(RoiGrid<T>& grid, const Sampling& sampling, const Reals<T>& rois,
                                int64_t row, T scale, int64_t images) {
  const Box<T> box = read_roi(rois, row, sampling.rotated(), images);
  grid.fault = box.fault;
  grid.image = box.image;
  if (box.fault != RoiFault::kNone) return;
  grid.u = sample_axis(sampling, box.lengths[0], box.lengths[2], scale, sampling.pooled_w);
  grid.v = sample_axis(sampling, box.lengths[1], box.lengths[3], scale, sampling.pooled_h);
  if (grid.samples() == 0) grid.u.count = grid.v.count = 0;
  if (double(grid.samples()) * double(sampling.bins()) > double(kMaxSamples)) {
    grid.fault = RoiFault::kTooManySamples;
  }
  discard_overflow(grid.u);
  discard_overflow(grid.v);
  grid.placement = {};
  if (!sampling.rotated()) return;
  grid.placement.cx = sampling.position(box.lengths[0], scale);
  grid.placement.cy = sampling.position(box.lengths[1], scale);
  grid.radians = sampling.radians(box.angle);
  if (!is_finite(grid.radians)) grid.fault = RoiFault::kNotFinite;
}

template <class T>
ORTOPS_INLINE RoiGrid<T> roi_grid(const Sampling& sampling, const Reals<T>& rois, int64_t row,
                                  T scale, int64_t images) {
  RoiGrid<T> grid{};
  set_unturned(grid, sampling, rois, row, scale, images);
  if (!sampling.rotated()) return grid;
  grid.placement = placement(grid.placement.cx, grid.placement.cy, grid.radians);
  return grid;
}

}  // namespace ortops
