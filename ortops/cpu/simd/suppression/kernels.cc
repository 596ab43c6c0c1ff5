// The broad phase of suppression: which boxes take part, and which are worth an exact IoU.
#include "cpu/simd/suppression/kernels.h"

#include "cpu/simd/base/access.h"

namespace ortops::cpu {
using namespace ORTOPS_ISA;
namespace {

// Bit k is test(the offset of a vector) in lane k, through as many vectors as make kMaxLanes.
template <class T, class Test>
ORTOPS_INLINE uint32_t bits_of(const Test& test) {
  uint32_t bits = 0;
  unroll<kMaxLanes / kLanes<T>>([&](auto vector) ORTOPS_LAMBDA {
    bits |= uint32_t(test(vector * kLanes<T>).mask()) << vector * kLanes<T>;
  });
  return bits;
}

template <class S, class T = Compute<S>>
int64_t list_above(const S* scores, int64_t count, float threshold, uint32_t* found) {
  const Vec<T> bar(threshold);
  uint32_t* end = found;
  int64_t first = 0;
  constexpr int kRuns = 4;
  constexpr int kStep = kRuns * kMaxLanes;
  for (; first + kStep <= count; first += kStep) {
    uint32_t above[kRuns];
    uint32_t any = 0;
    unroll<kRuns>([&](auto run) ORTOPS_LAMBDA {
      const S* const own = scores + first + run * kMaxLanes;
      any |= above[run] = bits_of<T>([&](int at) ORTOPS_LAMBDA { return load(own + at) > bar; });
    });
    if (any == 0) continue;
    unroll<kRuns>([&](auto run) ORTOPS_LAMBDA {
      end = append_set_bits(end, above[run], uint32_t(first + run * kMaxLanes));
    });
  }
  for (; first < count; ++first) {
    *end = uint32_t(first);
    end += load_one(scores + first) > threshold ? 1 : 0;
  }
  return end - found;
}

ORTOPS_INLINE uint32_t overlapping(const Branches& node, const Envelope& query, float fraction) {
  using V = Vec<float>;
  // A smaller box could not reach the threshold even if it lay inside the query.
  const V smallest(query.area * (fraction / (1 - fraction)));
  return bits_of<float>([&](int at) ORTOPS_LAMBDA {
    const V width = lesser(V(query.right), load(node.right + at)) -
                    greater(V(query.left), load(node.left + at));
    const V height = lesser(V(query.bottom), load(node.bottom + at)) -
                     greater(V(query.top), load(node.top + at));
    return lesser(width, height) > 0 &&
           width * height >= (greater(smallest, load(node.area + at)) + query.area) * fraction;
  });
}

int64_t list_overlapping(TreeLevel level, const Envelope* queries, float fraction,
                         Searches searches, int64_t count, Searches found) {
  // The tests run ahead of the listing, which is short but hard to predict.
  constexpr int kRun = 256;
  int64_t size = 0;
  for (int64_t first = 0; first < count; first += kRun) {
    const uint32_t* const owners = searches.queries + first;
    const uint32_t* const numbers = searches.nodes + first;
    uint32_t hits[kRun];
    int with_hits = 0;
    for (uint32_t at = 0, run = uint32_t(lesser<int64_t>(kRun, count - first)); at < run; ++at) {
      const uint32_t bits = level.occupied[numbers[at]] &
                            overlapping(level.nodes[numbers[at]], queries[owners[at]], fraction);
      hits[with_hits] = at << kBranches | bits;
      with_hits += int(bits != 0);
    }
    for (int hit = 0; hit < with_hits; ++hit) {
      const uint32_t at = hits[hit] >> kBranches;
      for (int lane = 0; lane < kBranches; lane += kLanes<float>)
        store(found.queries + size + lane, Vec<uint32_t>(owners[at]));
      size = append_set_bits(found.nodes + size, uint16_t(hits[hit]), numbers[at] * kBranches) -
             found.nodes;
    }
  }
  return size;
}

uint32_t keep(const Candidates& candidates, Upright<float>* kept, int64_t count) {
  using V = Vec<float>;
  const V offset(candidates.offset);
  const V threshold(candidates.iou_threshold);
  uint32_t all = 0;
  for (int first = 0; first < candidates.count; first += kLanes<float>) {
    const auto field = [&](int k) ORTOPS_LAMBDA { return load(candidates.fields[k] + first); };
    const Upright<V> own =
        upright_of<V>(candidates.layout, {field(0), field(1)}, {field(2), field(3)}, offset);
    const auto iou = [&](const Upright<float>& box) ORTOPS_LAMBDA {
      return upright_iou<V>(own, {{box.low.x, box.low.y}, {box.high.x, box.high.y}, box.area},
                            offset);
    };
    V most(0);
    for (int64_t k = 0; k < count; ++k) most = greater(most, iou(kept[k]));
    const auto apart =
        uint32_t((most <= threshold && first_lanes<float>(candidates.count - first)).mask());

    float lanes[5][kLanes<float>];
    const V values[] = {own.low.x, own.low.y, own.high.x, own.high.y, own.area};
    unroll<5>([&](auto k) ORTOPS_LAMBDA { store(lanes[k], values[k]); });
    // Those that are suppressed here are tried too, so that no IoU has to wait for another.
    uint32_t left = apart;
    for (uint32_t bits = apart; bits != 0; bits &= bits - 1) {
      const int k = lowest_set_bit(bits);
      const Upright<float> box{{lanes[0][k], lanes[1][k]}, {lanes[2][k], lanes[3][k]}, lanes[4][k]};
      const uint32_t stays = left >> k & 1;
      left &= ~(uint32_t((iou(box) > threshold).mask()) & ~1U << k & (0 - stays));
      kept[count] = box;
      count += stays;
    }
    all |= left << first;
  }
  return all;
}

}  // namespace

template <class S>
template <Isa>
SuppressionKernels<S> SuppressionKernels<S>::compiled_for() {
  return {cpu::list_above<S>, cpu::list_overlapping, cpu::keep};
}

ORTOPS_COMPILE_FOR_EACH_TYPE(SuppressionKernels);

}  // namespace ortops::cpu
