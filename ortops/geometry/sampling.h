// The geometry of every operator that interpolates: a RoI becomes a grid of sample positions.
// Each expression keeps the original framework's order of operations, so that it rounds alike.
#pragma once

#include "geometry/bilinear.h"
#include "geometry/roi.h"

namespace ortops {

constexpr int64_t kMaxSamples = int64_t{1} << 26;

enum class BoxStyle : int32_t {
  kCorners,         // x1, y1, x2, y2, as in RoIAlign.
  kRoundedCorners,  // The same, rounded and inclusive, as in R-FCN.
  kRotatedDegrees,  // cx, cy, w, h, angle.
  kRotatedRadians,
};

// What sets one sampling operator apart from the others.
struct Sampling {
  BoxStyle style = BoxStyle::kCorners;
  int32_t pooled_h = 1;
  int32_t pooled_w = 1;
  int32_t samples = 0;     // Along each side of a bin; 0 is one for each cell that it spans.
  bool aligned = false;    // Shift by half a cell, and let boxes be smaller than one.
  bool clockwise = false;  // On a map whose y axis points down.
  bool takes_max = false;  // Of a bin's samples, in place of their mean.

  // Position-sensitive pooling: a bin reads the planes of its cell in this grid.
  int32_t group_h = 1;
  int32_t group_w = 1;

  // Deformation: offsets are [R, 2 * classes, part_h, part_w], and each class moves its share of
  // the output channels.
  int32_t part_h = 1;
  int32_t part_w = 1;
  int64_t classes = 1;
  float offset_scale = 0;
  PixelSlope pixel_slope = PixelSlope::kZero;

  ORTOPS_INLINE int64_t bins() const { return int64_t{pooled_h} * pooled_w; }
  ORTOPS_INLINE int64_t cells() const { return int64_t{group_h} * group_w; }
  ORTOPS_INLINE int64_t parts() const { return int64_t{part_h} * part_w; }
  ORTOPS_INLINE bool rotated() const {
    return style == BoxStyle::kRotatedDegrees || style == BoxStyle::kRotatedRadians;
  }

  // R-FCN leaves samples that are off the map out of the mean; RoIAlign counts them as zeros.
  ORTOPS_INLINE bool drops_outside() const { return style == BoxStyle::kRoundedCorners; }

  // R-FCN samples the near corner of each part of a bin; RoIAlign samples its centre.
  template <class T>
  ORTOPS_INLINE T phase() const {
    return style == BoxStyle::kRoundedCorners ? T(0) : T(0.5);
  }

  // From the image to the map.
  template <class T>
  ORTOPS_INLINE T position(T coordinate, T scale) const {
    return coordinate * scale - T(aligned ? 0.5F : 0.F);
  }

  // Counter-clockwise.
  template <class T>
  ORTOPS_INLINE T radians(T angle) const {
    constexpr double kPi = 3.14159265358979323846;
    const T turn = style == BoxStyle::kRotatedDegrees ? T(double(angle) * kPi / 180) : angle;
    return clockwise ? -turn : turn;
  }

  template <class T>
  ORTOPS_INLINE MapAxis<T> axis(int64_t size) const {
    return map_axis(size, drops_outside() ? T(0.5) : T(1));
  }

  ORTOPS_INLINE int64_t cell(int64_t i, int64_t j) const {
    return i * group_h / pooled_h * group_w + j * group_w / pooled_w;
  }

  template <class T>
  ORTOPS_INLINE int64_t part(int32_t i, int32_t j) const {
    // Only R-FCN has parts, and the rounding that comes with them.
    if (style != BoxStyle::kRoundedCorners) return int64_t{i} * pooled_w + j;
    // Past 2^24 bins, the quotient can round up to 1.
    return int64_t{lesser(int32_t(T(i) / T(pooled_h) * T(part_h)), part_h - 1)} * part_w +
           lesser(int32_t(T(j) / T(pooled_w) * T(part_w)), part_w - 1);
  }
};

// mmcv starts the maximum of a bin from this value.
constexpr float kMaxSeed = -10000;

// A sample off the map takes part in a maximum as 0.
template <class T>
ORTOPS_INLINE T max_seed(bool any_off_the_map) {
  return any_off_the_map ? T(0) : T(kMaxSeed);
}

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

  ORTOPS_INLINE T start(int32_t bin) const { return start_at(T(bin)); }
  template <class V>
  ORTOPS_INLINE V start_at(V bin) const {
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

template <class T>
struct Point {
  T x;
  T y;
};

// The offsets of one class of one RoI: a grid of parts for x, and then one for y.
template <class T>
struct SliceOffsets {
  Reals<T> values;
  int64_t first;
  int64_t parts;

  ORTOPS_INLINE SliceOffsets(const Reals<T>& all, const Sampling& sampling, int64_t slice)
      : values(all), first(slice * 2 * sampling.parts()), parts(sampling.parts()) {}

  ORTOPS_INLINE int64_t index(int axis, int64_t part) const { return first + axis * parts + part; }
  ORTOPS_INLINE Point<T> operator[](int64_t part) const {
    return {values[index(0, part)], values[index(1, part)]};
  }
  ORTOPS_INLINE bool has_nan(int64_t part) const {
    return is_nan((*this)[part].x) || is_nan((*this)[part].y);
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
  ORTOPS_INLINE V x(V u, V v) const {
    return u * cos + v * sin + cx;
  }
  template <class V>
  ORTOPS_INLINE V y(V u, V v) const {
    return v * cos - u * sin + cy;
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

// `first` and `second` are the box's two lengths along this axis. T may be a vector of boxes, if
// the number of samples is fixed.
template <class T>
ORTOPS_INLINE SampleAxis<T> sample_axis(const Sampling& sampling, T first, T second, T scale,
                                        int32_t bins) {
  const T phase = sampling.phase<T>();
  if (sampling.style == BoxStyle::kRoundedCorners) {
    const T origin = rounded(first) * scale - T(0.5);
    const T length = greater(((rounded(second) + 1) * scale - T(0.5)) - origin, T(0.1));
    const T bin_size = length / T(bins);
    return {origin, length, bin_size, sampling.samples, phase, bin_size / T(sampling.samples),
            T(1)};
  }
  const T low = sampling.position(first, scale);
  const T side = sampling.rotated() ? second * scale : sampling.position(second, scale) - low;
  const T length = sampling.aligned ? side : greater(side, T(1));
  const T bin_size = length / T(bins);
  int32_t count = sampling.samples;
  if constexpr (std::is_floating_point_v<T>) {
    if (count <= 0) count = rounded_up(clamped(bin_size, T(0), T(2 * kMaxSamples)));
  }
  return {sampling.rotated() ? -length / 2 : low,
          length,
          bin_size,
          count,
          phase,
          bin_size,
          T(greater(count, 1))};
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

// How many samples of an upright bin that starts at `start` are on the map, along one axis.
template <class T>
ORTOPS_INLINE int32_t count_kept(const SampleAxis<T>& axis, T start, const MapAxis<T>& map) {
  int32_t kept = 0;
  for (int32_t q = 0; q < axis.count; ++q) kept += map.contains(start + axis.within(q)) ? 1 : 0;
  return kept;
}

// The factor that turns a bin's sum into its mean. `kept` of its samples are on the map.
template <class V>
ORTOPS_INLINE V mean_factor(bool drops_outside, V samples, V kept) {
  const V count = drops_outside ? kept : samples;
  return V(1) / select(count > V(1), count, V(1));
}

}  // namespace ortops
