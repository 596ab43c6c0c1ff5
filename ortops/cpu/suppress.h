// Non-maximum suppression. Of equal scores the lower index goes first, and NaN goes last.
#pragma once

#include <vector>

#include "core/context.h"

namespace ortops::cpu {

// These return the rows of an int64 output, end to end.
std::vector<int64_t> nms(const Tensor& boxes, const Tensor& scores, float iou_threshold,
                         float offset);
std::vector<int64_t> nms_rotated(const Tensor& boxes, const Tensor& scores, float iou_threshold,
                                 float score_threshold, Context& context);
std::vector<int64_t> nms_match(const Tensor& boxes, const Tensor& scores, float iou_threshold,
                               float score_threshold, Context& context);

struct SoftNms {
  enum class Method { kNaive, kLinear, kGaussian } method;
  float iou_threshold;
  float sigma;
  float min_score;
  float offset;
};

struct Detections {
  std::vector<float> rows;  // x1, y1, x2, y2, score.
  std::vector<int64_t> indices;
};

Detections soft_nms(const Tensor& boxes, const Tensor& scores, const SoftNms& settings);

}  // namespace ortops::cpu
