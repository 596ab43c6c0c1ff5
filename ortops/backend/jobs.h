// The work that operators hand to a back end, already validated.
#pragma once

#include <optional>
#include <vector>

#include "core/tensor.h"
#include "geometry/attention.h"
#include "geometry/bin_start.h"
#include "geometry/convolution.h"
#include "geometry/grid.h"
#include "geometry/overlap.h"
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

struct AttentionJob {
  Attention attention;
  std::vector<AttentionLevel> levels;
  Tensor value;
  Tensor locations;  // Or offsets, if there are references.
  Tensor weights;
  Tensor references = {};
};

// Any of them may be absent.
struct AttentionGradients {
  Tensor value;
  Tensor locations;
  Tensor weights;
};

struct GridJob {
  GridRule rule;
  Tensor features;
  Tensor grid;
};

// An image's offsets and mask may hold more values than the output needs. The leading ones count.
struct ConvolutionJob {
  Convolution convolution;
  Tensor features;
  Tensor offsets;
  Tensor mask;  // May be absent, and so may the bias.
  Tensor weights;
  Tensor bias;
};

// Only the boxes of one group affect each other. Scores are [images, classes, boxes], with a group
// for each class of each image; or [boxes], with one for each label.
struct SuppressionJob {
  enum class Outcome { kKept, kPairs, kLowered };
  // How kLowered lowers a score.
  enum class Decay { kNaive, kLinear, kGaussian };

  BoxLayout layout = BoxLayout::kCorners;
  Outcome outcome = Outcome::kKept;
  float iou_threshold = 0;
  std::optional<float> score_threshold = {};
  float offset = 0;
  int64_t most_kept = INT64_MAX;  // Of each class.
  bool nan_is_best = false;       // Or else that score is the worst.
  Decay decay = Decay::kNaive;
  float sigma = 0;
  Tensor boxes = {};
  Tensor scores = {};
  Tensor labels = {};  // May be absent.
};

struct Selection {
  std::vector<int64_t> indices;  // Their rows, end to end.
  std::vector<float> lowered_scores = {};
};

template <class T>
Reals<T> reals(const Tensor& tensor) {
  return {tensor.data, tensor.dtype == DType::kFloat16};
}

}  // namespace ortops
