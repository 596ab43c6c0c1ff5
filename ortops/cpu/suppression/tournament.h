// Finds the earliest of turns that change. Unlike a heap, it has no branch to mispredict.
#pragma once

#include <vector>

#include "core/scalar.h"

namespace ortops::cpu {

constexpr uint64_t kNoTurn = UINT64_MAX;

class Tournament {
 public:
  template <class TurnAt>
  void start(size_t size, const TurnAt& turn_at) {
    size_ = size;
    winners_.assign(2 * size + 2, kNoTurn);
    for (size_t place = 0; place < size; ++place) winners_[size + place] = turn_at(place);
    for (size_t node = size; node-- > 1;)
      winners_[node] = lesser(winners_[2 * node], winners_[2 * node + 1]);
  }

  uint64_t first() const { return winners_[1]; }

  void set(size_t place, uint64_t turn) {
    for (size_t node = size_ + place; node > 0; node /= 2) {
      winners_[node] = turn;
      turn = lesser(turn, winners_[node ^ 1]);
    }
  }

 private:
  size_t size_ = 0;
  std::vector<uint64_t> winners_;
};

}  // namespace ortops::cpu
