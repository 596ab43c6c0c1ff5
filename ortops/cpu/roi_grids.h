// The sample grids of a job's RoIs: checked, assigned to their maps, and moved by their offsets.
#pragma once

#include <vector>

#include "cpu/bin_placer.h"
#include "cpu/extents.h"
#include "cpu/parallel.h"
#include "cpu/roi_errors.h"
#include "cpu/tap_workers.h"

namespace ortops::cpu {

template <class T>
int32_t count_kept(const RoiGrid<T>& grid, Point<T> start, const SampledMap<T>& map) {
  return count_kept(grid.u, start.x, map.x) * count_kept(grid.v, start.y, map.y);
}

// A "slice" is a RoI and one of its classes of offsets, numbered row * classes + class.
template <class T>
class RoiGrids {
 public:
  RoiGrids(const SampleJob& job, Context& context)
      : job_(job),
        offsets_(reals<T>(job.offsets)),
        deformed_(job.offsets.size() > 0),
        rows_(job.rois.shape[0]),
        grids_(context, rows_),
        levels_(context, rows_),
        places_(rows_ > 0 ? job.sampling : Sampling{}, deformed_) {
    // The same groups for any thread count, since a sine's last bit can depend on its neighbours.
    for_each_range(context, ceil_div(rows_, kMaxLanes), kSetUpCycles * kMaxLanes,
                   [&](int64_t begin, int64_t end) {
                     for (int64_t row = begin * kMaxLanes; row < end * kMaxLanes;
                          row += kMaxLanes) {
                       set_up(row, lesser(row + kMaxLanes, rows_));
                     }
                   });
    for (int64_t row = 0; row < rows_; ++row) {
      if (grids_[row].fault == RoiFault::kNone) continue;
      reject_box(grids_[row].fault, "rois", job.rois, row, job.maps[0].shape[0]);
    }
  }

  const Sampling& sampling() const { return job_.sampling; }
  bool deformed() const { return deformed_; }
  int64_t slices() const { return rows_ * sampling().classes; }
  const RoiGrid<T>& grid(int64_t slice) const { return grids_[row_of(slice)]; }
  size_t level(int64_t slice) const { return size_t(levels_[row_of(slice)]); }

  // The slice of the map that it reads.
  int64_t source(int64_t slice) const {
    return slice + (grid(slice).image - row_of(slice)) * sampling().classes;
  }

  const Placement<T>* rotation(const RoiGrid<T>& grid) const {
    return sampling().rotated() ? &grid.placement : nullptr;
  }

  SampledMap<T> map(size_t level) const {
    const Shape& shape = job_.maps[level].shape;
    return {sampling().template axis<T>(shape[3]), sampling().template axis<T>(shape[2]), {}};
  }

  SliceOffsets<T> offsets(int64_t slice) const { return {offsets_, sampling(), slice}; }

  // Where the samples of bin (i, j) start, in the box's frame.
  Point<T> start(int64_t slice, int32_t i, int32_t j, int64_t part) const {
    const RoiGrid<T>& roi = grid(slice);
    if (!deformed_) return {roi.u.start(j), roi.v.start(i)};
    const Point<T> moved = offsets(slice)[part];
    return {roi.u.start(j) + roi.u.shift(moved.x, sampling().offset_scale),
            roi.v.start(i) + roi.v.shift(moved.y, sampling().offset_scale)};
  }

  const BinPlacer<T>& places() const { return places_; }

  Costs costs(int64_t slice) const {
    return tap_costs(double(sampling().bins()), taps(grid(slice).u) * taps(grid(slice).v));
  }

  Footprint footprint(int64_t slice, const SampledMap<T>& map, const Costs& costs) const {
    const RoiGrid<T>& roi = grid(slice);
    const Rect rect =
        rect_read(map, rotation(roi), extent(slice, 0, roi.u), extent(slice, 1, roi.v));
    return {slice, source(slice), rect, costs};
  }

  std::vector<Footprint> footprints(size_t of_level, const SampledMap<T>& sampled) const {
    std::vector<Footprint> footprints;
    footprints.reserve(size_t(slices()));
    for (int64_t slice = 0; slice < slices(); ++slice) {
      if (level(slice) == of_level) footprints.push_back(footprint(slice, sampled, costs(slice)));
    }
    return footprints;
  }

 private:
  static constexpr double kSetUpCycles = 60;

  int64_t row_of(int64_t slice) const {
    return sampling().classes > 1 ? slice / sampling().classes : slice;
  }

  // Up to kMaxLanes rows.
  void set_up(int64_t begin, int64_t end) {
    const Sampling sampling = job_.sampling;
    const Reals<T> rois = reals<T>(job_.rois);
    double radians[kMaxLanes] = {};
    for (int64_t row = begin; row < end; ++row) {
      levels_[row] = pyramid_level(job_.level_rule, rois, row, sampling.rotated());
      const auto scale = T(job_.scales[size_t(levels_[row])]);
      set_unturned(grids_[row], sampling, rois, row, scale, job_.maps[0].shape[0]);
      if (sampling.rotated() && grids_[row].fault == RoiFault::kNone) {
        radians[row - begin] = grids_[row].radians;
      }
    }
    if (!sampling.rotated()) return;
    double sines[kMaxLanes];
    double cosines[kMaxLanes];
    kernels<T>().sincos(radians, sines, cosines, int(end - begin));
    for (int64_t row = begin; row < end; ++row) {
      grids_[row].placement.sin = T(sines[row - begin]);
      grids_[row].placement.cos = T(cosines[row - begin]);
    }
  }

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
  int64_t rows_;
  Scratch<RoiGrid<T>> grids_;
  Scratch<int32_t> levels_;
  BinPlacer<T> places_;
};

// Describes pieces to the kernels.
template <class T>
class PieceLister {
 public:
  explicit PieceLister(const RoiGrids<T>& grids) : grids_(grids), offsets_(grids.offsets(0)) {}

  // Valid until the next call.
  GridPiece<T> list(const Piece& piece) {
    offsets_ = grids_.offsets(piece.roi);
    return {&grids_.grid(piece.roi), &grids_.places().of(piece, spare_),
            grids_.deformed() ? &offsets_ : nullptr, grids_.sampling().offset_scale};
  }

 private:
  const RoiGrids<T>& grids_;
  SliceOffsets<T> offsets_;
  BinPlaces spare_{};
};

}  // namespace ortops::cpu
