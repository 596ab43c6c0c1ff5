// The sample grids of a job's RoIs: checked, assigned to their maps, and moved by their offsets.
#pragma once

#include <atomic>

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
        rois_(reals<T>(job.rois)),
        rows_(job.rois.shape[0]),
        grids_(context, round_up(rows_, kMaxLanes)),
        levels_(context, rows_),
        source_{grids_.get(), job.offsets.size() > 0 ? reals<T>(job.offsets) : Reals<T>{},
                job.sampling},
        places_(rows_ > 0 ? job.sampling : Sampling{}, deformed()) {
    std::atomic<bool> doubtful{false};
    // The same vectors for any thread count, since a sine's last bit can depend on its neighbours.
    const double cycles = costs().roi_set_up_cycles * kMaxLanes;
    for_each_index(context, ceil_div(rows_, kMaxLanes), cycles, [&](int64_t vector) {
      if (!set_up(vector * kMaxLanes)) doubtful = true;
    });
    for (int64_t row = 0; doubtful && row < rows_; ++row) {
      if (levels_[row] == kNoLevel) continue;
      const RoiFault fault = checked_grid(sampling(), rois_, row, scale(row), images()).fault;
      if (fault != RoiFault::kNone) reject_box(fault, "rois", job.rois, row, images());
    }
  }

  const GridSource<T>& source() const { return source_; }
  const BinPlacer<T>& places() const { return places_; }
  const Sampling& sampling() const { return source_.sampling; }
  bool deformed() const { return source_.offsets.data != nullptr; }
  int64_t size() const { return rows_ * sampling().classes; }
  const RoiGrid<T>& grid(int64_t roi) const { return grids_[source_.row_of(roi)]; }
  size_t level(int64_t roi) const { return map_of(source_.row_of(roi)); }

  // Of the map.
  int64_t slice(int64_t roi) const {
    const int64_t row = source_.row_of(roi);
    if (levels_[row] == kNoLevel) return 0;
    return roi + (int64_t(rois_[row * (sampling().rotated() ? 6 : 5)]) - row) * sampling().classes;
  }

  MapAxes<T> axes(size_t level) const {
    return map_axes<T>(map_layout(job_.maps[level]), sampling().border);
  }

  RoiOffsets<T> offsets(int64_t roi) const { return {source_.offsets, sampling(), roi}; }

  // About how many each of its bins has.
  double taps(int64_t roi) const { return taps_along(grid(roi).u) * taps_along(grid(roi).v); }
  double packed_cycles(int64_t roi) const {
    return tap_cycles(double(sampling().bins()), taps(roi));
  }

  Footprint footprint(int64_t roi, const MapAxes<T>& map, double in_place_cycles) const {
    const RoiGrid<T>& own = grid(roi);
    const Rect rect = rect_read(map, own.placement, extent(roi, 0, own.u), extent(roi, 1, own.v));
    return {roi, slice(roi), rect, {packed_cycles(roi), in_place_cycles}};
  }

 private:
  int64_t images() const { return job_.maps[0].shape[0]; }
  size_t map_of(int64_t row) const { return size_t(greater(levels_[row], 0)); }
  T scale(int64_t row) const { return T(job_.scales[map_of(row)]); }

  RoiGrid<T> grid_off_the_map() const {
    const T lengths[] = {0, 0, 0, 0};
    RoiGrid<T> off =
        roi_grid(sampling(), lengths, T(0), T(1), [](T, T, T) { return Placement<T>{}; });
    off.u.origin = off.v.origin = T(NAN);
    return off;
  }

  bool set_up(int64_t first) {
    const auto count = int(lesser<int64_t>(kMaxLanes, rows_ - first));
    T scales[kMaxLanes] = {};
    for (int64_t row = first; row < first + count; ++row) {
      levels_[row] = pyramid_level(job_.level_rule, rois_, row, sampling().rotated());
      scales[row - first] = scale(row);
    }
    const bool sound = sampling_kernels<T>().set_up_grids(sampling(), rois_, first, count, scales,
                                                          images(), &grids_[first]);
    for (int64_t row = first; row < first + count; ++row) {
      if (levels_[row] == kNoLevel) grids_[row] = grid_off_the_map();
    }
    return sound;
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

  // Of all the samples of a RoI, along u (direction 0) or v.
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
    return sample_extent(axis, starts, {0, axis.count()});
  }

  double taps_along(const SampleAxis<T>& axis) const {
    const double pairs = 2.0 * axis.count();
    return sampling().rotated() ? pairs : lesser(pairs, double(magnitude(axis.bin_size)) + 2);
  }

  const SampleJob& job_;
  Reals<T> rois_;
  int64_t rows_;
  Scratch<RoiGrid<T>> grids_;
  Scratch<int32_t> levels_;
  GridSource<T> source_;
  BinPlacer<T> places_;
};

}  // namespace ortops::cpu
