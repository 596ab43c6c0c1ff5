#include "cpu/cpu_backend.h"
#include "cpu/engine/ring.h"
#include "cpu/roi_pool/in_place_maxima.h"
#include "cpu/roi_pool/packed_maxima.h"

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
        gradients_(context, rois.shape()) {}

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

    Pixels<T> to = block.pixels;
    to.channels = block.channels;
    kernels<RoiPoolKernels<T>>().scatter_to_argmaxes(
        windows, reinterpret_cast<const int32_t*>(finder_.positions().rows(block.channels).data),
        gradients_.rows(block.channels), to,
        int64_t(costs().offered_window_factor * moves<T>().lanes));
  }

 private:
  MaxFinder<S> finder_;
  OwnBlock<S> features_;
  Block<T> source_{};
  const S* dy_;
  PieceBuffer<T> gradients_;
};

}  // namespace

void CpuBackend::roi_pool_backward(const RoiPoolJob& job, const Tensor& dy, const Tensor& dx,
                                   Context& context) const {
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
    add_in_place(rois, plan.in_place, dy.as<S>(), dx.as<T>(), context);
    add_to_map(map, plan.regions, {rois.bins(), false, make_worker}, context);
  });
}

}  // namespace ortops::cpu
