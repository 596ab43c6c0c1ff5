// Large windows that overlap repeat each other's work. A block can instead hold the maxima of
// squares, whose side is doubled in place once the RoIs that need the smaller ones are done.
#pragma once

#include <array>

#include "cpu/roi_windows.h"

namespace ortops::cpu {

// Of those that are not empty.
template <class T>
int32_t smallest_window(const WindowAxis<T>& axis, int32_t bins) {
  int32_t smallest = INT32_MAX;
  for (int32_t bin = 0; bin < bins && smallest > 1; ++bin) {
    if (const int32_t size = axis.window(bin).size(); size > 0) smallest = lesser(smallest, size);
  }
  return smallest;
}

// Gives each footprint its side, and puts them in that order. The side is doubled for as long as
// that saves more reads than it takes.
template <class S>
void choose_squares(const WindowedRois<S>& rois, Region& region) {
  const MaxPooling& pooling = rois.pooling();
  // Each window shares a cell or a square with the next.
  const auto reads = [&](const Rect& rect, double side) {
    return (rect.x.size() / side + pooling.pooled_w) * (rect.y.size() / side + pooling.pooled_h);
  };
  const double doubling = 3 * double(region.rect.area());
  double all_reads = 0;
  for (const Footprint& footprint : region) all_reads += reads(footprint.rect, 1);
  if (all_reads < 2 * doubling) return;

  std::array<double, 32> savings{};
  for (Footprint& footprint : region) {
    const auto& roi = rois[footprint.roi];
    const int32_t smallest =
        lesser(smallest_window(roi.x, pooling.pooled_w), smallest_window(roi.y, pooling.pooled_h));
    int32_t& side = footprint.square_side;
    for (size_t level = 0; side <= smallest / 2; ++level, side *= 2) {
      savings[level] += reads(footprint.rect, side) - reads(footprint.rect, 2.0 * side);
    }
  }
  int32_t largest = 1;
  for (size_t level = 0; savings[level] > doubling; ++level) largest *= 2;
  for (Footprint& footprint : region) {
    footprint.square_side = lesser(footprint.square_side, largest);
  }
  if (largest == 1) return;
  region.hold_whole();
  sort_footprints(region,
                  [](const Footprint& footprint) { return uint64_t(footprint.square_side); });
}

// For a block that holds a whole region.
template <class S>
void double_squares(const Block<S>& block, const Region& region, int32_t side) {
  const int64_t stride = block.packed.pixel_stride;
  const int64_t right = side * stride;
  const int64_t down = right * block.index.row_step;
  kernels<S>().double_squares(block.packed.data, region.rect.area() * stride - down - right, right,
                              down);
}

}  // namespace ortops::cpu
