// The work that operators hand to a back end, already validated.
#pragma once

#include <vector>

#include "core/tensor.h"
#include "geometry/bin_start.h"
#include "geometry/pixel_boxes.h"
#include "geometry/pyramid.h"
#include "geometry/scan.h"
#include "geometry/windows.h"

namespace ortops {

struct RoiPoolJob {
  RoiPooling pooling;
  Tensor features;
  Tensor rois;
};

struct SampleJob {
  Sampling sampling;
  Tensors maps;  // One, or the levels of a pyramid.
  std::vector<float> scales;
  LevelRule level_rule;
  Tensor rois;
  Tensor offsets;  // May be absent.
  int64_t output_channels = 0;
};

struct FeatureAlignJob {
  FeatureAlign sampling;
  Tensor features;
  Tensor boxes;
};

struct SuppressionJob {
  enum class Kind { kGreedy, kSoft, kRotated, kMatch } kind;
  float iou_threshold = 0;
  float score_threshold = 0;
  float offset = 0;
  // How kSoft lowers a score.
  enum class Decay { kNaive, kLinear, kGaussian } decay = Decay::kNaive;
  float sigma = 0;
  Tensor boxes = {};
  Tensor scores = {};
};

// The rows of each output, end to end.
struct Selection {
  std::vector<int64_t> indices;
  std::vector<float> scored_boxes = {};  // For kSoft: x1, y1, x2, y2, score.
};

template <class T>
Reals<T> reals(const Tensor& tensor) {
  return {tensor.data, tensor.dtype == DType::kFloat16};
}

}  // namespace ortops
