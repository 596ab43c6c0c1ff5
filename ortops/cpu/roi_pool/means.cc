// PSRoIPool: the mean of each window, in the planes of its own bin.
#include "cpu/cpu_backend.h"
#include "cpu/engine/staged_bins.h"
#include "cpu/roi_pool/checked_windows.h"
#include "cpu/simd/roi_pool/kernels.h"

namespace ortops::cpu {
namespace {

// Each RoI's rows of windows, and then its columns.
template <class T>
class WindowTable {
 public:
  WindowTable(const CheckedWindows<T>& rois, Context& context)
      : height_(rois.pooling().pooled_h),
        width_(rois.pooling().pooled_w),
        sides_(context, rois.size() * (height_ + width_)) {
    for_each_index(context, rois.size(), costs().packed_window_cycles * double(height_ + width_),
                   [&](int64_t roi) {
                     Interval* side = &sides_[roi * (height_ + width_)];
                     for (int32_t i = 0; i < height_; ++i) *side++ = rois[roi].y.window(i);
                     for (int32_t j = 0; j < width_; ++j) *side++ = rois[roi].x.window(j);
                   });
  }

  // The item is a RoI; or, given `rois`, one bin of those.
  void list(const Piece& piece, const int64_t* rois, const PixelIndex& index,
            PlaneWindows& windows) const {
    windows.bins = piece.bins;
    windows.index = index;
    const auto put = [&](int at, int64_t roi, int64_t i, int64_t j, int64_t plane) {
      const Interval* const sides = &sides_[roi * (height_ + width_)];
      windows.y[at] = sides[i];
      windows.x[at] = sides[height_ + j];
      windows.origins[at] = uint32_t(plane) * index.plane_step;
    };
    if (rois != nullptr) {
      const int64_t i = piece.item / width_;
      const int64_t j = piece.item % width_;
      for (int at = 0; at < piece.bins; ++at) put(at, rois[piece.first_bin + at], i, j, 0);
      return;
    }
    for_each_row_of(piece, width_, [&](int first, int32_t i, int32_t j, int count) {
      for (int k = 0; k < count; ++k)
        put(first + k, piece.item, i, j + k, piece.first_bin + first + k);
    });
  }

 private:
  int64_t height_;
  int64_t width_;
  Scratch<Interval> sides_;
};

// It stores to `pooled`, or if that is constant, spreads it over the block.
template <class E, class T = Compute<std::remove_const_t<E>>>
class MeanWorker final : public PieceWorker<T> {
  static constexpr bool kSpreads = std::is_const_v<E>;

 public:
  MeanWorker(const WindowTable<T>& table, const int64_t* rois, const PooledShape& shape, E* pooled,
             Context& context)
      : table_(table),
        rois_(rois),
        pooled_(pooled),
        values_(context, shape, kSpreads ? 0 : sizeof(E)) {}

  void visit(const Piece& piece, const Block<T>& block) override {
    table_.list(piece, rois_, block.index, windows_);
    if constexpr (kSpreads) {
      values_.load(piece, block, pooled_);
      kernels<RoiPoolKernels<T>>().spread_means(windows_, values_.rows(block.channels),
                                                block.pixels);
    } else {
      kernels<RoiPoolKernels<T>>().find_means(windows_, block.pixels, values_.rows(block.channels));
      values_.store(piece, block, pooled_);
    }
  }

 private:
  const WindowTable<T>& table_;
  const int64_t* rois_;
  E* pooled_;
  PieceBuffer<T> values_;
  PlaneWindows windows_{};
};

template <class M, class E, class T>
void visit_regions(const BlockSource<M>& map, const std::vector<Region>& regions,
                   const WindowTable<T>& table, const int64_t* rois, const PooledShape& shape,
                   E* pooled, Context& context) {
  const Visits<T> visits{
      shape.bins, false,
      [&] { return std::make_unique<MeanWorker<E>>(table, rois, shape, pooled, context); }};
  if constexpr (std::is_const_v<E>) {
    add_to_map(map, regions, visits, context);
  } else {
    read_map(map, regions, visits, context);
  }
}

// A block in place has no copy, and so cannot be widened.
template <class T>
std::vector<Footprint> footprints_of(const CheckedWindows<T>& rois, bool widens) {
  std::vector<Footprint> footprints;
  footprints.reserve(size_t(rois.size()));
  for (int64_t roi = 0; roi < rois.size(); ++roi) {
    const Rect rect = rois.rect_of(roi);
    const double cycles =
        costs().packed_window_cycles * double(rois.bins()) + rois.reads_of(rect, 1);
    const double in_place =
        widens ? kNever : price(Strategy::kInPlace, cycles * costs().strided_mean_factor);
    footprints.push_back({roi, rois[roi].image, rect, {cycles, in_place}});
  }
  return footprints;
}

// Forward, `map` is X and `pooled` is Y. Backward, they are their gradients, and `pooled` is
// constant.
template <class M, class E, class T>
void pool(const CheckedWindows<T>& rois, const BlockSource<M>& map, E* pooled, Context& context) {
  const WindowTable<T> table(rois, context);
  const MapView& view = map.view();
  std::vector<Footprint> footprints = footprints_of(rois, !std::is_same_v<M, T>);
  std::vector<Region> regions = map.plan(footprints);
  // RoIs with equal sides have equal windows, which makes the loops over them easy to predict.
  const auto side = [](const WindowAxis<T>& axis, int32_t bins) {
    return uint64_t(lesser(axis.step * T(bins) + T(0.5), T(255)));
  };
  const auto size_of = [&](int64_t roi) {
    return side(rois[roi].y, rois.pooling().pooled_h) << 8 |
           side(rois[roi].x, rois.pooling().pooled_w);
  };
  const auto any = [](const Region& /*region*/) { return true; };
  for (const Region& region :
       take_for_bin_by_bin<std::remove_const_t<E>>(regions, view, rois.bins(), any)) {
    const StagedBins<T> order(
        view, region, rois.bins(), size_of, [](int64_t bin) { return bin; }, context);
    if constexpr (std::is_const_v<E>) order.load(pooled, context);
    std::conditional_t<std::is_const_v<E>, const T, T>* const staged = order.staged();
    visit_regions(order.source(map), order.regions, table, order.rois(), order.shape(view), staged,
                  context);
    if constexpr (!std::is_const_v<E>) order.store(pooled, context);
  }
  visit_regions(map, regions, table, nullptr, {rois.size(), view.channels, rois.bins()}, pooled,
                context);
}

}  // namespace

void CpuBackend::ps_roi_pool(const RoiPoolJob& job, const Tensor& y, Context& context) const {
  with_float_type(y.dtype, [&](auto element) {
    using S = decltype(element);
    const CheckedWindows<Compute<S>> rois(job, context);
    if (y.size() == 0) return;
    pool(rois, BlockSource<S>(view_of(job.features, y.shape[1], rois.bins()), job.features.as<S>()),
         y.as<S>(), context);
  });
}

void CpuBackend::ps_roi_pool_backward(const RoiPoolJob& job, const Tensor& dy, const Tensor& dx,
                                      Context& context) const {
  with_float_type(dy.dtype, [&](auto element) {
    using S = decltype(element);
    using T = Compute<S>;
    const CheckedWindows<T> rois(job, context);
    fill_with_zeros(dx, context);
    if (dy.size() == 0 || dx.size() == 0) return;
    pool(rois, BlockSource<T>(view_of(dx, dy.shape[1], rois.bins()), dx.as<T>(), true),
         dy.as<const S>(), context);
  });
}

}  // namespace ortops::cpu
