// Soft suppression: the best box left is output, and lowers the scores of those that it overlaps.
#include <vector>

#include "cpu/suppression/groupings.h"
#include "cpu/suppression/pool.h"
#include "cpu/suppression/tournament.h"

namespace ortops::cpu {
namespace {

using Decay = SuppressionJob::Decay;
using SoftBox = UprightBox<float>;

float decay(const SuppressionJob& job, float iou) {
  if (job.decay == Decay::kGaussian) return iou == 0 ? 1 : std::exp(-(iou * iou) / job.sigma);
  if (!(iou >= job.iou_threshold)) return 1;
  return job.decay == Decay::kLinear ? 1 - iou : 0;
}

bool is_dropped(const SuppressionJob& job, float score) {
  return score < job.score_threshold.value_or(0);
}

// Lower goes first. The low half is the number.
uint64_t turn_of(float score, size_t number) { return falling_key(score) << 32 | number; }

class SoftWorker {
 public:
  // It updates `scores`, and lists each group's boxes in `outputs`.
  SoftWorker(const SuppressionJob& job, const LabelGroups& groups, float* scores,
             std::vector<std::vector<Keyed>>& outputs)
      : job_(job), groups_(groups), scores_(scores), outputs_(outputs), pool_(job, reach_of(job)) {}

  void operator()(int64_t number) {
    const Group group = groups_[number];
    pool_.fill(group, 0);
    current_.clear();
    for (const Keyed& box : group) current_.push_back(scores_[box.index]);
    turns_.start(group.size, [&](size_t place) { return turn_at(place); });

    std::vector<Keyed>& output = outputs_[size_t(number)];
    // The next few boxes search together, in case that none of them changes another's turn.
    for (size_t batch = 1;;) {
      const size_t count = draw(batch);
      if (count == 0) return;
      const size_t searched = pool_.search(drawn_, count);
      size_t taken = 0;
      for (const NearPair* pair = pool_.pairs().begin(); taken < searched && is_next(taken);
           ++taken) {
        const size_t box = group[drawn_[taken]];
        scores_[box] = current_[drawn_[taken]];
        // A box waits for those before it in its group, so this key merges the groups.
        output.push_back(
            {greater(output.empty() ? 0 : output.back().key, turn_of(scores_[box], box)), box});
        pair = take(drawn_[taken], pair);
      }
      for (size_t k = taken; k < count; ++k) turns_.set(drawn_[k], turn_at(drawn_[k]));
      batch =
          taken == count ? lesser(count + count / 4 + 1, kMostSearches) : greater<size_t>(taken, 1);
    }
  }

 private:
  static Reach reach_of(const SuppressionJob& job) {
    const bool gaussian = job.decay == Decay::kGaussian;
    return {gaussian ? 0 : job.iou_threshold, decay(job, 0) != 1, gaussian};
  }

  uint64_t turn_at(size_t place) const { return turn_of(current_[place], place); }

  // Takes up to `most` boxes out of the tournament, in turn.
  size_t draw(size_t most) {
    size_t count = 0;
    while (count < most && turns_.first() != kNoTurn) {
      const uint64_t turn = turns_.first();
      const auto place = uint32_t(turn);
      // A box whose score has fallen moves only when its old turn comes.
      const uint64_t due = pool_.holds(place) ? turn_at(place) : kNoTurn;
      turns_.set(place, due == turn ? kNoTurn : due);
      drawn_[count] = place;
      drawn_turns_[count] = turn;
      count += size_t(due == turn);
    }
    return count;
  }

  bool is_next(size_t k) const {
    return pool_.holds(drawn_[k]) && turn_at(drawn_[k]) == drawn_turns_[k] &&
           drawn_turns_[k] < turns_.first();
  }

  // Its pairs start at `pair`. Returns where they end.
  const NearPair* take(uint32_t place, const NearPair* pair) {
    pool_.remove(place);
    for (; pair != pool_.pairs().end() && pair->place == place; ++pair) {
      const uint32_t other = pair->other;
      if (!pool_.holds(other)) continue;
      const float before = current_[other];
      current_[other] *= decay(job_, pool_.iou(*pair));
      if (is_dropped(job_, current_[other])) {
        pool_.remove(other);
      } else if (current_[other] > before) {
        turns_.set(other, turn_at(other));  // A negative score rises.
      }
    }
    return pair;
  }

  const SuppressionJob& job_;
  const LabelGroups& groups_;
  float* scores_;
  std::vector<std::vector<Keyed>>& outputs_;
  Pool<SoftBox> pool_;
  std::vector<float> current_;  // The scores, by place.
  Tournament turns_;
  uint32_t drawn_[kMostSearches] = {};
  uint64_t drawn_turns_[kMostSearches] = {};
};

// The best box of all is output whatever it scores, and only then are low scores dropped. Returns
// it, and lists the boxes that remain.
size_t take_first(const SuppressionJob& job, std::vector<float>& scores, std::vector<Keyed>& rest) {
  const auto box_at = [&](size_t box) {
    return SoftBox(reals<float>(job.boxes), int64_t(box), job.layout, job.offset);
  };
  uint64_t turn = UINT64_MAX;
  for (size_t box = 0; box < scores.size(); ++box) turn = lesser(turn, turn_of(scores[box], box));
  const size_t first = uint32_t(turn);
  const SoftBox best = box_at(first);
  for (size_t box = 0; box < scores.size(); ++box) {
    if (box == first) continue;
    if (label_key(job.labels, box) == label_key(job.labels, first))
      scores[box] *= decay(job, best.iou(box_at(box)));
    if (!is_dropped(job, scores[box])) rest.push_back({0, box});
  }
  return first;
}

}  // namespace

Selection suppress_softly(const SuppressionJob& job, Context& context) {
  std::vector<float> scores(size_t(job.scores.size()));
  for (size_t box = 0; box < scores.size(); ++box)
    scores[box] = reals<float>(job.scores)[int64_t(box)];
  std::vector<Keyed> rest;
  std::vector<Keyed> order{{0, take_first(job, scores, rest)}};

  const LabelGroups groups(job.labels, {rest.data(), rest.size()});
  std::vector<std::vector<Keyed>> outputs(size_t(groups.size()));
  groups.share_out(context, [&] { return SoftWorker(job, groups, scores.data(), outputs); });
  for (const std::vector<Keyed>& output : outputs)
    order.insert(order.end(), output.begin(), output.end());
  if (outputs.size() > 1)
    sort_keys(order.data(), order.size(), std::vector<Keyed>(order.size()).data());

  Selection selection;
  for (const Keyed& box : order) {
    selection.indices.push_back(int64_t(box.index));
    selection.lowered_scores.push_back(scores[box.index]);
  }
  return selection;
}

}  // namespace ortops::cpu
