// Samples RoIs from a map where it lies, with the bins of several RoIs side by side in a vector.
#pragma once

#include "cpu/read_plan.h"
#include "cpu/roi_grids.h"

namespace ortops::cpu {

// The slices that read one level of a job.
template <class S>
class LevelSamples {
  using T = Compute<S>;

 public:
  LevelSamples(const RoiGrids<T>& grids, size_t level, const MapView& view)
      : grids_(grids), level_(level), view_(view), map_(grids.map(level)) {
    const MapLayout& layout = view.layout;
    map_.index = {0, 0, uint32_t(layout.width), 1};
    direct_ = kernels<S>().sample_queue != nullptr && !view.channels_last && layout.width > 1 &&
              layout.height > 0 && layout.images * layout.image_stride <= UINT32_MAX;
  }

  int64_t size() const { return grids_.slices(); }
  int64_t bins() const { return grids_.sampling().bins(); }
  bool reads(int64_t slice) const { return grids_.level(slice) == level_; }

  Costs costs(int64_t slice) const {
    const RoiGrid<T>& grid = grids_.grid(slice);
    const Costs from_taps = grids_.costs(slice);
    if (!direct_ || greater(grid.u.count, grid.v.count) > kMostSamples) return from_taps;
    return {from_taps.packed, 2 + double(bins()) * (1 + kSampleCycles * double(grid.samples())),
            true};
  }

  Footprint footprint(int64_t slice, const Costs& costs) const {
    return grids_.footprint(slice, map_, costs);
  }

  void sample(const DirectRois& slices, const S* x, S* y, Context& context) const {
    const Planes<S> planes{{x, view_.channel_stride()}, {y, bins()}, view_.channels};
    slices.run(ceil_div(bins(), kPieceBins), context,
               [&](int64_t begin, int64_t end, int64_t first_channel, int64_t width) {
                 sample(slices, begin, end,
                        {planes.part(first_channel, width), map_, grids_.sampling()});
               });
  }

 private:
  // Along each axis. Sums are kept in float, and a lane with many samples holds up the others.
  static constexpr int32_t kMostSamples = 32;
  static constexpr double kSampleCycles = 2.4;

  void sample(const DirectRois& slices, int64_t begin, int64_t end, const DirectJob<S>& job) const {
    const Kernels<S>& simd = kernels<S>();
    const T seed = job.sampling.takes_max ? max_seed<T>(false) : 0;
    PieceLister<T> lister(grids_);
    BinQueue<T> queue;
    queue.bins = queue.run_count = 0;
    const auto slice_at = [&](int64_t index) { return slices[index]; };
    for_each_piece(bins(), begin, end, slice_at, [&](const Piece& piece) {
      queue.runs[queue.run_count++] = {piece.roi * view_.channels * bins() + piece.first_bin,
                                       piece.bins};
      const auto plane = uint32_t(view_.offset(grids_.source(piece.roi), 0));
      simd.queue_bins(lister.list(piece), plane, uint32_t(view_.layout.channel_stride), seed,
                      queue);
      if (queue.bins < BinQueue<T>::kFull) return;
      simd.sample_queue(queue, job);
      queue.bins = queue.run_count = 0;
    });
    simd.sample_queue(queue, job);
  }

  const RoiGrids<T>& grids_;
  size_t level_;
  MapView view_;
  SampledMap<T> map_;
  bool direct_;
};

}  // namespace ortops::cpu
