// Large windows that overlap repeat each other's work. A block can instead hold the maxima of
// squares, whose side is doubled in place once the RoIs that need the smaller ones are done.
#pragma once

#include <array>

#include "cpu/roi_pool/roi_windows.h"

namespace ortops::cpu {

// That of each RoI in a region that is `rewritten`.
using SquareSides = std::vector<int32_t>;

// Of those that are not empty.
template <class T>
int32_t smallest_window(const WindowAxis<T>& axis, int32_t bins) {
  int32_t smallest = INT32_MAX;
  for (int32_t bin = 0; bin < bins && smallest > 1; ++bin) {
    if (const int32_t size = axis.window(bin).size(); size > 0) smallest = lesser(smallest, size);
  }
  return smallest;
}

// Gives each of a region's RoIs its side, and puts them in that order. The side is doubled for as
// long as that saves more reads than it takes.
template <class S>
void choose_squares(const WindowedRois<S>& rois, Region& region, SquareSides& sides) {
  if (!region.packed || region.rect.area() == 0) return;
  const RoiPooling& pooling = rois.pooling();
  const double doubling =
      price(Strategy::kSquares, costs().doubled_pixel_cycles) * double(region.rect.area());
  double all_reads = 0;
  for (const Footprint& footprint : region) all_reads += rois.reads_of(footprint.rect, 1);
  if (all_reads < 2 * doubling) return;

  sides.resize(size_t(rois.size()), 1);
  std::array<double, 32> savings{};
  for (const Footprint& footprint : region) {
    const auto& roi = rois[footprint.item];
    const int32_t smallest =
        lesser(smallest_window(roi.x, pooling.pooled_w), smallest_window(roi.y, pooling.pooled_h));
    int32_t& side = sides[size_t(footprint.item)];
    for (size_t level = 0; side <= smallest / 2; ++level, side *= 2) {
      savings[level] +=
          rois.reads_of(footprint.rect, side) - rois.reads_of(footprint.rect, 2.0 * side);
    }
  }
  int32_t largest = 1;
  for (size_t level = 0; savings[level] > doubling; ++level) largest *= 2;
  if (largest == 1) return;
  region.rewritten = true;
  region.hold_whole();
  for (const Footprint& footprint : region) {
    sides[size_t(footprint.item)] = lesser(sides[size_t(footprint.item)], largest);
  }
  region.sort([&](const Footprint& own) { return uint64_t(sides[size_t(own.item)]); });
}

// For a block that holds a whole region.
template <class T>
void double_squares(const Block<T>& block, const Region& region, int32_t side) {
  note(Strategy::kSquares);
  const int64_t stride = block.pixels.pixel_stride;
  const int64_t right = side * stride;
  const int64_t down = right * block.index.row_step;
  kernels<RoiPoolKernels<T>>().double_squares(
      block.pixels.data, region.rect.area() * stride - down - right, right, down);
}

}  // namespace ortops::cpu
