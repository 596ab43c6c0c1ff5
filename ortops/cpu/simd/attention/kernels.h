#pragma once

#include "cpu/simd/base/kernels.h"
#include "geometry/attention.h"

namespace ortops::cpu {

// The taps of up to these are found before any are summed, so that the sums never wait for them.
constexpr int64_t kMostTabledHeads = 4;

// For kMaxLanes points of a head, the level of each.
template <class T>
struct PointLevels {
  alignas(64) T width[kMaxLanes];
  alignas(64) T height[kMaxLanes];
  alignas(64) T last_x[kMaxLanes];
  alignas(64) T last_y[kMaxLanes];
  alignas(64) T points[kMaxLanes];
  alignas(64) uint32_t row_step[kMaxLanes];
  alignas(64) uint32_t start[kMaxLanes];
  int64_t level[kMaxLanes];
};

// For the same points, the references of one query.
template <class T>
struct PointReferences {
  alignas(64) T centre[2][kMaxLanes];
  alignas(64) T side[2][kMaxLanes];
};

// And their taps, for one head. A tap that is off the map reads zeros.
template <class S>
struct PointTaps {
  alignas(64) uint64_t addresses[4][kMaxLanes];
  alignas(64) Compute<S> weights[4][kMaxLanes];
};

template <class S, class T = Compute<S>>
struct AttentionOperands {
  Attention attention;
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
  int64_t row_step = 1;
};

// A thread's tables. `taps` has room for the points of `heads` heads.
template <class S>
struct AttentionTables {
  PointReferences<Compute<S>>* references;
  PointTaps<S>* taps;
  int64_t heads;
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
                 AttentionTables<S> tables, S* y);
  void (*differentiate)(const AttentionOperands<S>& operands, AttentionPart part, const S* dy,
                        AttentionTargets<T> targets);

  template <Isa>
  static AttentionKernels compiled_for();
};

}  // namespace ortops::cpu
