#pragma once

#include <cstdint>

#include "cpu/simd/dispatch.h"

namespace ortops::cpu {

// Each array is padded to a multiple of kMaxLanes.
struct Envelopes {
  float* left;
  float* top;
  float* right;
  float* bottom;
  float* area;
};

struct SuppressionKernels {
  // Lists in order, and counts, the envelopes in [begin, end) that touch number `query` and share
  // with it at least `fraction` of the sum of the two areas.
  int64_t (*find_overlapping)(const Envelopes& envelopes, int64_t query, float fraction,
                              int64_t begin, int64_t end, int64_t* found);

  template <Isa>
  static SuppressionKernels compiled_for();
};

}  // namespace ortops::cpu
