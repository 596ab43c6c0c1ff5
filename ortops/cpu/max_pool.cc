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
std::vector<Footprint> footprints_of(const std::vector<RoiWindows<T>>& rois, const MaxPoolJob& job) {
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
    // The planar kernel needs contiguous rows. It reads a vector at a time, and reduces each window.
    const double planar =
        job.features.channels_last
            ? std::numeric_limits<float>::max()
            : 10 * bins + 2 * rows * (pooling.pooled_w + columns / kernels<T>().lanes);
    footprints.push_back(
        {int64_t(footprints.size()), roi.image, rect, 6 * bins + rows * columns, planar});
  }
  return footprints;
}

template <class S, class T = Compute<S>>
class MaxWorker final : public PieceWorker<S> {
 public:
  // Either output may be null.
  MaxWorker(const MaxPoolJob& job, const std::vector<RoiWindows<T>>& rois, const PooledShape& shape, S* y, int32_t* argmaxes, Context& context)
      : pooled_w_(job.pooling.pooled_w), rois_(rois), y_(y), argmaxes_(argmaxes),
        maxima_(context, shape),
        positions_(context, argmaxes != nullptr ? shape : PooledShape{}) {
    windows_.map_width = job.features.shape[3];
  }

  void visit(const Piece& piece, const Block<S>& block) override {
    list_windows(piece);
    windows_.index = block.index;
    auto* positions = reinterpret_cast<int32_t*>(positions_.rows(block).data);
    if (block.packed.data != nullptr) {
      kernels<S>().max_packed(windows_, read_only(block.packed), maxima_.rows(block), positions);
    } else {
      kernels<S>().max_planar(windows_, read_only(block.planar), maxima_.rows(block), positions);
    }
    if (y_ != nullptr) maxima_.store(piece, block, y_);
    if (argmaxes_ != nullptr) positions_.store(piece, block, reinterpret_cast<float*>(argmaxes_));
  }

 private:
  void list_windows(const Piece& piece) {
    const RoiWindows<T>& roi = rois_[size_t(piece.roi)];
    auto i = int32_t(piece.first_bin / pooled_w_);
    auto j = int32_t(piece.first_bin % pooled_w_);
    Interval rows = roi.y.window(i);
    for (int bin = 0; bin < piece.bins; ++bin, ++j) {
      if (j == pooled_w_) {
        j = 0;
        rows = roi.y.window(++i);
      }
      windows_.x[bin] = bin < pooled_w_ ? roi.x.window(j) : windows_.x[bin - pooled_w_];
      windows_.y[bin] = rows;
    }
    windows_.bins = piece.bins;
  }

  int32_t pooled_w_;
  const std::vector<RoiWindows<T>>& rois_;
  S* y_;
  int32_t* argmaxes_;
  PieceBuffer<T> maxima_;
  PieceBuffer<float> positions_;  // Holds int32: a transpose only moves bits.
  Windows windows_{};
};

template <class S, class T = Compute<S>>
void pool(const MaxPoolJob& job, const std::vector<RoiWindows<T>>& rois, S* y, int32_t* argmaxes,
          Context& context) {
  const MapView view = view_of(job.features, job.features.shape[1]);
  const PooledShape shape{job.rois.shape[0], view.channels, int64_t{job.pooling.pooled_h} * job.pooling.pooled_w};
  read_map<S>(BlockSource<S>(view, job.features.as<S>()), footprints_of(rois, job), shape.bins,
      [&] { return std::make_unique<MaxWorker<S>>(job, rois, shape, y, argmaxes, context); }, context);
}

}  // namespace

void max_pool(const MaxPoolJob& job, const Tensor& y, const Tensor& argmaxes, Context& context) {
  with_float_type(y.dtype, [&](auto element) {
    using S = decltype(element);
    const auto rois = checked_windows<Compute<S>>(job);
    if (y.size() > 0) pool(job, rois, y.as<S>(), argmaxes.as<int32_t>(), context);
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
    // Finding the argmaxes again costs about as much as saving them, and no memory in between.
    const Scratch<int32_t> argmaxes(context, dy.size());
    pool<S>(job, rois, nullptr, argmaxes.get(), context);

    const MapLayout layout = map_layout(dx);
    const int64_t channels = dy.shape[1];
    const int64_t bins = dy.shape[2] * dy.shape[3];
    const double cycles = 3.0 * double(dy.shape[0] * bins);
    for_each_range(context, channels, cycles, [&](int64_t begin, int64_t end) {
      for (int64_t first = begin; first < end; first += 8) {
        for (int64_t row = 0; row < dy.shape[0]; ++row) {
          for (int64_t channel = first; channel < lesser(first + 8, end); ++channel) {
            T* const plane = dx.as<T>() + layout.offset(rois[size_t(row)].image, channel, 0);
            const int64_t start = (row * channels + channel) * bins;
            for (int64_t at = start; at < start + bins; ++at) {
              if (argmaxes[at] >= 0) plane[argmaxes[at] * layout.pixel_stride] += widen(dy.as<S>()[at]);
            }
          }
        }
      }
    });
  });
}

}  // namespace ortops::cpu
