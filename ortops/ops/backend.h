// The kernels of one device. Operators declare and validate; these do the work.
#pragma once

#include "core/operator.h"
#include "cpu/cpu.h"

namespace ortops {

struct Backend {
  decltype(&cpu::scan) scan;
  decltype(&cpu::scan_backward) scan_backward;
  decltype(&cpu::max_pool) max_pool;
  decltype(&cpu::max_pool_backward) max_pool_backward;
  decltype(&cpu::sample) sample;
  decltype(&cpu::sample_backward) sample_backward;
  decltype(&cpu::sample_cells) sample_cells;
};

bool has_cuda();

inline bool runs_on_cuda(const Schema& schema) {
  return schema.kernel == Kernel::kDelegated ||
         (schema.kernel == Kernel::kCpuAndCuda && has_cuda());
}

// Fails if the library was built without the context's device.
const Backend& backend(const Context& context);

}  // namespace ortops
