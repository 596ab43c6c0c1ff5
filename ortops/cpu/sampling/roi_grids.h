// The sample grids of a job's RoIs: checked, assigned to their maps, and moved by their offsets.
#pragma once

#include <vector>

#include "cpu/parallel.h"
#include "cpu/roi_errors.h"
#include "cpu/sampling/bin_placer.h"
#include "cpu/sampling/extents.h"
#include "cpu/sampling/tap_workers.h"

namespace ortops::cpu {

inline MapView view_for(const SampleJob& job, const Tensor& map) {
  return view_of(map, job.output_channels, job.sampling.groups(), job.sampling.classes);
}

// A row of `rois` is one RoI for each class of offsets, numbered row * classes + class.
template <class T>
class RoiGrids {
 public:
  RoiGrids(const SampleJob& job, Context& context)
      : job_(job),
        offsets_(job.offsets.size() > 0 ? reals<T>(job.offsets) : Reals<T>{}),
        rows_(job.rois.shape[0]),
        grids_(context, rows_),
        levels_(context, rows_),
        places_(rows_ > 0 ? job.sampling : Sampling{}, deformed()) {
    // The same vectors for any thread count, since a sine's last bit can depend on its neighbours.
    for_each_range(context, ceil_div(rows_, kMaxLanes), costs().roi_set_up_cycles * kMaxLanes,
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
  bool deformed() const { return offsets_.data != nullptr; }
  int64_t size() const { return rows_ * sampling().classes; }
  const RoiGrid<T>& grid(int64_t roi) const { return grids_[row_of(roi)]; }
  size_t level(int64_t roi) const { return size_t(levels_[row_of(roi)]); }

  // Of the map.
  int64_t slice(int64_t roi) const {
    return roi + (grid(roi).image - row_of(roi)) * sampling().classes;
  }

  const Placement<T>* rotation(const RoiGrid<T>& grid) const {
    return sampling().rotated() ? &grid.placement : nullptr;
  }

  MapAxes<T> axes(size_t level) const {
    return map_axes<T>(map_layout(job_.maps[level]), sampling().border);
  }

  RoiOffsets<T> offsets(int64_t roi) const { return {offsets_, sampling(), roi}; }

  BinStart<T> start(int64_t roi, int32_t i, int32_t j, int64_t part) const {
    const RoiGrid<T>& own = grid(roi);
    const BinStart<T> start{own.u.start(T(j)), own.v.start(T(i))};
    return deformed() ? start.moved(own, offsets(roi)[part], sampling().offset_scale) : start;
  }

  // For the kernels. It may point into `spare`.
  RoiPiece<T> describe(const Piece& piece, BinPlaces& spare) const {
    return {&grid(piece.item), &places_.of(piece, spare), offsets(piece.item),
            sampling().offset_scale};
  }

  // About how many each of its bins has.
  double taps(int64_t roi) const { return taps_along(grid(roi).u) * taps_along(grid(roi).v); }
  double packed_cycles(int64_t roi) const {
    return tap_cycles(double(sampling().bins()), taps(roi));
  }

  Footprint footprint(int64_t roi, const MapAxes<T>& map, double in_place_cycles) const {
    const RoiGrid<T>& own = grid(roi);
    const Rect rect = rect_read(map, rotation(own), extent(roi, 0, own.u), extent(roi, 1, own.v));
    return {roi, slice(roi), rect, {packed_cycles(roi), in_place_cycles}};
  }

 private:
  int64_t row_of(int64_t roi) const {
    return sampling().classes > 1 ? roi / sampling().classes : roi;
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
    sampling_kernels<T>().sincos(radians, sines, cosines, int(end - begin));
    for (int64_t row = begin; row < end; ++row) {
      grids_[row].placement.sin = T(sines[row - begin]);
      grids_[row].placement.cos = T(cosines[row - begin]);
    }
  }

  // Includes 0, and leaves out NaN and the infinities, whose samples read nothing.
  static Extent<T> offset_range(const RoiOffsets<T>& offsets, int direction) {
    Extent<T> range{0, 0};
    for (int64_t part = 0; part < offsets.parts; ++part) {
      const T offset = offsets.values[offsets.index(direction, part)];
      if (is_finite(offset)) range = {lesser(range.low, offset), greater(range.high, offset)};
    }
    return range;
  }

  // Of all the samples of a roi, along u (direction 0) or v.
  Extent<T> extent(int64_t roi, int direction, const SampleAxis<T>& axis) const {
    const int32_t bins = direction == 0 ? sampling().pooled_w : sampling().pooled_h;
    Extent<T> starts = extent_of(axis.start(T(0)), axis.start(T(bins - 1)));
    if (deformed()) {
      const Extent<T> range = offset_range(offsets(roi), direction);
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

  double taps_along(const SampleAxis<T>& axis) const {
    const double pairs = 2.0 * axis.count;
    return sampling().rotated() ? pairs : lesser(pairs, double(magnitude(axis.bin_size)) + 2);
  }

  const SampleJob& job_;
  Reals<T> offsets_;
  int64_t rows_;
  Scratch<RoiGrid<T>> grids_;
  Scratch<int32_t> levels_;
  BinPlacer<T> places_;
};

}  // namespace ortops::cpu
