#include "cpu/cpu.h"
#include "cpu/max_finder.h"
#include "cpu/squares.h"

namespace ortops::cpu {
namespace {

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
    for (int32_t& side = finder_.windows().side; side < footprint.square_side; side *= 2) {
      double_squares(block, *region_, side);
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
      if (rois.reads_squares()) choose_squares(rois, region);
    }
    pool_directly(rois, plan.direct, y.as<S>(), argmaxes.as<int32_t>(), context);
    read_map<S>(map, plan.regions, {rois.bins(), false, make_worker}, context);
  });
}

}  // namespace ortops::cpu
