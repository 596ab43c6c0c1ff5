// Samples RoIs from a map where it lies, with the bins of several RoIs side by side in a vector.
#pragma once

#include "cpu/read_plan.h"
#include "cpu/roi_grids.h"

namespace ortops::cpu {

// For each channel of a RoI.
inline double direct_cycles(int64_t bins, int64_t samples) {
  return 2 + double(bins) * (1 + 2.4 * double(samples));
}

template <class S>
bool can_sample_directly(const MapView& view) {
  const MapLayout& layout = view.layout;
  return kernels<S>().sample_queue != nullptr && !view.channels_last && layout.width > 1 &&
         layout.height > 0 && layout.images * layout.image_stride <= UINT32_MAX;
}

template <class S, class T = Compute<S>>
DirectJob<S> direct_job(const Sampling& sampling, const MapView& view, const S* x, S* y) {
  const MapLayout& layout = view.layout;
  return {{{x, view.channel_stride()}, {y, sampling.bins()}, view.channels},
          {sampling.axis<T>(layout.width),
           sampling.axis<T>(layout.height),
           {0, 0, uint32_t(layout.width), 1}},
          sampling};
}

template <class T>
BinQueue<T> empty_queue(const Sampling& sampling, const MapView& view) {
  return {sampling.takes_max ? max_seed<T>(false) : 0, uint32_t(view.layout.channel_stride)};
}

// The slices that read one level of a job.
template <class S>
class LevelSamples {
  using T = Compute<S>;

 public:
  LevelSamples(const RoiGrids<T>& grids, size_t level, const MapView& view)
      : grids_(grids),
        level_(level),
        view_(view),
        map_(grids.map(level)),
        direct_(can_sample_directly<S>(view)) {}

  int64_t size() const { return grids_.slices(); }
  int64_t bins() const { return grids_.sampling().bins(); }
  bool reads(int64_t slice) const { return grids_.level(slice) == level_; }

  Costs costs(int64_t slice) const {
    const RoiGrid<T>& grid = grids_.grid(slice);
    const Costs from_taps = grids_.costs(slice);
    if (!direct_ || greater(grid.u.count, grid.v.count) > kMostDirectSamples) return from_taps;
    return {from_taps.packed, direct_cycles(bins(), grid.samples()), true};
  }

  Footprint footprint(int64_t slice, const Costs& costs) const {
    return grids_.footprint(slice, map_, costs);
  }

  void sample(DirectRois& slices, const S* x, S* y, Context& context) const {
    if (slices.size() == 0) return;
    // RoIs that share a vector all take as long as the one with the most rows and columns.
    if (grids_.sampling().samples <= 0 && bins() < kMaxLanes) {
      slices.sort([&](int64_t slice) {
        return uint64_t(grids_.grid(slice).v.count << 8 | grids_.grid(slice).u.count);
      });
    }
    const DirectJob<S> job = direct_job(grids_.sampling(), view_, x, y);
    slices.run(ceil_div(bins(), kPieceBins), context,
               [&](int64_t begin, int64_t end, int64_t first_channel, int64_t width) {
                 sample(slices, begin, end,
                        {job.planes.part(first_channel, width), job.map, job.sampling});
               });
  }

 private:
  void sample(const DirectRois& slices, int64_t begin, int64_t end, const DirectJob<S>& job) const {
    const Kernels<S>& simd = kernels<S>();
    PieceLister<T> lister(grids_);
    BinQueue<T> queue = empty_queue<T>(job.sampling, view_);
    const auto slice_at = [&](int64_t index) { return slices[index]; };
    for_each_piece(bins(), begin, end, slice_at, [&](const Piece& piece) {
      queue.runs[queue.run_count++] = {piece.roi * view_.channels * bins() + piece.first_bin,
                                       piece.bins};
      const auto plane = uint32_t(view_.offset(grids_.source(piece.roi), 0));
      simd.queue_bins(lister.list(piece), plane, queue);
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
