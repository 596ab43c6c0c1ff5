// Which boxes take part, and in what order: by falling score, and of equal scores by rising index.
#pragma once

#include <vector>

#include "backend/jobs.h"
#include "cpu/engine/radix_sort.h"
#include "cpu/parallel.h"

namespace ortops::cpu {

// A key that rises as a score falls, and is the same for both zeros.
template <class T>
uint64_t falling_key(T score, bool nan_is_best = false) {
  using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  constexpr Bits kZero = ~Bits{0} / 2;
  if (is_nan(score)) return nan_is_best ? 0 : ~Bits{0};
  const auto size = same_bits<Bits>(magnitude(score));
  return score > 0 ? kZero - size : kZero + size;
}

// Some of an image's boxes. Each `index` is the number of one.
struct Group {
  const Keyed* boxes;
  size_t size;

  const Keyed* begin() const { return boxes; }
  const Keyed* end() const { return boxes + size; }
  size_t operator[](size_t place) const { return boxes[place].index; }
};

// It keeps its memory from one row of scores to the next.
class Ranking {
 public:
  explicit Ranking(const SuppressionJob& job) : job_(job) {}

  // Takes the boxes of a row of scores that are above the threshold, if there is one.
  void admit(int64_t row, std::optional<float> threshold);
  size_t admitted() const { return admitted_.size(); }

  // The first in the order: about `wanted`, or all.
  Group best(size_t wanted);
  Group all() { return best(admitted()); }

 private:
  const SuppressionJob& job_;
  std::vector<uint32_t> above_;
  std::vector<Keyed> admitted_;
  std::vector<Keyed> best_;
  std::vector<Keyed> spare_;
};

// Splits boxes by their labels, if there are any, and keeps their order.
class LabelGroups {
 public:
  LabelGroups(const Tensor& labels, Group boxes);
  LabelGroups(const LabelGroups&) = delete;
  LabelGroups& operator=(const LabelGroups&) = delete;

  int64_t size() const { return int64_t(groups_.size()); }
  Group operator[](int64_t index) const { return groups_[size_t(index)]; }

  // Calls a worker with the number of each group, as `run_workers` does.
  template <class MakeWorker>
  void share_out(Context& context, const MakeWorker& make_worker) const {
    const double cycles = costs().suppressed_box_cycles * double(by_label_.size());
    run_workers(context, threads_for(cycles, context), size(), make_worker);
  }

 private:
  std::vector<Keyed> by_label_;
  std::vector<Group> groups_;
};

// The same for two boxes if their labels are.
uint64_t label_key(const Tensor& labels, size_t box);

}  // namespace ortops::cpu
