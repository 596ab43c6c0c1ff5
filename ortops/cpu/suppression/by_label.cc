// Suppresses among the boxes of each label, and lists those kept in one order for all.
#include "cpu/suppression/greedy.h"
#include "cpu/suppression/groupings.h"

namespace ortops::cpu {
namespace {

template <class Box>
Selection list_kept(const SuppressionJob& job, Context& context) {
  Ranking ranking(job);
  ranking.admit(0, job.score_threshold);
  const Group all = ranking.all();
  const LabelGroups groups(job.labels, all);
  std::vector<uint8_t> kept(size_t(job.scores.size()));
  groups.share_out(context, [&] {
    return [&, greedy = Greedy<Box>(job)](int64_t number) mutable {
      const Group group = groups[number];
      for (const uint32_t place : greedy.kept(group, 0, group.size)) kept[group[place]] = 1;
    };
  });
  std::vector<int64_t> indices(all.size);
  size_t count = 0;
  for (const Keyed& box : all) {
    indices[count] = int64_t(box.index);
    count += kept[box.index];
  }
  indices.resize(count);
  return {std::move(indices)};
}

}  // namespace

Selection suppress_by_label(const SuppressionJob& job, Context& context) {
  if (job.layout == BoxLayout::kRotated) return list_kept<RotatedBox>(job, context);
  return job.boxes.dtype == DType::kFloat64 ? list_kept<UprightBox<double>>(job, context)
                                            : list_kept<UprightBox<float>>(job, context);
}

}  // namespace ortops::cpu
