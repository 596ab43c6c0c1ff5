// Declarations and checks that several operators share.
#pragma once

#include <algorithm>
#include <vector>

#include "core/error.h"
#include "geometry/windows.h"
#include "schema/operator.h"

namespace ortops {

inline std::vector<const char*> openmmlab_domains() { return {"mmcv", "mmdeploy"}; }

// For those that `accelerate` writes, so that a runtime which lacks them names this package.
inline std::vector<const char*> openmmlab_and_own_domains() {
  return {"mmcv", "mmdeploy", "ortops"};
}

inline Port planar_features_port() {
  return {"X", PortType::kFeature, {"N", "C", "H", "W"}, "Feature maps."};
}

inline Port features_port() { return planar_features_port().in_any_layout(); }

inline Port upright_rois_port() {
  return {"rois", PortType::kGeometry, {"R", "5"}, "Batch index, x1, y1, x2, y2."};
}

inline Port rotated_rois_port(const char* doc) {
  return {"rois", PortType::kGeometry, {"R", "6"}, doc};
}

inline Port pooled_port(const char* height, const char* width, const char* channels = "C") {
  return {"Y", PortType::kFeature, {"R", channels, height, width}, "The pooled features."};
}

inline Attribute height_attribute(const char* name) {
  return size_attribute(name, "Rows of bins.");
}

inline Attribute width_attribute(const char* name) {
  return size_attribute(name, "Columns of bins.");
}

inline Attribute scale_attribute() {
  return float_attribute("spatial_scale", "Pixels of the map for each unit of the boxes.")
      .positive();
}

inline Attribute sampling_ratio_attribute() {
  return int_attribute("sampling_ratio",
                       "Samples along each side of a bin; 0 or less gives one for each pixel.");
}

inline Port radian_rois_port() { return rotated_rois_port("Batch index, cx, cy, w, h, radians."); }

inline Attribute aligned_attribute() {
  return flag_attribute("aligned",
                        "1 shifts boxes by half a pixel, and lets them be smaller than one.");
}

inline Attribute clockwise_attribute() {
  return flag_attribute("clockwise",
                        "1 makes positive angles turn clockwise as the image is shown.");
}

inline void check_bins(const RoiPooling& pooling) {
  if (pooling.bins() > kMaxSize) {
    fail("pooled_h x pooled_w is ", pooling.pooled_h, " x ", pooling.pooled_w,
         ", which is more than the limit of 2^26 bins");
  }
}

inline void check_map_sides(const Tensor& map) {
  if (map.shape[2] > kMaxCoordinate || map.shape[3] > kMaxCoordinate) {
    fail("X has shape ", to_string(map.shape), ", but its sides are limited to 2^30");
  }
}

// For the nodes whose taps may all be off the map, so that Y can have values where X has none.
inline void check_bordered_map(const Shape& x, const Shape& y) {
  const auto is_empty = [](const Shape& shape) {
    return std::count(shape.begin(), shape.end(), 0) > 0;
  };
  if (is_empty(x) && !is_empty(y) && std::all_of(y.begin(), y.end(), is_known)) {
    fail("X has shape ", to_string(x), ", but must not be empty unless Y is");
  }
  if (greater(known_product(x[2], x[3]), known_product(y[2], y[3])) > INT32_MAX) {
    fail("X has shape ", to_string(x), " and Y ", to_string(y),
         ", but their planes are limited to 2^31 - 1 pixels");
  }
}

}  // namespace ortops
