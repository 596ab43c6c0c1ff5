// The work that operators hand to a back end, already validated.
#pragma once

#include <vector>

#include "core/tensor.h"
#include "geometry/cell_boxes.h"
#include "geometry/pyramid.h"
#include "geometry/sampling.h"
#include "geometry/scan.h"
#include "geometry/windows.h"

namespace ortops {

struct MaxPoolJob {
  MaxPooling pooling;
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

struct CellSampleJob {
  CellSampling sampling;
  Tensor features;
  Tensor boxes;
};

template <class T>
Reals<T> reals(const Tensor& tensor) {
  return {tensor.data, tensor.dtype == DType::kFloat16};
}

// Where the elements of an [N,C,H,W] tensor lie, in either layout.
struct MapLayout {
  int64_t images;
  int64_t height;
  int64_t width;
  int64_t image_stride;
  int64_t channel_stride;
  int64_t pixel_stride;

  ORTOPS_INLINE int64_t offset(int64_t image, int64_t channel, int64_t pixel) const {
    return image * image_stride + channel * channel_stride + pixel * pixel_stride;
  }
};

inline MapLayout map_layout(const Tensor& map) {
  const int64_t channels = map.shape[1];
  const int64_t pixels = map.shape[2] * map.shape[3];
  return {map.shape[0],
          map.shape[2],
          map.shape[3],
          channels * pixels,
          map.channels_last ? 1 : pixels,
          map.channels_last ? channels : 1};
}

}  // namespace ortops
