#include "cpu/cpu.h"
#include "cpu/piece_buffer.h"
#include "cpu/roi_windows.h"

namespace ortops::cpu {
namespace {

template <class S>
PooledShape pooled_shape(const WindowedRois<S>& rois) {
  return {rois.size(), rois.channels(), rois.bins()};
}

// Finds a piece's maxima, and perhaps their positions.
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

template <class S, class T = Compute<S>>
class ForwardWorker final : public PieceWorker<S> {
 public:
  ForwardWorker(const WindowedRois<S>& rois, int64_t width, S* y, float* argmaxes, Context& context)
      : finder_(rois, argmaxes != nullptr, context), width_(width), y_(y), argmaxes_(argmaxes) {}

  void open(const Region& region, int64_t /*first_channel*/, int64_t /*width*/) override {
    region_ = &region;
    finder_.windows().side = 1;
  }

  void enter(const Footprint& footprint, const Block<S>& block) override {
    const int64_t stride = block.packed.pixel_stride;
    for (int32_t& side = finder_.windows().side; side < footprint.square_side; side *= 2) {
      const int64_t right = side * stride;
      const int64_t down = right * block.index.row_step;
      kernels<S>().double_squares(block.packed.data, region_->rect.area() * stride - down - right,
                                  right, down);
    }
  }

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
  const Region* region_ = nullptr;
};

// Finds the argmaxes again, which is faster than writing them out and reading them back.
template <class S, class T = Compute<S>>
class BackwardWorker final : public PieceWorker<T> {
 public:
  BackwardWorker(const WindowedRois<S>& rois, const BlockSource<S>& features, const S* dy,
                 Context& context)
      : finder_(rois, true, context),
        features_(features, context),
        dy_(dy),
        gradients_(context, pooled_shape(rois)) {}

  void open(const Region& region, int64_t first_channel, int64_t width) override {
    features_.open(region, first_channel, width);
  }
  void enter(const Footprint& footprint, const Block<T>& /*block*/) override {
    source_ = features_.cover(footprint);
  }

  void visit(const Piece& piece, const Block<T>& block) override {
    finder_.find(piece, source_, block.index.row_step);
    gradients_.load(piece, block, dy_);
    Windows& windows = finder_.windows();
    windows.index = block.index;
    const Matrix<T> gradients = gradients_.rows(block);
    Pixels<T> to = block.packed;
    to.channels = block.channels;
    kernels<T>().scatter_to_argmaxes(
        windows, reinterpret_cast<const int32_t*>(finder_.positions().rows(block).data),
        {gradients.data, gradients.stride}, to);
  }

 private:
  MaxFinder<S> finder_;
  OwnBlock<S> features_;
  Block<S> source_{};
  const S* dy_;
  PieceBuffer<T> gradients_;
};

template <class S>
void pool_directly(const WindowedRois<S>& rois, const DirectRois& direct, S* y, int32_t* argmaxes,
                   Context& context) {
  const int32_t height = rois.pooling().pooled_h;
  direct.run(height, context, [&](int64_t begin, int64_t end, int64_t channel, int64_t width) {
    for (int64_t index = begin / height, i = begin % height; begin < end;) {
      const int64_t rows = std::min({end - begin, height - i, int64_t{kPieceBins}});
      const int64_t at =
          (direct[index] * rois.channels() + channel) * rois.bins() + i * rois.pooling().pooled_w;
      rois.pool(direct[index], {int32_t(i), int32_t(i + rows)}, channel, width,
                {y + at, rois.bins()}, argmaxes != nullptr ? argmaxes + at : nullptr);
      begin += rows;
      i += rows;
      if (i == height) {
        i = 0;
        ++index;
      }
    }
  });
}

// A channel belongs to one thread, as in `add_to_map`.
template <class S, class T = Compute<S>>
void add_directly(const WindowedRois<S>& rois, const DirectRois& direct, const S* dy,
                  const Tensor& dx, Context& context) {
  if (direct.size() == 0) return;
  const auto [height, width, scale] = rois.pooling();
  const MapLayout layout = map_layout(dx);
  const int threads = threads_for(2 * direct.cycles(), context);
  const int64_t channels =
      lesser<int64_t>(ceil_div(rois.channels(), threads), clamped(4096 / width, 1, 32));
  const int32_t rows = clamped(256 / width, 1, lesser(height, kPieceBins));
  const int64_t stride = int64_t{rows} * width;
  run_workers(context, threads, ceil_div(rois.channels(), channels), [&] {
    return [&, height = height, width = width, maxima = Scratch<S>(context, channels * stride),
            argmaxes = Scratch<int32_t>(context, channels * stride)](int64_t task) {
      const int64_t first = task * channels;
      for (int64_t index = 0; index < direct.size(); ++index) {
        const int64_t roi = direct[index];
        for (int32_t i = 0; i < height; i += rows) {
          const Interval part{i, lesser(i + rows, height)};
          rois.pool(roi, part, first, channels, {maxima.get(), stride}, argmaxes.get());
          for (int64_t c = first; c < lesser(first + channels, rois.channels()); ++c) {
            const S* from = dy + (roi * rois.channels() + c) * rois.bins() + int64_t{i} * width;
            const int32_t* positions = &argmaxes[(c - first) * stride];
            T* plane = dx.as<T>() + layout.offset(rois[roi].image, c, 0);
            for (int64_t bin = 0; bin < int64_t{part.size()} * width; ++bin) {
              if (positions[bin] >= 0) plane[positions[bin]] += widen(from[bin]);
            }
          }
        }
      }
    };
  });
}

}  // namespace

void max_pool(const MaxPoolJob& job, const Tensor& y, const Tensor& argmaxes, Context& context) {
  with_float_type(y.dtype, [&](auto element) {
    using S = decltype(element);
    const WindowedRois<S> rois(job, argmaxes.present(), context);
    if (y.size() == 0) return;
    const auto make_worker = [&] {
      return std::make_unique<ForwardWorker<S>>(rois, job.features.shape[3], y.as<S>(),
                                                argmaxes.as<float>(), context);
    };
    const BlockSource<S> map(view_of(job.features, rois.channels()), job.features.as<S>());
    ReadPlan plan(map, rois);
    for (Region& region : plan.regions) {
      if (rois.reads_squares()) rois.choose_squares(region);
    }
    pool_directly(rois, plan.direct, y.as<S>(), argmaxes.as<int32_t>(), context);
    read_map<S>(map, plan.regions, {rois.bins(), false, make_worker}, context);
  });
}

void max_pool_backward(const MaxPoolJob& job, const Tensor& dy, const Tensor& dx,
                       Context& context) {
  with_float_type(dy.dtype, [&](auto element) {
    using S = decltype(element);
    using T = Compute<S>;
    const WindowedRois<S> rois(job, true, context);
    fill_with_zeros(dx, context);
    if (dy.size() == 0 || dx.size() == 0) return;
    const MapView view = view_of(dx, rois.channels());
    const auto make_worker = [&] {
      return std::make_unique<BackwardWorker<S>>(rois, BlockSource<S>(view, job.features.as<S>()),
                                                 dy.as<S>(), context);
    };
    const BlockSource<T> map(view, dx.as<T>(), true);
    const ReadPlan plan(map, rois);
    add_directly(rois, plan.direct, dy.as<S>(), dx, context);
    add_to_map<T>(map, plan.regions, {rois.bins(), false, make_worker}, context);
  });
}

}  // namespace ortops::cpu
