// Where the samples of a convolution lie, before offsets move them.
#pragma once

#include "core/scalar.h"

namespace ortops {

struct ConvolutionAxis {
  int64_t stride;
  int64_t padding;
  int64_t dilation;

  // Of the first sample of an output pixel. The others follow it, `dilation` apart.
  ORTOPS_INLINE int64_t start(int64_t output) const { return output * stride - padding; }
};

struct Convolution {
  ConvolutionAxis y;
  ConvolutionAxis x;
  int64_t groups;
  int64_t offset_groups;
};

}  // namespace ortops
