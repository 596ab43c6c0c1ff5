// The sample grids of a job's RoIs: checked, assigned to their maps, and moved by their offsets.
#pragma once

#include <vector>

#include "cpu/roi_errors.h"
#include "cpu/tap_workers.h"

namespace ortops::cpu {

template <class T>
struct Extent {
  T low;
  T high;
};

template <class T>
Extent<T> extent_of(T a, T b) {
  return {lesser(a, b), greater(a, b)};
}

// The extent of the samples of bins whose shifted starts lie in `starts`. Rounding is monotonic,
// so extreme terms give exactly the extreme sums.
template <class T>
Extent<T> sample_extent(const SampleAxis<T>& axis, Extent<T> starts, Interval samples) {
  const Extent<T> within = extent_of(axis.within(samples.begin), axis.within(samples.end - 1));
  return {starts.low + within.low, starts.high + within.high};
}

template <class T>
Interval cells_read(const MapAxis<T>& axis, Extent<T> positions) {
  if (!(positions.low <= axis.far_limit && positions.high >= axis.near_limit) ||
      axis.near_limit > axis.far_limit) {
    return {};
  }
  return {int32_t(axis.locate(positions.low).low), int32_t(axis.locate(positions.high).high) + 1};
}

// Holds every pixel that samples within these extents of a box's frame can read.
template <class T>
Rect rect_read(const SampledMap<T>& map, const Placement<T>* rotation, Extent<T> u, Extent<T> v) {
  if (rotation == nullptr) return {cells_read(map.x, u), cells_read(map.y, v)};
  const auto over_corners = [&](const auto& coordinate) {
    const Extent<T> near = extent_of(coordinate(u.low, v.low), coordinate(u.high, v.low));
    const Extent<T> far = extent_of(coordinate(u.low, v.high), coordinate(u.high, v.high));
    return Extent<T>{lesser(near.low, far.low), greater(near.high, far.high)};
  };
  return {cells_read(map.x, over_corners([&](T a, T b) { return rotation->x(a, b); })),
          cells_read(map.y, over_corners([&](T a, T b) { return rotation->y(a, b); }))};
}

template <class T>
int32_t count_kept(const RoiGrid<T>& grid, Point<T> start, const SampledMap<T>& map) {
  return count_kept(grid.u, start.x, map.x) * count_kept(grid.v, start.y, map.y);
}

// A "slice" is a RoI and one of its classes of offsets, numbered row * classes + class.
template <class T>
class RoiGrids {
 public:
  explicit RoiGrids(const SampleJob& job)
      : job_(job), offsets_(reals<T>(job.offsets)), deformed_(job.offsets.size() > 0) {
    const int64_t images = job.maps[0].shape[0];
    const Reals<T> rois = reals<T>(job.rois);
    levels_.reserve(size_t(job.rois.shape[0]));
    grids_.reserve(size_t(job.rois.shape[0]));
    for (int64_t row = 0; row < job.rois.shape[0]; ++row) {
      levels_.push_back(pyramid_level(job.level_rule, rois, row, sampling().rotated()));
      const float scale = job.scales[size_t(levels_.back())];
      grids_.push_back(roi_grid(sampling(), rois, row, T(scale), images));
      if (grids_.back().fault != RoiFault::kNone) {
        reject_box(grids_.back().fault, "rois", job.rois, row, images, scale);
      }
    }
  }

  const Sampling& sampling() const { return job_.sampling; }
  bool deformed() const { return deformed_; }
  int64_t slices() const { return int64_t(grids_.size()) * sampling().classes; }
  const RoiGrid<T>& grid(int64_t slice) const { return grids_[size_t(slice / sampling().classes)]; }

  const Placement<T>* rotation(const RoiGrid<T>& grid) const {
    return sampling().rotated() ? &grid.placement : nullptr;
  }

  SampledMap<T> map(size_t level) const {
    const Shape& shape = job_.maps[level].shape;
    return {sampling().template axis<T>(shape[3]), sampling().template axis<T>(shape[2]), {}};
  }

  SliceOffsets<T> offsets(int64_t slice) const { return {offsets_, sampling(), slice}; }

  // Where the samples of bin (i, j) start, in the box's frame.
  Point<T> start(int64_t slice, int32_t i, int32_t j) const {
    const RoiGrid<T>& roi = grid(slice);
    if (!deformed_) return {roi.u.start(j), roi.v.start(i)};
    const Point<T> moved = offsets(slice)[sampling().template part<T>(i, j)];
    return {roi.u.start(j) + roi.u.shift(moved.x, sampling().offset_scale),
            roi.v.start(i) + roi.v.shift(moved.y, sampling().offset_scale)};
  }

  std::vector<Footprint> footprints(size_t level) const {
    const SampledMap<T> sampled = map(level);
    const auto bins = double(sampling().bins());
    std::vector<Footprint> footprints;
    footprints.reserve(size_t(slices()));
    for (int64_t slice = 0; slice < slices(); ++slice) {
      if (size_t(levels_[size_t(slice / sampling().classes)]) != level) continue;
      const RoiGrid<T>& roi = grid(slice);
      const Rect rect =
          rect_read(sampled, rotation(roi), extent(slice, 0, roi.u), extent(slice, 1, roi.v));
      footprints.push_back(
          tap_footprint(slice, roi.image * sampling().classes + slice % sampling().classes, rect,
                        bins, bins * taps(roi.u) * taps(roi.v)));
    }
    return footprints;
  }

 private:
  // Includes 0, and leaves out NaN and the infinities, whose samples read nothing.
  static Extent<T> offset_range(const SliceOffsets<T>& offsets, int direction) {
    Extent<T> range{0, 0};
    for (int64_t part = 0; part < offsets.parts; ++part) {
      const T offset = offsets.values[offsets.index(direction, part)];
      if (is_finite(offset)) range = {lesser(range.low, offset), greater(range.high, offset)};
    }
    return range;
  }

  // Of all the samples of a slice, along u (direction 0) or v.
  Extent<T> extent(int64_t slice, int direction, const SampleAxis<T>& axis) const {
    const int32_t bins = direction == 0 ? sampling().pooled_w : sampling().pooled_h;
    Extent<T> starts = extent_of(axis.start(0), axis.start(bins - 1));
    if (deformed_) {
      const Extent<T> range = offset_range(offsets(slice), direction);
      // In a box of no length, an overflow gives NaN, and the other offsets move nothing.
      const auto shift = [&](T offset) {
        const T moved = axis.shift(offset, sampling().offset_scale);
        return is_nan(moved) ? T(0) : moved;
      };
      const Extent<T> shifts = extent_of(shift(range.low), shift(range.high));
      starts = {starts.low + shifts.low, starts.high + shifts.high};
    }
    return sample_extent(axis, starts, {0, axis.count});
  }

  // About how many a bin has along one axis.
  double taps(const SampleAxis<T>& axis) const {
    const double pairs = 2.0 * axis.count;
    return sampling().rotated() ? pairs : lesser(pairs, double(magnitude(axis.bin_size)) + 2);
  }

  const SampleJob& job_;
  Reals<T> offsets_;
  bool deformed_;
  std::vector<RoiGrid<T>> grids_;
  std::vector<int32_t> levels_;
};

}  // namespace ortops::cpu
