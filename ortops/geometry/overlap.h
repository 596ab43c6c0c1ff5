// Intersection over union, for upright and for rotated boxes.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "geometry/sampling.h"

namespace ortops {

// An upright rectangle around a box, and the box's own area. Two boxes share no more than their
// envelopes do, and have an IoU of exactly 0 if those do not touch.
struct Envelope {
  float left;
  float top;
  float right;
  float bottom;
  float area;
};

constexpr float kInfinity = std::numeric_limits<float>::infinity();
// Passes every test.
constexpr Envelope kEverywhere{-kInfinity, -kInfinity, kInfinity, kInfinity, -FLT_MAX};

// Rounds outwards. A box with no area, or an inverted one, can give 0/0 with one anywhere, and a
// denormal area is inexact.
inline Envelope envelope_of(double left, double top, double right, double bottom, double area) {
  if (area < 1e-30 || right < left) return kEverywhere;
  const auto above = [](double edge) { return float(edge + std::abs(edge) * FLT_EPSILON); };
  return {-above(-left), -above(-top), above(right), above(bottom), float(area)};
}

// In float32, as the original kernels are, since a threshold can fall on a rounded value.
class UprightBox {
 public:
  // `corners` are x1, y1, x2, y2, and are never reordered. `offset` is added to every side.
  UprightBox(const float* corners, float offset)
      : x1_(corners[0]),
        y1_(corners[1]),
        x2_(corners[2]),
        y2_(corners[3]),
        offset_(offset),
        area_((x2_ - x1_ + offset) * (y2_ - y1_ + offset)) {}

  Envelope envelope() const {
    return envelope_of(x1_, y1_, double{x2_} + offset_, double{y2_} + offset_, area_);
  }

  float iou(const UprightBox& other) const {
    const float width = std::min(x2_, other.x2_) - std::max(x1_, other.x1_) + offset_;
    const float height = std::min(y2_, other.y2_) - std::max(y1_, other.y1_) + offset_;
    const float shared = std::max(width, 0.0F) * std::max(height, 0.0F);
    return shared / (area_ + other.area_ - shared);
  }

 private:
  float x1_;
  float y1_;
  float x2_;
  float y2_;
  float offset_;
  float area_;
};

// One box is moved into the other's frame and clipped to its sides. That needs no intersections of
// nearly parallel lines, and in double it holds for thin boxes and for those far from the origin.
class RotatedBox {
 public:
  // `fields` are cx, cy, w, h, radians.
  explicit RotatedBox(const float* fields)
      : frame_(placement<double>(fields[0], fields[1], -fields[4])),
        half_{std::abs(fields[2]) / 2.0, std::abs(fields[3]) / 2.0},
        area_(double{fields[2]} * fields[3]) {}

  Envelope envelope() const {
    const double x = std::abs(half_.x * frame_.cos) + std::abs(half_.y * frame_.sin);
    const double y = std::abs(half_.x * frame_.sin) + std::abs(half_.y * frame_.cos);
    return envelope_of(frame_.cx - x, frame_.cy - y, frame_.cx + x, frame_.cy + y, area_);
  }

  float iou(const RotatedBox& other) const {
    if (area_ <= 0 || other.area_ <= 0) return 0;
    Polygon polygon = corners_of(other);
    // Each quarter turn brings another side to the right.
    for (int side = 0; side < 4 && polygon.size > 0; ++side) {
      polygon = clipped_and_turned(polygon, side % 2 == 0 ? half_.x : half_.y);
    }
    const double shared = std::min({polygon.area(), area_, other.area_});
    return float(shared / (area_ + other.area_ - shared));
  }

 private:
  struct Polygon {
    // A clip adds one corner to a convex polygon, and at most half as many again after rounding.
    std::array<Point<double>, 20> corners;
    size_t size = 0;

    double area() const {
      double twice = 0;
      for (size_t k = 0, last = size - 1; k < size; last = k++) {
        twice += corners[last].x * corners[k].y - corners[k].x * corners[last].y;
      }
      return std::abs(twice) / 2;
    }
  };

  Polygon corners_of(const RotatedBox& other) const {
    const Placement<double> into_frame{frame_.cos, -frame_.sin, 0, 0};
    const Point<double> centre =
        into_frame(other.frame_.cx - frame_.cx, other.frame_.cy - frame_.cy);
    const Placement<double> relative{other.frame_.cos * frame_.cos + other.frame_.sin * frame_.sin,
                                     other.frame_.sin * frame_.cos - other.frame_.cos * frame_.sin,
                                     centre.x, centre.y};
    Polygon polygon;
    for (const Point<double> sign : {Point<double>{1, 1}, {-1, 1}, {-1, -1}, {1, -1}}) {
      const double u = sign.x * other.half_.x;
      const double v = sign.y * other.half_.y;
      polygon.corners[polygon.size++] = relative(u, v);
    }
    return polygon;
  }

  static Polygon clipped_and_turned(const Polygon& polygon, double right) {
    Polygon result;
    for (size_t k = 0, last = polygon.size - 1; k < polygon.size; last = k++) {
      const Point<double> from = polygon.corners[last];
      const Point<double> to = polygon.corners[k];
      if ((from.x <= right) != (to.x <= right)) {
        const double y = from.y + (to.y - from.y) * ((right - from.x) / (to.x - from.x));
        result.corners[result.size++] = {y, -right};
      }
      if (to.x <= right) result.corners[result.size++] = {to.y, -to.x};
    }
    return result;
  }

  Placement<double> frame_;
  Point<double> half_;
  double area_;
};

}  // namespace ortops
