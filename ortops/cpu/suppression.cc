// Non-maximum suppression. Of equal scores the lower index goes first, and NaN goes last.
#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

#include "cpu/cpu_backend.h"
#include "cpu/parallel.h"
#include "cpu/roi_errors.h"
#include "cpu/simd/suppression/kernels.h"
#include "geometry/overlap.h"

namespace ortops::cpu {
namespace {

using Indices = std::vector<int64_t>;
using Decay = SuppressionJob::Decay;

template <class Box, class... Settings>
std::vector<Box> checked_boxes(const Tensor& boxes, Settings... settings) {
  check_boxes<float>(boxes, /*limits_coordinates=*/true);
  const int64_t columns = boxes.shape.back();
  std::vector<Box> parsed;
  parsed.reserve(size_t(boxes.size() / columns));
  for (int64_t at = 0; at < boxes.size(); at += columns) {
    parsed.emplace_back(boxes.as<float>() + at, settings...);
  }
  return parsed;
}

constexpr int32_t kGone = std::numeric_limits<int32_t>::min();

// Orders scores as integers do, with NaN below them all, so that sorting is always well defined.
int32_t rank_of(float score) {
  if (is_nan(score)) return kGone + 1;
  const auto bits = same_bits<int32_t>(score);
  return bits < 0 ? -(bits & INT32_MAX) : bits;
}

template <class Admits>
Indices by_falling_score(const float* scores, int64_t count, const Admits& admits) {
  std::vector<std::pair<int32_t, int64_t>> ranked;
  for (int64_t index = 0; index < count; ++index) {
    if (admits(scores[index])) ranked.emplace_back(-rank_of(scores[index]), index);
  }
  std::sort(ranked.begin(), ranked.end());
  Indices order;
  order.reserve(ranked.size());
  for (const auto& entry : ranked) order.push_back(entry.second);
  return order;
}

bool any_score(float /*score*/) { return true; }

// The boxes still in play, by their place in an order. It finds those that a box may overlap.
class Pool {
 public:
  // Only an IoU of `threshold` or more has an effect. If one of 0 has, `zero_matters`.
  template <class Box>
  Pool(const Box* boxes, const Indices& order, float threshold, bool zero_matters)
      : size_(int64_t(order.size())),
        fraction_(shared_fraction(clamped(threshold, 0.0F, 1.0F))),
        fields_(size_t(5 * round_up(size_, kMaxLanes))),
        envelopes_{field(0), field(1), field(2), field(3), field(4)},
        found_(order.size() + 1) {
    for (int64_t place = 0; place < size_; ++place) {
      const Envelope envelope = zero_matters ? kEverywhere : boxes[order[size_t(place)]].envelope();
      envelopes_.left[place] = envelope.left;
      envelopes_.top[place] = envelope.top;
      envelopes_.right[place] = envelope.right;
      envelopes_.bottom[place] = envelope.bottom;
      envelopes_.area[place] = envelope.area;
    }
  }

  // A box that is gone has NaN for its area, and so passes no test.
  bool holds(int64_t place) const { return !is_nan(envelopes_.area[place]); }
  void remove(int64_t place) { field(4)[place] = std::numeric_limits<float>::quiet_NaN(); }

  // Removes a box, and calls `visit` with the place of each of its neighbours from `first` on.
  template <class Visit>
  void take(int64_t place, int64_t first, const Visit& visit) {
    const int64_t count = kernels<SuppressionKernels>().find_overlapping(
        envelopes_, place, fraction_, first, size_, found_.data());
    remove(place);
    for (int64_t k = 0; k < count; ++k) {
      if (found_[size_t(k)] != place) visit(found_[size_t(k)]);
    }
  }

 private:
  // IoU >= t means shared >= t / (1 + t) * (the sum of the areas). The margin covers rounding.
  static float shared_fraction(float threshold) { return threshold / (1 + threshold) * 0.999F; }

  float* field(size_t index) { return fields_.data() + index * fields_.size() / 5; }

  int64_t size_;
  float fraction_;
  std::vector<float> fields_;
  Envelopes envelopes_;
  Indices found_;
};

// Calls report(kept, kept) for each box that is kept, and then report(kept, other) for each box
// that it suppresses.
template <class Box, class Suppresses, class Report>
void suppress_greedily(const Box* boxes, const Indices& order, float threshold,
                       const Suppresses& suppresses, const Report& report) {
  Pool pool(boxes, order, threshold, suppresses(0.0F));
  for (int64_t place = 0; place < int64_t(order.size()); ++place) {
    if (!pool.holds(place)) continue;
    const int64_t kept = order[size_t(place)];
    report(kept, kept);
    pool.take(place, place + 1, [&](int64_t later) {
      const int64_t other = order[size_t(later)];
      if (!suppresses(boxes[kept].iou(boxes[other]))) return;
      pool.remove(later);
      report(kept, other);
    });
  }
}

// Joins the rows that list(image, class, its scores, rows) adds for each class of each image.
template <class List>
Indices for_each_class(const Tensor& scores, Context& context, const List& list) {
  if (scores.size() == 0) return {};
  const int64_t classes = scores.shape[1];
  const int64_t count = scores.shape[2];
  std::vector<Indices> parts(size_t(scores.shape[0] * classes));
  const double cycles = costs().suppressed_box_cycles * double(count);
  for_each_index(context, int64_t(parts.size()), cycles, [&](int64_t task) {
    list(task / classes, task % classes, scores.as<float>() + task * count, parts[size_t(task)]);
  });
  Indices rows;
  for (const Indices& part : parts) rows.insert(rows.end(), part.begin(), part.end());
  return rows;
}

float decay(const SuppressionJob& job, float iou) {
  if (job.decay == Decay::kGaussian) return std::exp(-(iou * iou) / job.sigma);
  if (!(iou >= job.iou_threshold)) return 1;
  return job.decay == Decay::kLinear ? 1 - iou : 0;
}

Indices nms(const SuppressionJob& job) {
  Indices rows;
  suppress_greedily(
      checked_boxes<UprightBox>(job.boxes, job.offset).data(),
      by_falling_score(job.scores.as<float>(), job.scores.size(), any_score), job.iou_threshold,
      [&](float iou) { return iou > job.iou_threshold; },
      [&](int64_t kept, int64_t other) {
        if (other == kept) rows.push_back(kept);
      });
  return rows;
}

Indices nms_rotated(const SuppressionJob& job, Context& context) {
  const std::vector<RotatedBox> all = checked_boxes<RotatedBox>(job.boxes);
  const int64_t count = job.boxes.shape[1];
  return for_each_class(
      job.scores, context, [&](int64_t image, int64_t label, const float* own, Indices& rows) {
        suppress_greedily(
            all.data() + image * count,
            by_falling_score(own, count, [&](float score) { return score > job.score_threshold; }),
            job.iou_threshold, [&](float iou) { return iou > job.iou_threshold; },
            [&](int64_t kept, int64_t other) {
              if (other == kept) rows.insert(rows.end(), {image, label, kept});
            });
      });
}

Indices nms_match(const SuppressionJob& job, Context& context) {
  const std::vector<UprightBox> all = checked_boxes<UprightBox>(job.boxes, 0.0F);
  const int64_t count = job.boxes.shape[1];
  return for_each_class(
      job.scores, context, [&](int64_t image, int64_t label, const float* own, Indices& rows) {
        suppress_greedily(
            all.data() + image * count, by_falling_score(own, count, any_score), job.iou_threshold,
            [&](float iou) { return (is_nan(iou) ? 0 : iou) >= job.iou_threshold; },
            [&](int64_t kept, int64_t other) {
              if (other == kept || !(own[kept] > job.score_threshold)) return;
              rows.insert(rows.end(), {image, label, kept, other});
            });
      });
}

Selection soft_nms(const SuppressionJob& job) {
  const std::vector<UprightBox> all = checked_boxes<UprightBox>(job.boxes, job.offset);
  Indices order(all.size());
  std::iota(order.begin(), order.end(), 0);
  const float threshold = job.decay == Decay::kGaussian ? 0 : job.iou_threshold;
  Pool pool(all.data(), order, threshold, decay(job, 0) != 1);
  std::vector<float> current(job.scores.as<float>(), job.scores.as<float>() + job.scores.size());
  std::vector<int32_t> ranks(all.size());
  std::transform(current.begin(), current.end(), ranks.begin(), rank_of);

  const auto settle = [&](int64_t index) {
    const float score = current[size_t(index)];
    if (score < job.score_threshold) pool.remove(index);
    ranks[size_t(index)] = pool.holds(index) ? rank_of(score) : kGone;
  };
  Selection detections;
  for (;;) {
    // In two steps, since compilers vectorise a maximum but not its position.
    const int32_t top = std::accumulate(ranks.begin(), ranks.end(), kGone, greater<int32_t>);
    if (top == kGone) return detections;
    const int64_t best = std::find(ranks.begin(), ranks.end(), top) - ranks.begin();
    const float* corners = job.boxes.as<float>() + best * 4;
    detections.scored_boxes.insert(detections.scored_boxes.end(), corners, corners + 4);
    detections.scored_boxes.push_back(current[size_t(best)]);
    detections.indices.push_back(best);
    pool.take(best, 0, [&](int64_t other) {
      current[size_t(other)] *= decay(job, all[size_t(best)].iou(all[size_t(other)]));
      settle(other);
    });
    settle(best);
    // The first box is output whatever it scores. After it, low scores go even if they are intact.
    if (detections.indices.size() == 1) std::for_each(order.begin(), order.end(), settle);
  }
}

}  // namespace

Selection CpuBackend::suppress(const SuppressionJob& job, Context& context) const {
  using Kind = SuppressionJob::Kind;
  if (job.kind == Kind::kGreedy) return {nms(job)};
  if (job.kind == Kind::kSoft) return soft_nms(job);
  return {job.kind == Kind::kRotated ? nms_rotated(job, context) : nms_match(job, context)};
}

}  // namespace ortops::cpu
