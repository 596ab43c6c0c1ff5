// The windows of RoIPool's RoIs: costed for the engine. Each RoI is one item.
#pragma once

#include "cpu/engine/piece_buffer.h"
#include "cpu/engine/read_plan.h"
#include "cpu/roi_pool/checked_windows.h"
#include "cpu/simd/roi_pool/kernels.h"

namespace ortops::cpu {

template <class S>
class WindowedRois : public CheckedWindows<Compute<S>> {
  using T = Compute<S>;
  using Base = CheckedWindows<T>;

 public:
  using Base::bins, Base::pooling, Base::reads_of, Base::rect_of, Base::size;

  WindowedRois(const RoiPoolJob& job, bool finds_argmaxes, Context& context)
      : Base(job, context),
        job_(job),
        reads_squares_(!finds_argmaxes && !job.features.channels_last) {}

  int64_t channels() const { return job_.features.shape[1]; }
  PooledShape shape() const { return {size(), channels(), bins()}; }
  // Squares have no argmaxes, and channels-last data has no copy to turn into them.
  bool reads_squares() const { return reads_squares_; }
  static bool reads(int64_t /*row*/) { return true; }
  const Tensor& features() const { return job_.features; }

  double packed_cycles(int64_t row) const {
    const Rect rect = rect_of(row);
    const T step = lesser((*this)[row].x.step, (*this)[row].y.step);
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
        1 + (greater<double>(rect.x.size(), pooling().pooled_w) - 1) * vector_share_;
    const double shuffles =
        lesser(double(rect.x.size()) / pooling().pooled_w + 1, double{kMaxLanes} / 2);
    const double rows = costs().row_vector_cycles * (double(rect.y.size()) + pooling().pooled_h);
    return price(Strategy::kInPlace,
                 vectors * (rows + pooling().pooled_h * (costs().joined_vector_cycles + shuffles)));
  }

  Footprint footprint(int64_t row, double in_place_cycles) const {
    return {row, (*this)[row].image, rect_of(row), {packed_cycles(row), in_place_cycles}};
  }

 private:
  const RoiPoolJob& job_;
  bool reads_squares_;
  double vector_share_ = costs().idle_lanes_factor / moves<S>().lanes;
};

}  // namespace ortops::cpu
