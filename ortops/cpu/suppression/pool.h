// The boxes of one group that are still in play, known by their places in it.
#pragma once

#include <vector>

#include "cpu/simd/base/kernels.h"
#include "cpu/suppression/box_tree.h"
#include "cpu/suppression/ranking.h"

namespace ortops::cpu {

// Which IoUs have an effect.
struct Reach {
  float least_iou;
  bool zero = false;
  bool nan = false;
};

// It keeps its memory from one group to the next.
template <class Box>
class Pool {
 public:
  Pool(const SuppressionJob& job, Reach reach) : job_(job), reach_(reach) {}

  void fill(Group group, int64_t image) {
    const int64_t first = image * job_.scores.shape.back();
    const int64_t row_bytes =
        int64_t(job_.boxes.bytes()) / job_.boxes.size() * job_.boxes.shape.back();
    boxes_.clear();
    boxes_.reserve(group.size);
    for (size_t place = 0; place < group.size; ++place) {
      prefetch(job_.boxes.data,
               (first + int64_t(group[lesser(place + kAhead, group.size - 1)])) * row_bytes);
      boxes_.emplace_back(reals<typename Box::Real>(job_.boxes), first + int64_t(group[place]),
                          job_.layout, job_.offset);
    }
    tree_.build(group.size, [&](size_t place) {
      const Box& box = boxes_[place];
      return reach_.zero || (reach_.nan && box.is_degenerate()) ? kEverywhere : box.envelope();
    });
  }

  bool holds(size_t place) const { return tree_.holds(place); }
  void remove(size_t place) { tree_.remove(place); }

  float iou(NearPair pair) const { return boxes_[pair.place].iou(boxes_[pair.other]); }

  // As in `BoxTree`. The pairs include all whose IoU has an effect.
  size_t search(const uint32_t* places, size_t count) {
    const size_t searched = tree_.search(places, count, fraction_);
    for (const NearPair pair : tree_) {
      prefetch(&boxes_[pair.other]);
      prefetch(&boxes_[pair.other], sizeof(Box) - 1);
    }
    return searched;
  }
  const BoxTree& pairs() const { return tree_; }

 private:
  // In the order of their scores, boxes lie all over memory.
  static constexpr size_t kAhead = 16;

  const SuppressionJob& job_;
  Reach reach_;
  float fraction_ = shared_fraction(reach_.least_iou);
  std::vector<Box> boxes_;
  BoxTree tree_;
};

}  // namespace ortops::cpu
