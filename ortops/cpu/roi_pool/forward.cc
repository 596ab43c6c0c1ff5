#include "cpu/cpu_backend.h"
#include "cpu/roi_pool/in_place_maxima.h"
#include "cpu/roi_pool/packed_maxima.h"
#include "cpu/roi_pool/squares.h"

namespace ortops::cpu {
namespace {

template <class S, class T = Compute<S>>
class ForwardWorker final : public PieceWorker<T> {
 public:
  ForwardWorker(const WindowedRois<S>& rois, const SquareSides& sides, S* y, float* argmaxes,
                Context& context)
      : finder_(rois, argmaxes != nullptr, context),
        sides_(sides),
        width_(rois.layout().width),
        y_(y),
        argmaxes_(argmaxes) {}

  void open(const Region& region, int64_t /*first_channel*/, int64_t /*width*/) override {
    region_ = &region;
    finder_.windows().side = 1;
  }

  void enter(const Footprint& footprint, const Block<T>& block) override {
    if (!region_->rewritten) return;
    for (int32_t& side = finder_.windows().side; side < sides_[size_t(footprint.item)]; side *= 2) {
      double_squares(block, *region_, side);
    }
  }

  void visit(const Piece& piece, const Block<T>& block) override {
    finder_.find(piece, block, width_);
    finder_.maxima().store(piece, block, y_);
    if (argmaxes_ != nullptr) finder_.positions().store(piece, block, argmaxes_);
  }

 private:
  MaxFinder<S> finder_;
  const SquareSides& sides_;
  int64_t width_;
  S* y_;
  float* argmaxes_;
  const Region* region_ = nullptr;
};

}  // namespace

void CpuBackend::roi_pool(const RoiPoolJob& job, const Tensor& y, const Tensor& argmaxes,
                          Context& context) const {
  with_float_type(y.dtype, [&](auto element) {
    using S = decltype(element);
    const WindowedRois<S> rois(job, argmaxes.present(), context);
    if (y.size() == 0) return;
    SquareSides sides;
    const auto make_worker = [&] {
      return std::make_unique<ForwardWorker<S>>(rois, sides, y.as<S>(), argmaxes.as<float>(),
                                                context);
    };
    const BlockSource<S> map(view_of(job.features, rois.channels()), job.features.as<S>());
    ReadPlan plan(map, rois);
    for (Region& region : plan.regions) {
      if (rois.reads_squares()) choose_squares(rois, region, sides);
    }
    pool_in_place(rois, plan.in_place, y.as<S>(), argmaxes.as<int32_t>(), context);
    read_map(map, plan.regions, {rois.bins(), false, make_worker}, context);
  });
}

}  // namespace ortops::cpu
