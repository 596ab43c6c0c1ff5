// Greedy suppression with no tree: a vector of candidates meets every box kept so far. That is
// faster for as long as few are kept.
#pragma once

#include <vector>

#include "cpu/simd/base/kernels.h"
#include "cpu/simd/suppression/kernels.h"
#include "cpu/suppression/ranking.h"

namespace ortops::cpu {

class FewKept {
 public:
  explicit FewKept(const SuppressionJob& job) : job_(job) {}

  // Appends the places of up to `most` boxes. Returns false if it cannot, or gives up.
  bool list(Group group, int64_t image, size_t most, std::vector<uint32_t>& places) {
    if (job_.layout == BoxLayout::kRotated || job_.boxes.dtype == DType::kFloat64 ||
        job_.iou_threshold < 0)
      return false;
    const auto keep = kernels<SuppressionKernels<float>>().keep;
    Candidates candidates{{}, 0, job_.layout, job_.offset, job_.iou_threshold};
    for (size_t first = 0; first < group.size && places.size() < most; first += kMaxLanes) {
      const bool pays =
          stays_few(double(places.size()), double(first), double(group.size), double(most));
      if (!prefers(Strategy::kFewKept, pays)) return false;
      read({group.boxes + first, lesser<size_t>(group.size - first, kMaxLanes)}, image, candidates);
      size_t count = places.size();
      if (kept_.size() < count + kMaxLanes) kept_.resize(2 * count + kMaxLanes);
      const uint32_t bits = keep(candidates, kept_.data(), int64_t(count));
      places.resize(count + kMaxLanes);
      for (uint32_t lane = 0; lane < kMaxLanes; ++lane) {
        places[count] = uint32_t(first) + lane;
        count += bits >> lane & 1;
      }
      places.resize(lesser(count, most));
    }
    note(Strategy::kFewKept);
    return true;
  }

 private:
  // Whether the rest takes less time than starting again with a tree. The share that is kept only
  // falls, so at first it tells little.
  bool stays_few(double kept, double seen, double size, double most) const {
    if (kept < few_ / 4) return true;
    const double last = lesser(most, kept * size / seen);
    return (size - seen) * (kept + last) <= size * few_;
  }

  void read(Group boxes, int64_t image, Candidates& candidates) const {
    const Reals<float> values = reals<float>(job_.boxes);
    candidates.count = int(boxes.size);
    for (size_t lane = 0; lane < boxes.size; ++lane) {
      const int64_t row = image * job_.scores.shape.back() + int64_t(boxes[lane]);
      for (int field = 0; field < 4; ++field)
        candidates.fields[field][lane] = values[4 * row + field];
    }
  }

  const SuppressionJob& job_;
  double few_ = costs().few_kept_vectors * moves<float>().lanes;
  std::vector<Upright<float>> kept_;
};

}  // namespace ortops::cpu
