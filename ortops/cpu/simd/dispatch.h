// The SIMD kernels are leaf loops on raw memory. They neither allocate, throw nor start threads,
// and they touch no byte outside their arguments.
//
// Each folder here has a table of them in kernels.h, and fills it in kernels.cc, which is compiled
// once for each instruction set.
#pragma once

namespace ortops::cpu {

// A multiple of every vector's lane count.
constexpr int kMaxLanes = 16;

enum class Isa { kBaseline, kAvx2, kAvx512 };

// The widest that both the processor and ORTOPS_MAX_ISA allow. Fails if that variable is invalid.
Isa active_isa();
const char* name_of(Isa isa);

template <class Table>
const Table& kernels() {
  static const Table chosen = [] {
#ifdef ORTOPS_X86_64
    if (active_isa() == Isa::kAvx512) return Table::template compiled_for<Isa::kAvx512>();
    if (active_isa() == Isa::kAvx2) return Table::template compiled_for<Isa::kAvx2>();
#endif
    return Table::template compiled_for<Isa::kBaseline>();
  }();
  return chosen;
}

}  // namespace ortops::cpu

// NOLINTBEGIN(bugprone-macro-parentheses): it ends a kernels.cc, and takes a template.
#define ORTOPS_COMPILE_FOR_EACH_TYPE(Table)                          \
  template Table<Half> Table<Half>::compiled_for<ORTOPS_ISA_ID>();   \
  template Table<float> Table<float>::compiled_for<ORTOPS_ISA_ID>(); \
  template Table<double> Table<double>::compiled_for<ORTOPS_ISA_ID>()
// NOLINTEND(bugprone-macro-parentheses)
