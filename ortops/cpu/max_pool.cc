#include <limits>

#include "cpu/cpu.h"
#include "cpu/parallel.h"
#include "cpu/roi_errors.h"
#include "cpu/traverse.h"

namespace ortops::cpu {
namespace {

// The windows of every RoI, all of which are valid.
template <class T>
std::vector<RoiWindows<T>> checked_windows(const MaxPoolJob& job) {
  const MapLayout map = map_layout(job.features);
  std::vector<RoiWindows<T>> rois;
  rois.reserve(size_t(job.rois.shape[0]));
  for (int64_t row = 0; row < job.rois.shape[0]; ++row) {
    rois.push_back(
        roi_windows(job.pooling, reals<T>(job.rois), row, map.images, map.height, map.width));
    if (rois.back().fault != RoiFault::kNone) {
      reject_box(rois.back().fault, "rois", job.rois, row, map.images, job.pooling.spatial_scale);
    }
  }
  return rois;
}

template <class T>
std::vector<Footprint> footprints_of(const std::vector<RoiWindows<T>>& rois,
                                     const MaxPoolJob& job) {
  const MaxPooling& pooling = job.pooling;
  const double bins = double(pooling.pooled_h) * pooling.pooled_w;
  std::vector<Footprint> footprints;
  footprints.reserve(rois.size());
  for (const RoiWindows<T>& roi : rois) {
    const Rect rect{{roi.x.window(0).begin, roi.x.window(pooling.pooled_w - 1).end},
                    {roi.y.window(0).begin, roi.y.window(pooling.pooled_h - 1).end}};
    // Neighbouring windows share a cell.
    const double rows = double(rect.y.size()) + pooling.pooled_h;
    const double columns = double(rect.x.size()) + pooling.pooled_w;
    // The planar kernel needs contiguous rows. It reads a vector at a time, and reduces each
    // window.
    const double planar =
        job.features.channels_last
            ? std::numeric_limits<float>::max()
            : 10 * bins + 2 * rows * (pooling.pooled_w + columns / kernels<T>().lanes);
    footprints.push_back(
        {int64_t(footprints.size()), roi.image, rect, 6 * bins + rows * columns, planar});
  }
  return footprints;
}

PooledShape pooled_shape(const MaxPoolJob& job) {
  return {job.rois.shape[0], job.features.shape[1],
          int64_t{job.pooling.pooled_h} * job.pooling.pooled_w};
}

// Finds a piece's maxima, and perhaps their positions.
template <class S, class T = Compute<S>>
class MaxFinder {
 public:
  MaxFinder(const MaxPoolJob& job, const std::vector<RoiWindows<T>>& rois, bool finds_positions,
            Context& context)
      : pooled_w_(job.pooling.pooled_w),
        rois_(rois),
        columns_(size_t(pooled_w_)),
        maxima_(context, pooled_shape(job)),
        positions_(context, finds_positions ? pooled_shape(job) : PooledShape{}) {}

  // A position is row * `row_step` + column.
  void find(const Piece& piece, const Block<S>& block, int64_t row_step) {
    list_windows(piece);
    windows_.index = block.index;
    windows_.position_step = row_step;
    auto* positions = reinterpret_cast<int32_t*>(positions_.rows(block).data);
    if (block.packed.data != nullptr) {
      kernels<S>().max_packed(windows_, read_only(block.packed), maxima_.rows(block), positions);
    } else {
      kernels<S>().max_planar(windows_, read_only(block.planar), maxima_.rows(block), positions);
    }
  }

  const PieceBuffer<T>& maxima() const { return maxima_; }
  const PieceBuffer<float>& positions() const { return positions_; }

 private:
  void list_windows(const Piece& piece) {
    const RoiWindows<T>& roi = rois_[size_t(piece.roi)];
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
  const std::vector<RoiWindows<T>>& rois_;
  int64_t listed_roi_ = -1;
  std::vector<Interval> columns_;  // Of that RoI.
  PieceBuffer<T> maxima_;
  PieceBuffer<float> positions_;  // Holds int32: a transpose only moves bits.
  Windows windows_{};
};

template <class S, class T = Compute<S>>
class ForwardWorker final : public PieceWorker<S> {
 public:
  ForwardWorker(const MaxPoolJob& job, const std::vector<RoiWindows<T>>& rois, S* y,
                float* argmaxes, Context& context)
      : finder_(job, rois, argmaxes != nullptr, context),
        width_(job.features.shape[3]),
        y_(y),
        argmaxes_(argmaxes) {}

  void visit(const Piece& piece, const Block<S>& block) override {
    finder_.find(piece, block, width_);
    finder_.maxima().store(piece, block, y_);
    if (argmaxes_ != nullptr) finder_.positions().store(piece, block, argmaxes_);
  }

 private:
  MaxFinder<S> finder_;
  int64_t width_;
  S* y_;
  float* argmaxes_;
};

// Finds the argmaxes again, which is faster than writing them out and reading them back.
template <class S, class T = Compute<S>>
class BackwardWorker final : public PieceWorker<T> {
 public:
  BackwardWorker(const MaxPoolJob& job, const std::vector<RoiWindows<T>>& rois, const MapView& view,
                 const S* dy, Context& context)
      : finder_(job, rois, true, context),
        features_({view, job.features.as<S>()}, context),
        dy_(dy),
        gradients_(context, pooled_shape(job)) {}

  void enter(const Region& region, const Footprint& footprint, const Block<T>& block) override {
    features_.open(region, block.first_channel, block.channels);
    source_ = features_.cover(footprint);
  }

  void visit(const Piece& piece, const Block<T>& block) override {
    finder_.find(piece, source_, block.index.row_step);
    gradients_.load(piece, block, dy_);
    const Pixels<T> to = block.pixels();
    const Matrix<T> gradients = gradients_.rows(block);
    const float* positions = finder_.positions().rows(block).data;
    for (int64_t row = 0; row < piece.bins * gradients.stride; row += gradients.stride) {
      for (int64_t c = 0; c < block.channels; ++c) {
        int32_t position = 0;
        memcpy(&position, positions + row + c, sizeof position);
        if (position < 0) continue;
        const uint32_t pixel = block.index.wrapped(block.index.origin + uint32_t(position));
        to.data[pixel * to.pixel_stride + c * to.channel_stride] += gradients.data[row + c];
      }
    }
  }

 private:
  MaxFinder<S> finder_;
  OwnBlock<S> features_;
  Block<S> source_{};
  const S* dy_;
  PieceBuffer<T> gradients_;
};

}  // namespace

void max_pool(const MaxPoolJob& job, const Tensor& y, const Tensor& argmaxes, Context& context) {
  with_float_type(y.dtype, [&](auto element) {
    using S = decltype(element);
    const auto rois = checked_windows<Compute<S>>(job);
    if (y.size() == 0) return;
    const auto make_worker = [&] {
      return std::make_unique<ForwardWorker<S>>(job, rois, y.as<S>(), argmaxes.as<float>(),
                                                context);
    };
    const BlockSource<S> map(view_of(job.features, y.shape[1]), job.features.as<S>());
    std::vector<Footprint> footprints = footprints_of(rois, job);
    read_map<S>(map, map.plan(footprints), {pooled_shape(job).bins, false, make_worker}, context);
  });
}

void max_pool_backward(const MaxPoolJob& job, const Tensor& dy, const Tensor& dx,
                       Context& context) {
  with_float_type(dy.dtype, [&](auto element) {
    using S = decltype(element);
    using T = Compute<S>;
    const auto rois = checked_windows<T>(job);
    fill_with_zeros(dx, context);
    if (dy.size() == 0 || dx.size() == 0) return;
    const MapView view = view_of(dx, dy.shape[1]);
    const auto make_worker = [&] {
      return std::make_unique<BackwardWorker<S>>(job, rois, view, dy.as<S>(), context);
    };
    const BlockSource<T> map(view, dx.as<T>(), true);
    std::vector<Footprint> footprints = footprints_of(rois, job);
    add_to_map<T>(map, map.plan(footprints), {pooled_shape(job).bins, false, make_worker}, context);
  });
}

}  // namespace ortops::cpu
