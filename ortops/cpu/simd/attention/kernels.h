#pragma once

#include "cpu/simd/base/kernels.h"
#include "geometry/attention.h"

namespace ortops::cpu {

// A bundle is a few heads of one query, whose points follow each other and share vectors. The next
// two tables each hold kMaxLanes of its points.
template <class T>
struct PointLevels {
  alignas(64) T width[kMaxLanes];
  alignas(64) T height[kMaxLanes];
  alignas(64) T last_x[kMaxLanes];
  alignas(64) T last_y[kMaxLanes];
  alignas(64) T points[kMaxLanes];
  alignas(64) uint32_t row_step[kMaxLanes];
  alignas(64) uint32_t start[kMaxLanes];
  alignas(64) uint32_t channel[kMaxLanes];  // The first of its head, within the bundle.
  alignas(64) T level[kMaxLanes];
};

template <class T>
struct PointReferences {
  alignas(64) T centre[2][kMaxLanes];
  alignas(64) T side[2][kMaxLanes];
};

// A row for each corner, over all the bundle's points. A tap off the map has the address of zeros.
template <class T>
struct PointTaps {
  uint64_t* addresses;
  T* weights;
  int64_t stride;
};

template <class S, class T = Compute<S>>
struct AttentionOperands {
  Attention attention;
  int64_t bundle_heads;
  const PointLevels<T>* levels;
  const S* value;
  const S* zeros;  // As many as a head has channels.
  Reals<T> locations;
  Reals<T> weights;
  Reals<T> references;
};

// Some heads of some queries, which are numbered through the images.
struct AttentionPart {
  int64_t first_row;
  int64_t end_row;
  int64_t first_head;
  int64_t end_head;
};

// A thread's tables, for one bundle.
template <class T>
struct AttentionTables {
  PointReferences<T>* references;  // Null if there are none.
  T* shares;                       // The softmax, with room for one more vector.
  PointTaps<T> taps;
};

// Null where a gradient is not wanted. That of the value is added to.
template <class T>
struct AttentionTargets {
  T* value;
  T* locations;
  T* weights;
};

template <class S, class T = Compute<S>>
struct AttentionKernels {
  void (*attend)(const AttentionOperands<S>& operands, AttentionPart part,
                 AttentionTables<T> tables, S* y);
  void (*differentiate)(const AttentionOperands<S>& operands, AttentionPart part, const S* dy,
                        AttentionTargets<T> targets);

  template <Isa>
  static AttentionKernels compiled_for();
};

}  // namespace ortops::cpu
