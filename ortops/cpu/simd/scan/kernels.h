#pragma once

#include "cpu/simd/base/kernels.h"

namespace ortops::cpu {

// Lines to scan, which lie side by side: step t of line l is at [t * stride + l].
struct Columns {
  int64_t length;
  int64_t stride;
  int64_t lines;
  bool reverse;
  bool minimum;
};

// Rows are contiguous lines.
template <class S>
struct ScanKernels {
  // `indices` may be null, and must be for a reverse scan.
  void (*columns)(const Columns& columns, const S* x, S* y, int64_t* indices);
  void (*rows)(const Columns& rows, const S* x, S* y, int64_t* indices);
  void (*columns_backward)(const Columns& columns, const S* x, const S* dy, Compute<S>* dx);
  void (*rows_backward)(const Columns& rows, const S* x, const S* dy, Compute<S>* dx);

  template <Isa>
  static ScanKernels compiled_for();
};

}  // namespace ortops::cpu
