#include "cpu/cpu.h"
#include "cpu/max_finder.h"

namespace ortops::cpu {
namespace {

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

// Adds the gradients of RoIs that are read directly, a few channels and rows of bins at a time.
template <class S, class T = Compute<S>>
class DirectAdder {
 public:
  DirectAdder(const WindowedRois<S>& rois, int64_t width, const S* dy, const Tensor& dx,
              Context& context)
      : rois_(rois),
        width_(width),
        dy_(dy),
        dx_(dx.as<T>()),
        layout_(map_layout(dx)),
        rows_(clamped(256 / rois.pooling().pooled_w, 1, kPieceBins)),
        stride_(int64_t{rows_} * rois.pooling().pooled_w),
        maxima_(context, width * stride_),
        argmaxes_(context, width * stride_) {}

  void add(int64_t roi, int64_t first_channel) {
    const MaxPooling& pooling = rois_.pooling();
    for (int32_t i = 0; i < pooling.pooled_h; i += rows_) {
      const Interval rows{i, lesser(i + rows_, pooling.pooled_h)};
      const int64_t bins = int64_t{rows.size()} * pooling.pooled_w;
      rois_.pool(roi, rows, first_channel, width_, {maxima_.get(), stride_}, argmaxes_.get());
      for (int64_t c = first_channel; c < lesser(first_channel + width_, rois_.channels()); ++c) {
        const S* gradients =
            dy_ + pooled_shape(rois_).offset(roi, c, int64_t{i} * pooling.pooled_w);
        const int32_t* positions = &argmaxes_[(c - first_channel) * stride_];
        T* plane = dx_ + layout_.offset(rois_[roi].image, c, 0);
        for (int64_t bin = 0; bin < bins; ++bin) {
          if (positions[bin] >= 0) plane[positions[bin]] += widen(gradients[bin]);
        }
      }
    }
  }

 private:
  const WindowedRois<S>& rois_;
  int64_t width_;
  const S* dy_;
  T* dx_;
  MapLayout layout_;
  int32_t rows_;
  int64_t stride_;
  Scratch<S> maxima_;
  Scratch<int32_t> argmaxes_;
};

// A channel belongs to one thread, as in `add_to_map`.
template <class S>
void add_directly(const WindowedRois<S>& rois, const DirectRois& direct, const S* dy,
                  const Tensor& dx, Context& context) {
  if (direct.size() == 0) return;
  const int threads = threads_for(2 * direct.cycles(), context);
  // Few enough channels for their argmaxes to stay in L1.
  const int64_t width = lesser<int64_t>(ceil_div(rois.channels(), threads),
                                        clamped(4096 / rois.pooling().pooled_w, 1, 16));
  run_workers(context, threads, ceil_div(rois.channels(), width), [&] {
    return [&, adder = DirectAdder<S>(rois, width, dy, dx, context)](int64_t task) mutable {
      for (int64_t index = 0; index < direct.size(); ++index) {
        adder.add(direct[index], task * width);
      }
    };
  });
}

}  // namespace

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
