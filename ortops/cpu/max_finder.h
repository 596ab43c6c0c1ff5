// Finds the maxima of RoIPool's windows in a packed block, forward and backward alike.
#pragma once

#include <vector>

#include "cpu/piece_buffer.h"
#include "cpu/roi_windows.h"

namespace ortops::cpu {

template <class S>
PooledShape pooled_shape(const WindowedRois<S>& rois) {
  return {rois.size(), rois.channels(), rois.bins()};
}

template <class S, class T = Compute<S>>
class MaxFinder {
 public:
  MaxFinder(const WindowedRois<S>& rois, bool finds_positions, Context& context)
      : pooled_w_(rois.pooling().pooled_w),
        rois_(rois),
        columns_(size_t(pooled_w_)),
        maxima_(context, pooled_shape(rois), sizeof(S)),
        positions_(context, finds_positions ? pooled_shape(rois) : PooledShape{}, sizeof(int32_t)) {
  }

  // A position is row * `row_step` + column.
  void find(const Piece& piece, const Block<S>& block, int64_t row_step) {
    list_windows(piece);
    windows_.index = block.index;
    windows_.position_step = row_step;
    auto* positions = reinterpret_cast<int32_t*>(positions_.rows(block).data);
    kernels<S>().max_packed(windows_, read_only(block.packed), maxima_.rows(block), positions);
  }

  Windows& windows() { return windows_; }
  PieceBuffer<T>& maxima() { return maxima_; }
  PieceBuffer<float>& positions() { return positions_; }

 private:
  void list_windows(const Piece& piece) {
    const RoiWindows<T>& roi = rois_[piece.roi];
    if (listed_roi_ != piece.roi) {
      listed_roi_ = piece.roi;
      for (int32_t j = 0; j < pooled_w_; ++j) columns_[size_t(j)] = roi.x.window(j);
    }
    for_each_row_of(piece, pooled_w_, [&](int bin, int32_t i, int32_t j, int count) {
      const Interval rows = roi.y.window(i);
      for (int k = 0; k < count; ++k) {
        windows_.x[bin + k] = columns_[size_t(j) + size_t(k)];
        windows_.y[bin + k] = rows;
      }
    });
    windows_.bins = piece.bins;
  }

  int32_t pooled_w_;
  const WindowedRois<S>& rois_;
  int64_t listed_roi_ = -1;
  std::vector<Interval> columns_;  // Of that RoI.
  PieceBuffer<T> maxima_;
  PieceBuffer<float> positions_;  // Holds int32: a transpose only moves bits.
  Windows windows_{{}, {}, 0, {}, 0, 1};
};

}  // namespace ortops::cpu
