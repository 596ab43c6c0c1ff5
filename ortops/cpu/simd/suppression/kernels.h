#pragma once

#include <cstdint>

#include "cpu/simd/dispatch.h"
#include "geometry/envelope.h"
#include "geometry/upright.h"

namespace ortops::cpu {

constexpr int kBranches = kMaxLanes;

// A node of a tree. Branch k of node n is number n * kBranches + k of the level below.
struct alignas(64) Branches {
  float left[kBranches];
  float top[kBranches];
  float right[kBranches];
  float bottom[kBranches];
  float area[kBranches];
};

struct TreeLevel {
  Branches* nodes;
  uint16_t* occupied;  // For each node, a bit for each branch that still leads to a box.
};

// Each is the number of a query, and that of a node which it has reached.
struct Searches {
  uint32_t* queries;
  uint32_t* nodes;
};

// The fields of up to kMaxLanes upright boxes, best first.
struct Candidates {
  alignas(64) float fields[4][kMaxLanes];
  int count;
  BoxLayout layout;
  float offset;
  float iou_threshold;  // Not negative.
};

// Lists of numbers are written in whole vectors, and so need room for kMaxLanes more.
template <class S>
struct SuppressionKernels {
  // Lists in order, and counts, the scores that are above `threshold`.
  int64_t (*list_above)(const S* scores, int64_t count, float threshold, uint32_t* found);
  // Lists in order, and counts, the branches of each search's node whose envelopes overlap its
  // query, by at least `fraction` of the sum of the two areas.
  int64_t (*list_overlapping)(TreeLevel level, const Envelope* queries, float fraction,
                              Searches searches, int64_t count, Searches found);
  // Appends to the `count` boxes in `kept` the candidates that neither they nor each other
  // suppress, and returns a bit for each of those.
  uint32_t (*keep)(const Candidates& candidates, Upright<float>* kept, int64_t count);

  template <Isa>
  static SuppressionKernels compiled_for();
};

}  // namespace ortops::cpu
