// ONNX Runtime does not tell how many threads a session has. Work that is split for all the
// processors of a server costs one thread up to twice as much, so a node counts those that come.
#pragma once

#include <atomic>

#include "core/scalar.h"

namespace ortops::ort {

inline void raise_to(std::atomic<int>& most, int value) {
  int old = most;
  while (old < value && !most.compare_exchange_weak(old, value)) {
  }
}

class PoolSize {
 public:
  explicit PoolSize(int processors) : processors_(processors) {}

  // Twice as many as have come, so that those that were asleep or busy get their chance.
  int to_plan_for() const {
    const int came = came_;
    return came < invited_ ? lesser(2 * came, processors_) : processors_;
  }

  void record(int invited, int came) {
    raise_to(came_, came);
    raise_to(invited_, invited);
  }

 private:
  int processors_;
  std::atomic<int> came_{1};
  std::atomic<int> invited_{1};
};

}  // namespace ortops::ort
