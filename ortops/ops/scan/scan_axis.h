#pragma once

#include <cstddef>

#include "core/tensor.h"
#include "geometry/scan.h"

namespace ortops {

// The scan of `x` along one axis of its shape, in the order in which `x` lies in memory.
inline Scan scan_along(const Tensor& x, size_t axis, bool reverse, bool minimum) {
  Scan scan{1, x.shape[axis], 1, reverse, minimum};
  const auto place = [&](size_t index) { return x.channels_last && index == 1 ? 4 : index; };
  for (size_t other = 0; other < x.shape.size(); ++other) {
    if (other != axis) (place(other) < place(axis) ? scan.outer : scan.inner) *= x.shape[other];
  }
  return scan;
}

}  // namespace ortops
