// The windows of RoIPool's RoIs: checked, and costed for the engine. Each RoI is one item.
#pragma once

#include <new>

#include "cpu/engine/piece_buffer.h"
#include "cpu/engine/read_plan.h"
#include "cpu/roi_errors.h"
#include "cpu/simd/roi_pool/kernels.h"

namespace ortops::cpu {

template <class S>
class WindowedRois {
  using T = Compute<S>;

 public:
  WindowedRois(const RoiPoolJob& job, bool finds_argmaxes, Context& context)
      : job_(job),
        reads_squares_(!finds_argmaxes && !job.features.channels_last),
        map_(map_layout(job.features)),
        rois_(context, size()) {
    for_each_index(context, size(), costs().roi_set_up_cycles, [&](int64_t row) {
      // Built in place: a copy would wait for each field's store.
      new (&rois_[row]) RoiWindows<T>(
          roi_windows(pooling_, reals<T>(job.rois), row, map_.images, map_.height, map_.width));
    });
    for (int64_t row = 0; row < size(); ++row) {
      if (rois_[row].fault == RoiFault::kNone) continue;
      reject_box(rois_[row].fault, "rois", job.rois, row, map_.images);
    }
  }

  int64_t size() const { return job_.rois.shape[0]; }
  int64_t channels() const { return job_.features.shape[1]; }
  PooledShape shape() const { return {size(), channels(), bins()}; }
  int64_t bins() const { return int64_t{pooling_.pooled_h} * pooling_.pooled_w; }
  const RoiPooling& pooling() const { return pooling_; }
  const RoiWindows<T>& operator[](int64_t row) const { return rois_[row]; }
  // Squares have no argmaxes, and channels-last data has no copy to turn into them.
  bool reads_squares() const { return reads_squares_; }
  static bool reads(int64_t /*row*/) { return true; }
  const Tensor& features() const { return job_.features; }
  const MapLayout& layout() const { return map_; }

  double packed_cycles(int64_t row) const {
    const Rect rect = rect_of(row);
    const T step = lesser(rois_[row].x.step, rois_[row].y.step);
    const double gain =
        reads_squares_ ? clamped<double>(step * step / 4, 1, costs().squares_gain_factor) : 1;
    return costs().packed_window_cycles * double(bins()) + reads_of(rect, 1) / gain;
  }

  double in_place_cycles(int64_t row) const {
    const Rect rect = rect_of(row);
    if (job_.features.channels_last) return kNever;
    if (rect.area() == 0)
      return price(Strategy::kInPlace, double(bins()) * costs().empty_window_cycles);
    // Each vector along a row is read down a bin's rows, and then shuffled for each of its columns.
    const double vectors =
        1 + (greater<double>(rect.x.size(), pooling_.pooled_w) - 1) * vector_share_;
    const double shuffles =
        lesser(double(rect.x.size()) / pooling_.pooled_w + 1, double{kMaxLanes} / 2);
    const double rows = costs().row_vector_cycles * (double(rect.y.size()) + pooling_.pooled_h);
    return price(Strategy::kInPlace,
                 vectors * (rows + pooling_.pooled_h * (costs().joined_vector_cycles + shuffles)));
  }

  // Of pixels, or of squares with this side. Each window shares one with the next.
  double reads_of(const Rect& rect, double side) const {
    return (rect.x.size() / side + pooling_.pooled_w) * (rect.y.size() / side + pooling_.pooled_h);
  }

  Footprint footprint(int64_t row, double in_place_cycles) const {
    return {row, rois_[row].image, rect_of(row), {packed_cycles(row), in_place_cycles}};
  }

 private:
  Rect rect_of(int64_t row) const {
    const RoiWindows<T>& roi = rois_[row];
    return {{roi.x.window(0).begin, roi.x.window(pooling_.pooled_w - 1).end},
            {roi.y.window(0).begin, roi.y.window(pooling_.pooled_h - 1).end}};
  }

  const RoiPoolJob& job_;
  const RoiPooling pooling_ = job_.pooling;
  bool reads_squares_;

  MapLayout map_;
  Scratch<RoiWindows<T>> rois_;
  double vector_share_ = costs().idle_lanes_factor / moves<S>().lanes;
};

}  // namespace ortops::cpu
