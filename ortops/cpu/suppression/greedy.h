// Greedy suppression: the best box left is kept, and removes those that it overlaps by too much.
#pragma once

#include <vector>

#include "cpu/suppression/few_kept.h"
#include "cpu/suppression/pool.h"

namespace ortops::cpu {

// It keeps its memory from one group to the next.
template <class Box>
class Greedy {
 public:
  explicit Greedy(const SuppressionJob& job)
      : job_(job), pool_(job, {job.iou_threshold, suppresses(0)}) {}

  // The places of the first `most` boxes that are kept.
  const std::vector<uint32_t>& kept(Group group, int64_t image, size_t most) {
    kept_.clear();
    if (!few_kept_.list(group, image, most, kept_))
      run(group, image, group.size, most, [](NearPair /*pair*/) {});
    return kept_;
  }

  // Calls report(kept box, suppressed box), in the order of both, for the first `reporting` boxes.
  template <class Report>
  void for_each_pair(Group group, int64_t image, size_t reporting, const Report& report) {
    std::vector<NearPair> pairs;
    run(group, image, reporting, group.size, [&](NearPair pair) { pairs.push_back(pair); });
    radix_sort(pairs.data(), pairs.size(),
               [&](NearPair pair) { return pair.place * group.size + pair.other; });
    for (const NearPair pair : pairs) report(group[pair.place], group[pair.other]);
  }

 private:
  bool suppresses(float iou) const {
    if (job_.outcome == SuppressionJob::Outcome::kKept) return iou > job_.iou_threshold;
    return (is_nan(iou) ? 0 : iou) >= job_.iou_threshold;
  }

  // Visits the boxes before the place `end`, several at a time.
  template <class Drop>
  void run(Group group, int64_t image, size_t end, size_t most, const Drop& drop) {
    pool_.fill(group, image);
    kept_.clear();
    uint32_t places[kMostSearches];
    // A search is wasted if an earlier box of the batch suppresses its own.
    for (size_t next = 0, batch = kBranches; kept_.size() < most;) {
      size_t count = 0;
      for (const size_t wanted = lesser(batch, most - kept_.size()); next < end && count < wanted;
           ++next) {
        places[count] = uint32_t(next);
        count += size_t(pool_.holds(next));
      }
      if (count == 0) return;
      count = pool_.search(places, count);
      next = places[count - 1] + 1;
      for (const NearPair pair : pool_.pairs()) {
        if (pair.other < pair.place || !pool_.holds(pair.place) || !pool_.holds(pair.other))
          continue;
        if (!suppresses(pool_.iou(pair))) continue;
        pool_.remove(pair.other);
        drop(pair);
      }
      const size_t before = kept_.size();
      for (size_t k = 0; k < count; ++k) {
        if (!pool_.holds(places[k])) continue;
        pool_.remove(places[k]);
        kept_.push_back(places[k]);
      }
      batch = lesser((kept_.size() - before) * 3 / 2 + 1, kMostSearches);
    }
  }

  const SuppressionJob& job_;
  Pool<Box> pool_;
  FewKept few_kept_{job_};
  std::vector<uint32_t> kept_;
};

}  // namespace ortops::cpu
