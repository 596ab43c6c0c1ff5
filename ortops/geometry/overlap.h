// Intersection over union, for upright and for rotated boxes. A box that is not finite has an IoU
// of 0 with every other.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>

#include "geometry/envelope.h"
#include "geometry/roi_grid.h"
#include "geometry/upright.h"

namespace ortops {

template <class T>
class UprightBox {
 public:
  using Real = T;

  UprightBox(const Reals<T>& boxes, int64_t row, BoxLayout layout, float offset) : offset_(offset) {
    const Box<T> box = read_box(boxes, row * 4, false);
    const auto [a, b, c, d] = box.lengths;
    corners_ = upright_of<T>(layout, {a, b}, {c, d}, offset_);
    finite_ = box.fault == RoiFault::kNone;
  }

  // Its IoU with any box is 0, or else 0/0 or the like, wherever that box lies.
  bool is_degenerate() const { return finite_ && !is_proper(); }

  Envelope envelope() const {
    if (!is_proper()) return kNowhere;
    const auto [low, high, area] = corners_;
    const T added = offset_ * (1 + FLT_EPSILON);
    return envelope_of(low.x, low.y, high.x + added, high.y + added, area);
  }

  float iou(const UprightBox& other) const {
    return finite_ && other.finite_ ? float(upright_iou(corners_, other.corners_, offset_)) : 0;
  }

 private:
  bool is_proper() const {
    return corners_.area > 0 && is_finite(corners_.area) &&
           corners_.high.x - corners_.low.x + offset_ > 0;
  }

  Upright<T> corners_;
  T offset_;
  bool finite_;
};

// One box is moved into the other's frame and clipped to its sides. That needs no intersections of
// nearly parallel lines, and in double it holds for thin boxes and for those far from the origin.
class RotatedBox {
 public:
  using Real = float;

  RotatedBox(const Reals<float>& boxes, int64_t row, BoxLayout /*layout*/, float /*offset*/) {
    const Box<float> box = read_box(boxes, row * 5, true);
    if (box.fault != RoiFault::kNone) return;
    const auto [cx, cy, w, h] = box.lengths;
    frame_ = placement<double>(cx, cy, -box.angle);
    half_ = {std::abs(w) / 2.0, std::abs(h) / 2.0};
    area_ = double{w} * h;
  }

  static bool is_degenerate() { return false; }

  Envelope envelope() const {
    if (area_ <= 0) return kNowhere;
    const double x = std::abs(half_.x * frame_.cos) + std::abs(half_.y * frame_.sin);
    const double y = std::abs(half_.x * frame_.sin) + std::abs(half_.y * frame_.cos);
    return envelope_of(frame_.cx - x, frame_.cy - y, frame_.cx + x, frame_.cy + y, area_);
  }

  float iou(const RotatedBox& other) const {
    if (area_ <= 0 || other.area_ <= 0) return 0;
    Polygon polygon = polygon_of(other);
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

  Polygon polygon_of(const RotatedBox& other) const {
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
  Point<double> half_{};
  double area_ = 0;
};

}  // namespace ortops
