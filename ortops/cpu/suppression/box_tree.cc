#include "cpu/suppression/box_tree.h"

#include <algorithm>
#include <numeric>

#include "cpu/cost_model.h"
#include "cpu/suppression/spatial_order.h"

namespace ortops::cpu {
namespace {

// Searches that have reached more nodes than this gain nothing from company.
constexpr size_t kMostReached = 2048;

Searches with_room(std::vector<uint32_t>& memory, size_t count) {
  if (memory.size() < 2 * count) memory.resize(3 * count);
  return {memory.data(), memory.data() + count};
}

size_t nodes_for(size_t branches) { return (branches + kBranches - 1) / kBranches; }

Envelope around(const Branches& node) {
  Envelope all = kNowhere;
  for (int k = 0; k < kBranches; ++k) {
    all = {lesser(all.left, node.left[k]), lesser(all.top, node.top[k]),
           greater(all.right, node.right[k]), greater(all.bottom, node.bottom[k]),
           lesser(all.area, node.area[k])};
  }
  return all;
}

}  // namespace

void BoxTree::order_leaves() {
  const size_t count = envelopes_.size();
  places_.resize(count);
  if (double(count) <= costs().crowded_cube_boxes)
    return std::iota(places_.begin(), places_.end(), 0);
  order_.resize(2 * count);
  size_t solid = 0;
  for (size_t place = 0, last = count; place < count; ++place) {
    order_[envelopes_[place].is_empty() ? --last : solid++].index = place;
  }
  order_spatially(envelopes_.data(), order_.data(), solid, &order_[count]);
  for (size_t leaf = 0; leaf < count; ++leaf) places_[leaf] = uint32_t(order_[leaf].index);
}

template <class Make>
void BoxTree::fill(const TreeLevel& level, size_t count, const Make& envelope_at) {
  for (size_t number = 0; number < nodes_for(count); ++number) {
    Branches& node = level.nodes[number];
    const size_t used = lesser<size_t>(count - number * kBranches, kBranches);
    for (size_t k = 0; k < kBranches; ++k) {
      const Envelope box = k < used ? envelope_at(number * kBranches + k) : kNowhere;
      node.left[k] = box.left;
      node.top[k] = box.top;
      node.right[k] = box.right;
      node.bottom[k] = box.bottom;
      node.area[k] = box.area;
    }
    level.occupied[number] = uint16_t((1U << used) - 1);
  }
}

void BoxTree::arrange() {
  const size_t count = envelopes_.size();
  if (count == 0) return;
  order_leaves();
  leaves_.resize(count);
  for (size_t leaf = 0; leaf < count; ++leaf) leaves_[places_[leaf]] = uint32_t(leaf);

  size_t total = 1;
  for (size_t nodes = nodes_for(count); nodes > 1; nodes = nodes_for(nodes)) total += nodes;
  nodes_.resize(total);
  occupied_.resize(total);
  levels_[0] = {nodes_.data(), occupied_.data()};
  fill(levels_[0], count, [&](size_t leaf) { return envelopes_[places_[leaf]]; });
  height_ = 1;
  for (size_t nodes = nodes_for(count); nodes > 1; nodes = nodes_for(nodes), ++height_) {
    const TreeLevel below = levels_[height_ - 1];
    levels_[height_] = {below.nodes + nodes, below.occupied + nodes};
    fill(levels_[height_], nodes, [&](size_t number) { return around(below.nodes[number]); });
  }
}

size_t BoxTree::search(const uint32_t* places, size_t count, float fraction) {
  Envelope queries[kMostSearches];
  Searches reached = with_room(searches_[height_ % 2], count);
  for (size_t k = 0; k < count; ++k) {
    queries[k] = envelopes_[places[k]];
    reached.queries[k] = uint32_t(k);
    reached.nodes[k] = 0;
  }
  const auto list_overlapping = kernels<SuppressionKernels<float>>().list_overlapping;
  size_t size = count;
  for (size_t level = height_; level-- > 0;) {
    const Searches next = with_room(searches_[level % 2], size * kBranches);
    size =
        size_t(list_overlapping(levels_[level], queries, fraction, reached, int64_t(size), next));
    reached = next;
    if (size <= kMostReached) continue;
    count = greater(reached.queries[kMostReached], 1U);
    size =
        size_t(std::lower_bound(reached.queries, reached.queries + size, count) - reached.queries);
  }
  if (pairs_.size() < size) pairs_.resize(size);
  size_t pairs = 0;
  for (size_t at = 0; at < size; ++at) {
    const NearPair pair{places[reached.queries[at]], places_[reached.nodes[at]]};
    pairs_[pairs] = pair;
    pairs += size_t(pair.other != pair.place);
  }
  pair_count_ = pairs;
  return count;
}

}  // namespace ortops::cpu
