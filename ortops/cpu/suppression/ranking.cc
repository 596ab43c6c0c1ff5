#include "cpu/suppression/ranking.h"

#include <algorithm>

#include "cpu/simd/suppression/kernels.h"

namespace ortops::cpu {

void Ranking::admit(int64_t row, std::optional<float> threshold) {
  with_float_type(job_.scores.dtype, [&](auto element) {
    using S = decltype(element);
    const int64_t count = job_.scores.shape.back();
    const S* const scores = job_.scores.as<S>() + row * count;
    if (threshold) above_.resize(size_t(count + kMaxLanes));
    const auto list_above = kernels<SuppressionKernels<S>>().list_above;
    admitted_.resize(
        size_t(threshold ? list_above(scores, count, *threshold, above_.data()) : count));
    for (size_t at = 0; at < admitted_.size(); ++at) {
      const size_t box = threshold ? above_[at] : at;
      admitted_[at] = {falling_key(widen(scores[box]), job_.nan_is_best), box};
    }
  });
}

Group Ranking::best(size_t wanted) {
  const size_t count = admitted();
  // In a sample of every stride-th box, this many are among those wanted.
  constexpr size_t kSampled = 8;
  const size_t stride = wanted / kSampled + 1;
  spare_.resize(count);
  if (count < 2 * kSampled * stride) {
    sort_keys(admitted_.data(), count, spare_.data());
    return {admitted_.data(), count};
  }
  const auto sample_end = spare_.begin() + int64_t(count / stride);
  for (size_t at = 0; at < count / stride; ++at) spare_[at] = admitted_[at * stride];
  std::partial_sort(spare_.begin(), spare_.begin() + kSampled, sample_end,
                    [](const Keyed& a, const Keyed& b) { return a.key < b.key; });
  const Keyed last = spare_[kSampled - 1];
  best_.resize(count);
  size_t taken = 0;
  for (const Keyed& box : admitted_) {
    best_[taken] = box;
    // Where many scores tie, as those of padding do, the index decides.
    taken += size_t(box.key < last.key) |
             (size_t(box.key == last.key) & size_t(box.index <= last.index));
  }
  sort_keys(best_.data(), taken, spare_.data());
  return {best_.data(), taken};
}

uint64_t label_key(const Tensor& labels, size_t box) {
  if (labels.dtype == DType::kInt64) return uint64_t(labels.as<int64_t>()[box]);
  if (labels.dtype == DType::kInt32) return uint32_t(labels.as<int32_t>()[box]);
  return labels.present() ? falling_key(reals<float>(labels)[int64_t(box)]) : 0;
}

LabelGroups::LabelGroups(const Tensor& labels, Group boxes) {
  if (!labels.present()) {
    groups_ = {boxes};
    return;
  }
  by_label_.assign(boxes.begin(), boxes.end());
  for (Keyed& box : by_label_) box.key = label_key(labels, box.index);
  sort_keys(by_label_.data(), boxes.size, std::vector<Keyed>(boxes.size).data());
  for (const Keyed& box : by_label_) {
    if (groups_.empty() || groups_.back().boxes->key != box.key) groups_.push_back({&box, 0});
    ++groups_.back().size;
  }
}

}  // namespace ortops::cpu
