// Orders boxes so that neighbours in the order are alike in both place and size.
#pragma once

#include "cpu/engine/radix_sort.h"
#include "geometry/envelope.h"

namespace ortops::cpu {

// Each `index` is that of an envelope, which is not empty. `spare` has room for `count`.
void order_spatially(const Envelope* envelopes, Keyed* order, size_t count, Keyed* spare);

}  // namespace ortops::cpu
