// A box is a point in four dimensions. The points are sorted by the cubes of a grid that fits them,
// and crowded cubes again by grids of their own, so that neither outliers nor clusters do harm.
#include "cpu/suppression/spatial_order.h"

#include <algorithm>
#include <array>

#include "cpu/cost_model.h"

namespace ortops::cpu {
namespace {

constexpr size_t kAxes = 4;
// The last axis is cut finer, which puts the boxes within a cube in order too.
constexpr int kFineBits = 2;
using Site = std::array<float, kAxes>;

// Width, height, and the centre's y and x. They are scaled so that no difference overflows.
Site site_of(const Envelope& box) {
  const Site edges{box.left / 4, box.top / 4, box.right / 4, box.bottom / 4};
  return {edges[2] - edges[0], edges[3] - edges[1], edges[1] + edges[3], edges[0] + edges[2]};
}

class Grid {
 public:
  Grid(const Envelope* envelopes, const Keyed* order, size_t count)
      : low_(site_of(envelopes[order->index])) {
    Site high = low_;
    for (size_t at = 0; at < count; ++at) {
      const Site site = site_of(envelopes[order[at].index]);
      for (size_t axis = 0; axis < kAxes; ++axis) {
        low_[axis] = lesser(low_[axis], site[axis]);
        high[axis] = greater(high[axis], site[axis]);
      }
    }
    Site sides;
    for (size_t axis = 0; axis < kAxes; ++axis) sides[axis] = high[axis] - low_[axis];
    for (size_t cubes = 1; double(cubes) * costs().cube_boxes < double(count) && cubes < count;
         cubes *= 2) {
      const auto longest = size_t(std::max_element(sides.begin(), sides.end()) - sides.begin());
      sides[longest] /= 2;
      ++bits_[longest];
    }
    sides.back() /= 1 << kFineBits;
    bits_.back() += kFineBits;
    for (size_t axis = 0; axis < kAxes; ++axis) {
      scales_[axis] = 1 / sides[axis];
      lasts_[axis] = float((1 << lesser(bits_[axis], FLT_MANT_DIG)) - 1);
    }
  }

  // Every other row runs backwards, so that each cube borders on the next.
  uint64_t key_of(const Envelope& box) const {
    const Site site = site_of(box);
    std::array<int32_t, kAxes> steps{};
    for (size_t axis = 0; axis < kAxes; ++axis) {
      steps[axis] = int32_t(clamped((site[axis] - low_[axis]) * scales_[axis], 0.0F, lasts_[axis]));
    }
    uint64_t key = 0;
    for (size_t axis = 0; axis + 1 < kAxes; ++axis)
      key = key << bits_[axis] | uint64_t(steps[axis]);
    const uint64_t backwards = (key & 1) * uint64_t(int32_t(lasts_.back()));
    return key << bits_.back() | (uint64_t(steps.back()) ^ backwards);
  }

 private:
  Site low_;
  Site scales_{};
  Site lasts_{};
  std::array<int, kAxes> bits_{};
};

}  // namespace

// NOLINTNEXTLINE(misc-no-recursion): each level halves a side, which the range of float bounds.
void order_spatially(const Envelope* envelopes, Keyed* order, size_t count, Keyed* spare) {
  if (count == 0) return;
  const Grid grid(envelopes, order, count);
  for (size_t at = 0; at < count; ++at) order[at].key = grid.key_of(envelopes[order[at].index]);
  sort_keys(order, count, spare);

  const auto crowd = size_t(greater(costs().crowded_cube_boxes, 1.0));
  const auto cube = [&](size_t at) { return order[at].key >> kFineBits; };
  if (cube(0) == cube(count - 1)) return;
  for (size_t begin = 0; begin + crowd < count;) {
    size_t end = begin + 1;
    if (cube(begin + crowd) == cube(begin)) {
      while (end < count && cube(end) == cube(begin)) ++end;
      order_spatially(envelopes, order + begin, end - begin, spare);
    }
    begin = end;
  }
}

}  // namespace ortops::cpu
