// Finds the maxima of RoIPool's windows in a packed block, forward and backward alike.
#pragma once

#include "cpu/roi_pool/roi_windows.h"

namespace ortops::cpu {

template <class S, class T = Compute<S>>
class MaxFinder {
 public:
  MaxFinder(const WindowedRois<S>& rois, bool finds_positions, Context& context)
      : rois_(rois),
        columns_(size_t(rois.pooling().pooled_w)),
        maxima_(context, rois.shape(), sizeof(S)),
        positions_(context, finds_positions ? rois.shape() : PooledShape{}, sizeof(int32_t)) {}

  // A position is row * `row_step` + column.
  void find(const Piece& piece, const Block<T>& block, int64_t row_step) {
    list_windows(piece);
    windows_.index = block.index;
    windows_.position_step = row_step;
    auto* positions = reinterpret_cast<int32_t*>(positions_.rows(block.channels).data);
    kernels<RoiPoolKernels<T>>().max_packed(windows_, block.pixels, maxima_.rows(block.channels),
                                            positions);
  }

  Windows& windows() { return windows_; }
  PieceBuffer<T>& maxima() { return maxima_; }
  PieceBuffer<float>& positions() { return positions_; }

 private:
  void list_windows(const Piece& piece) {
    const RoiWindows<T>& roi = rois_[piece.item];
    if (listed_roi_ != piece.item) {
      listed_roi_ = piece.item;
      for (size_t j = 0; j < columns_.size(); ++j) columns_[j] = roi.x.window(int32_t(j));
    }
    for_each_row_of(piece, int64_t(columns_.size()), [&](int bin, int32_t i, int32_t j, int count) {
      const Interval rows = roi.y.window(i);
      for (int k = 0; k < count; ++k) {
        windows_.x[bin + k] = columns_[size_t(j) + size_t(k)];
        windows_.y[bin + k] = rows;
      }
    });
    windows_.bins = piece.bins;
  }

  const WindowedRois<S>& rois_;
  int64_t listed_roi_ = -1;
  std::vector<Interval> columns_;  // Of that RoI.
  PieceBuffer<T> maxima_;
  PieceBuffer<float> positions_;  // Holds int32: a transpose only moves bits.
  Windows windows_{{}, {}, 0, {}, 0, 1};
};

}  // namespace ortops::cpu
