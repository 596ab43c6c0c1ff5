// Suppresses within each class of each image, where every box has a score for every class.
#include "cpu/parallel.h"
#include "cpu/suppression/greedy.h"
#include "cpu/suppression/groupings.h"

namespace ortops::cpu {
namespace {

using Rows = std::vector<int64_t>;

template <class Box>
class ClassWorker {
 public:
  ClassWorker(const SuppressionJob& job, std::vector<Rows>& parts)
      : job_(job), parts_(parts), ranking_(job), greedy_(job) {}

  // `row` is one of the scores.
  void operator()(int64_t row) {
    ranking_.admit(row, job_.score_threshold);
    if (ranking_.admitted() == 0) return;
    const int64_t classes = job_.scores.shape[1];
    Rows& rows = parts_[size_t(row)];
    if (job_.outcome == SuppressionJob::Outcome::kKept)
      return list_kept(row / classes, row % classes, rows);
    // Any box can be suppressed, but only one above the threshold reports it.
    const size_t reporting = ranking_.admitted();
    ranking_.admit(row, {});
    greedy_.for_each_pair(ranking_.all(), row / classes, reporting, [&](size_t kept, size_t other) {
      rows.insert(rows.end(), {row / classes, row % classes, int64_t(kept), int64_t(other)});
    });
  }

 private:
  void list_kept(int64_t image, int64_t label, Rows& rows) {
    const size_t most = lesser(size_t(job_.most_kept), ranking_.admitted());
    // No box affects a better one, so only as many are ranked as it takes to reach the limit.
    for (size_t wanted = 2 * most + kBranches;; wanted *= 4) {
      const Group group = ranking_.best(wanted);
      const std::vector<uint32_t>& places = greedy_.kept(group, image, most);
      if (places.size() < most && group.size < ranking_.admitted()) continue;
      rows.resize(3 * places.size());
      for (size_t k = 0; k < places.size(); ++k) {
        rows[3 * k] = image;
        rows[3 * k + 1] = label;
        rows[3 * k + 2] = int64_t(group[places[k]]);
      }
      return;
    }
  }

  const SuppressionJob& job_;
  std::vector<Rows>& parts_;
  Ranking ranking_;
  Greedy<Box> greedy_;
};

template <class Box>
Rows list_rows(const SuppressionJob& job, Context& context) {
  std::vector<Rows> parts(size_t(job.scores.shape[0] * job.scores.shape[1]));
  // How many scores pass is not known yet.
  const double cycles = costs().scored_box_cycles * double(job.scores.size());
  run_workers(context, threads_for(cycles, context), int64_t(parts.size()),
              [&] { return ClassWorker<Box>(job, parts); });
  if (parts.size() == 1) return std::move(parts[0]);
  size_t size = 0;
  for (const Rows& part : parts) size += part.size();
  Rows rows;
  rows.reserve(size);
  for (const Rows& part : parts) rows.insert(rows.end(), part.begin(), part.end());
  return rows;
}

}  // namespace

Selection suppress_by_class(const SuppressionJob& job, Context& context) {
  if (job.most_kept <= 0) return {};
  return {job.layout == BoxLayout::kRotated ? list_rows<RotatedBox>(job, context)
                                            : list_rows<UprightBox<float>>(job, context)};
}

}  // namespace ortops::cpu
