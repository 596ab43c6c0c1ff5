// The CUDA back end, with the functions of the CPU one. They only enqueue work on the context's
// stream: they need no scratch and never synchronise, so a CUDA graph can capture them.
#pragma once

#include "cpu/cpu.h"

namespace ortops::cuda {

decltype(cpu::scan) scan;
decltype(cpu::scan_backward) scan_backward;
decltype(cpu::max_pool) max_pool;
decltype(cpu::max_pool_backward) max_pool_backward;
decltype(cpu::sample) sample;
decltype(cpu::sample_backward) sample_backward;
decltype(cpu::sample_cells) sample_cells;

}  // namespace ortops::cuda
