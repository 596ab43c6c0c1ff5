#pragma once

#include <string>

#include "core/error.h"
#include "geometry/jobs.h"

namespace ortops::cpu {

// Explains why a row of `boxes`, which the message calls `label`, is refused.
[[noreturn]] inline void reject_box(RoiFault fault, const std::string& label, const Tensor& boxes,
                                    int64_t row, int64_t images, float scale) {
  const int64_t columns = boxes.shape.back();
  const auto field = [&](int64_t column) {
    const int64_t index = row * columns + column;
    return boxes.dtype == DType::kFloat64 ? reals<double>(boxes)[index] : reals<float>(boxes)[index];
  };
  if (fault == RoiFault::kBatchIndex) {
    fail(label, " has batch index ", field(0), ", but X holds ", images,
         images == 1 ? " image" : " images",
         images > 0 ? concatenate(" (valid: 0 to ", images - 1, ')') : "");
  }
  std::string fields;
  for (int64_t column = 0; column < columns; ++column) {
    fields += concatenate(column == 0 ? "" : ", ", field(column));
  }
  if (fault == RoiFault::kNotFinite) fail(label, " is (", fields, "), but must be finite");
  if (fault == RoiFault::kTooFar) {
    fail(label, " is (", fields, "), which at spatial_scale ", scale,
         " has a coordinate or side beyond the limit of 2^30");
  }
  fail(label, " is (", fields, "), which needs more than the limit of 2^26 sample points");
}

[[noreturn]] inline void reject_roi(RoiFault fault, const Tensor& rois, int64_t row, int64_t images,
                                    float scale) {
  reject_box(fault, concatenate("rois[", row, ']'), rois, row, images, scale);
}

}  // namespace ortops::cpu
