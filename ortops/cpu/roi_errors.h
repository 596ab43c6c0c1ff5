// The errors for boxes that the geometry refuses.
#pragma once

#include "backend/jobs.h"

namespace ortops::cpu {

// `row` counts through all the axes of `boxes` but the last.
[[noreturn]] void reject_box(RoiFault fault, const char* name, const Tensor& boxes, int64_t row,
                             int64_t images);

// For boxes that have no batch index.
template <class T>
void check_boxes(const Tensor& boxes) {
  const int64_t columns = boxes.shape.back();
  const Reals<T> values = reals<T>(boxes);
  for (int64_t row = 0, rows = boxes.size() / columns; row < rows; ++row) {
    const Box<T> box = read_box(values, row * columns, columns == 5);
    if (box.fault != RoiFault::kNone) reject_box(box.fault, "boxes", boxes, row, 0);
  }
}

}  // namespace ortops::cpu
