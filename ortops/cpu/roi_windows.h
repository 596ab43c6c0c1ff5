// The windows of RoIPool's RoIs: checked, costed, and pooled from the map where it lies.
#pragma once

#include <limits>
#include <new>

#include "cpu/read_plan.h"
#include "cpu/roi_errors.h"

namespace ortops::cpu {

template <class S>
class WindowedRois {
  using T = Compute<S>;

 public:
  WindowedRois(const MaxPoolJob& job, bool finds_argmaxes, Context& context)
      : job_(job),
        reads_squares_(!finds_argmaxes && !job.features.channels_last),
        pooling_(job.pooling),
        map_(map_layout(job.features)),
        rois_(context, size()) {
    for_each_range(context, size(), kSetUpCycles, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        // Built in place: a copy would wait for each field's store.
        new (&rois_[row]) RoiWindows<T>(
            roi_windows(pooling_, reals<T>(job.rois), row, map_.images, map_.height, map_.width));
      }
    });
    for (int64_t row = 0; row < size(); ++row) {
      if (rois_[row].fault == RoiFault::kNone) continue;
      reject_box(rois_[row].fault, "rois", job.rois, row, map_.images);
    }
  }

  int64_t size() const { return job_.rois.shape[0]; }
  int64_t channels() const { return job_.features.shape[1]; }
  int64_t bins() const { return int64_t{pooling_.pooled_h} * pooling_.pooled_w; }
  const MaxPooling& pooling() const { return pooling_; }
  const RoiWindows<T>& operator[](int64_t row) const { return rois_[row]; }
  // Squares have no argmaxes, and channels-last data has no copy to turn into them.
  bool reads_squares() const { return reads_squares_; }
  static bool reads(int64_t /*row*/) { return true; }

  Costs costs(int64_t row) const {
    const Rect rect = rect_of(row);
    if (rect.area() == 0) return {double(bins()), double(bins()) / 4, true};
    // Neighbouring windows share a cell.
    const double rows = double(rect.y.size()) + pooling_.pooled_h;
    const double columns = double(rect.x.size()) + pooling_.pooled_w;
    // Squares can save more than this, but doubling them takes its share.
    const T step = lesser(rois_[row].x.step, rois_[row].y.step);
    const double packed =
        6 * double(bins()) +
        rows * columns / (reads_squares_ ? clamped<double>(step * step / 4, 1, 3) : 1);
    if (job_.features.channels_last) return {packed, std::numeric_limits<float>::max(), false};
    // Each vector along a row is read down a bin's rows, and then shuffled for each of its columns.
    const double vectors =
        1 + (greater<double>(rect.x.size(), pooling_.pooled_w) - 1) * vector_share_;
    const double shuffles = lesser(columns / pooling_.pooled_w, 8.0);
    return {packed, vectors * (1.5 * rows + pooling_.pooled_h * (4 + shuffles)), true};
  }

  Footprint footprint(int64_t row, const Costs& costs) const {
    return {row, rois_[row].image, rect_of(row), costs};
  }

  // Pools up to kPieceBins rows of a RoI's bins, for up to `width` channels.
  void pool(int64_t row, Interval rows, int64_t first_channel, int64_t width, Matrix<S> maxima,
            int32_t* argmaxes) const {
    const int64_t plane = map_.height * map_.width;
    const S* x = job_.features.as<S>() + (rois_[row].image * channels() + first_channel) * plane;
    kernels<S>().max_direct({rois_[row], pooling_.pooled_w, rows},
                            {{x, plane}, maxima, lesser(width, channels() - first_channel)},
                            argmaxes);
  }

 private:
  static constexpr double kSetUpCycles = 50;

  Rect rect_of(int64_t row) const {
    const RoiWindows<T>& roi = rois_[row];
    return {{roi.x.window(0).begin, roi.x.window(pooling_.pooled_w - 1).end},
            {roi.y.window(0).begin, roi.y.window(pooling_.pooled_h - 1).end}};
  }

  const MaxPoolJob& job_;
  bool reads_squares_;
  MaxPooling pooling_;
  MapLayout map_;
  Scratch<RoiWindows<T>> rois_;
  // Whole bins seldom fill a vector.
  double vector_share_ = 1.25 / kernels<S>().lanes;
};

}  // namespace ortops::cpu
