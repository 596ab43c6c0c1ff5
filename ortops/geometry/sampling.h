// What sets one sampling operator apart from the others: a few sizes, and independent policies.
#pragma once

#include "geometry/bilinear.h"

namespace ortops {

constexpr int64_t kMaxSamples = int64_t{1} << 26;

// What the columns of `rois` hold.
enum class BoxFormat : int32_t {
  kCorners,         // x1, y1, x2, y2, as in RoIAlign.
  kRoundedCorners,  // The same, rounded and inclusive, as in R-FCN.
  kRotatedDegrees,  // cx, cy, w, h, angle.
  kRotatedRadians,
};

// A bin is divided evenly among its samples. This is where each lies in its share.
enum class SamplePhase : int32_t { kCentre, kNearCorner };

// Which part of the grid of offsets moves a bin.
enum class PartRule : int32_t {
  kOneForEachBin,
  kScaledInFloat,  // R-FCN's, which can round a bin into the part before its own.
};

// How a bin's samples become its value.
enum class Reduction : int32_t { kMean, kMax };

struct Sampling {
  BoxFormat format = BoxFormat::kCorners;
  int32_t pooled_h = 1;
  int32_t pooled_w = 1;
  int32_t samples = 0;     // Along each side of a bin; 0 is one for each pixel that it spans.
  bool aligned = false;    // Shift by half a pixel, and let boxes be smaller than one.
  bool clockwise = false;  // On a map whose y axis points down.
  Border border = Border::kCountsAsZero;
  SamplePhase phase = SamplePhase::kCentre;

  // Position-sensitive pooling: a bin reads the planes of its group in this grid.
  int32_t group_h = 1;
  int32_t group_w = 1;

  // Deformation: offsets are [R, 2 * classes, part_h, part_w], and each class moves its share of
  // the output channels.
  int32_t part_h = 1;
  int32_t part_w = 1;
  int64_t classes = 1;
  float offset_scale = 0;
  PartRule part_rule = PartRule::kOneForEachBin;
  PixelSlope pixel_slope = PixelSlope::kZero;

  ORTOPS_INLINE int64_t bins() const { return int64_t{pooled_h} * pooled_w; }
  ORTOPS_INLINE int64_t groups() const { return int64_t{group_h} * group_w; }
  ORTOPS_INLINE int64_t parts() const { return int64_t{part_h} * part_w; }
  ORTOPS_INLINE bool rotated() const {
    return format == BoxFormat::kRotatedDegrees || format == BoxFormat::kRotatedRadians;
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
    const T turn = format == BoxFormat::kRotatedDegrees ? T(double(angle) * kPi / 180) : angle;
    return clockwise ? -turn : turn;
  }

  template <class T>
  ORTOPS_INLINE T phase_in_steps() const {
    return T(phase == SamplePhase::kCentre ? 0.5F : 0.F);
  }

  ORTOPS_INLINE int64_t group(int64_t i, int64_t j) const {
    return i * group_h / pooled_h * group_w + j * group_w / pooled_w;
  }

  template <class T>
  ORTOPS_INLINE int64_t part(int32_t i, int32_t j) const {
    if (part_rule == PartRule::kOneForEachBin) return int64_t{i} * pooled_w + j;
    // Past 2^24 bins, the quotient can round up to 1.
    return int64_t{lesser(int32_t(T(i) / T(pooled_h) * T(part_h)), part_h - 1)} * part_w +
           lesser(int32_t(T(j) / T(pooled_w) * T(part_w)), part_w - 1);
  }
};

// mmcv starts the maximum of a bin from -10000. A sample off the map takes part in it as 0.
template <class T>
ORTOPS_INLINE T max_seed(bool any_off_the_map) {
  return any_off_the_map ? T(0) : T(-10000);
}

}  // namespace ortops
