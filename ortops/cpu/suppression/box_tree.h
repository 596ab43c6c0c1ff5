// Finds, among the boxes still in play, those that one of them may overlap by enough.
//
// It is an R-tree that is built once. Each branch has the envelope of all below it, with their
// least area, so the test that rules out a box also rules out a branch.
#pragma once

#include <array>
#include <vector>

#include "cpu/engine/radix_sort.h"
#include "cpu/simd/suppression/kernels.h"

namespace ortops::cpu {

constexpr size_t kMostSearches = 64;

struct NearPair {
  uint32_t place;
  uint32_t other;
};

// It keeps its memory from one group of boxes to the next.
class BoxTree {
 public:
  // Boxes are then known by their places in `envelopes`.
  template <class Make>
  void build(size_t count, const Make& envelope_at) {
    envelopes_.resize(count);
    for (size_t place = 0; place < count; ++place) envelopes_[place] = envelope_at(place);
    arrange();
  }

  bool holds(size_t place) const {
    const uint32_t leaf = leaves_[place];
    return (levels_[0].occupied[leaf / kBranches] >> leaf % kBranches & 1) != 0;
  }

  void remove(size_t place) {
    size_t number = leaves_[place];
    for (size_t level = 0; level < height_; ++level, number /= kBranches) {
      uint16_t& occupied = levels_[level].occupied[number / kBranches];
      occupied &= uint16_t(~(1U << number % kBranches));
      if (occupied != 0) return;
    }
  }

  // Finds, for some boxes, the others in the tree that may share `fraction` of the sum of the two
  // areas. One search would wait for each level in turn, so they descend together. If they find
  // too many, the last give up. Returns how many did not.
  size_t search(const uint32_t* places, size_t count, float fraction);

  // What the last search found, in the order of its boxes.
  const NearPair* begin() const { return pairs_.data(); }
  const NearPair* end() const { return pairs_.data() + pair_count_; }

 private:
  // Enough for 2^32 boxes.
  static constexpr size_t kMostLevels = 8;

  void arrange();
  void order_leaves();
  template <class Make>
  void fill(const TreeLevel& level, size_t count, const Make& envelope_at);

  std::vector<Envelope> envelopes_;
  std::vector<uint32_t> leaves_;  // For each place; and the reverse.
  std::vector<uint32_t> places_;
  std::vector<Keyed> order_;
  std::vector<Branches> nodes_;
  std::vector<uint16_t> occupied_;
  std::array<TreeLevel, kMostLevels> levels_{};  // From the leaves up.
  size_t height_ = 0;
  std::array<std::vector<uint32_t>, 2> searches_;
  std::vector<NearPair> pairs_;
  size_t pair_count_ = 0;
};

}  // namespace ortops::cpu
