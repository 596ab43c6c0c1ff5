// A RoI becomes a grid of sample positions. Each expression keeps the original framework's order of
// operations, so that it rounds alike.
#pragma once

#include "geometry/roi.h"
#include "geometry/sampling.h"

namespace ortops {

// How far sample q is from the start of its bin. R-FCN divides by the number of steps before it
// multiplies, in `step`, and RoIAlign after.
template <class T, class V>
ORTOPS_INLINE V within_bin(int32_t q, T phase, V step, V steps) {
  return phase == 0 ? step * T(q) : quotient(step * (T(q) + phase), greater(steps, V(1)));
}

// Sample q of a bin lies at (start(bin) + shift(offset)) + within(q). T may be a SIMD vector.
template <class T>
struct SampleAxis {
  T origin;
  T length;
  T bin_size;
  T steps;  // The number of samples in a bin.
  T phase;
  T step;

  ORTOPS_INLINE int32_t count() const { return int32_t(steps); }
  template <class V>
  ORTOPS_INLINE V start(V bin) const {
    return bin * bin_size + origin;
  }
  template <class V>
  ORTOPS_INLINE V shift(V offset, float scale) const {
    return offset * T(scale) * length;
  }
  ORTOPS_INLINE T within(int32_t q) const { return within_bin(q, phase, step, steps); }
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
  SampleAxis<T> u;
  SampleAxis<T> v;
  Placement<T> placement;

  ORTOPS_INLINE int64_t samples() const { return int64_t{u.count()} * v.count(); }
};

// The origin and the length of a side, from the box's two lengths along it.
template <class V>
ORTOPS_INLINE Point<V> box_side(const Sampling& sampling, V first, V second, V scale) {
  if (sampling.format == BoxFormat::kRoundedCorners) {
    const V origin = rounded(first) * scale - V(0.5);
    return {origin, greater(((rounded(second) + 1) * scale - V(0.5)) - origin, V(0.1))};
  }
  const V low = sampling.position(first, scale);
  const V side = sampling.rotated() ? second * scale : sampling.position(second, scale) - low;
  const V length = sampling.aligned ? side : greater(side, V(1));
  return {sampling.rotated() ? length * V(-0.5) : low, length};
}

template <class V>
ORTOPS_INLINE SampleAxis<V> sample_axis(const Sampling& sampling, V first, V second, V scale,
                                        int32_t bins) {
  using std::ceil;
  const auto [origin, length] = box_side(sampling, first, second, scale);
  const V steps = sampling.samples > 0
                      ? V(sampling.samples)
                      : ceil(clamped(quotient(length, V(bins)), V(0), V(2 * kMaxSamples)));
  // A side that overflows has no sample on the map, and must keep its infinity out of the gradient.
  const auto finite = length * 0 == V(0);
  const V kept = select(finite, length, V(0));
  const V bin_size = quotient(kept, V(bins));
  const V step =
      sampling.phase == SamplePhase::kCentre ? bin_size : quotient(bin_size, greater(steps, V(1)));
  return {select(finite, origin, V(NAN)), kept, bin_size, steps,
          sampling.phase_in_steps<V>(),   step};
}

// `lengths` are as in `Box`, and `place` is `placement` for their type.
template <class V, class Place>
ORTOPS_INLINE RoiGrid<V> roi_grid(const Sampling& sampling, const V* lengths, V radians, V scale,
                                  const Place& place) {
  RoiGrid<V> grid{sample_axis(sampling, lengths[0], lengths[2], scale, sampling.pooled_w),
                  sample_axis(sampling, lengths[1], lengths[3], scale, sampling.pooled_h),
                  {}};
  grid.u.steps = select(grid.v.steps > 0, grid.u.steps, V(0));
  grid.v.steps = select(grid.u.steps > 0, grid.v.steps, V(0));
  if (!sampling.rotated()) return grid;
  grid.placement =
      place(sampling.position(lengths[0], scale), sampling.position(lengths[1], scale), radians);
  return grid;
}

template <class T>
struct CheckedGrid : RoiGrid<T> {
  RoiFault fault;
  int64_t image;
};

template <class T>
ORTOPS_INLINE CheckedGrid<T> checked_grid(const Sampling& sampling, const Reals<T>& rois,
                                          int64_t row, T scale, int64_t images) {
  const Box<T> box = read_roi(rois, row, sampling.rotated(), images);
  const T radians = sampling.radians(box.angle);
  if (box.fault != RoiFault::kNone) return {{}, box.fault, 0};
  if (!is_finite(radians)) return {{}, RoiFault::kNotFinite, 0};
  const RoiGrid<T> grid = roi_grid(sampling, box.lengths, radians, scale,
                                   [](T cx, T cy, T turn) { return placement(cx, cy, turn); });
  const bool too_many = double(grid.samples()) * double(sampling.bins()) > double(kMaxSamples);
  return {grid, too_many ? RoiFault::kTooManySamples : RoiFault::kNone, box.image};
}

}  // namespace ortops
