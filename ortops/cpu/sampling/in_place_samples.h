// Samples RoIs in place, with the bins of several RoIs side by side in a vector.
#pragma once

#include "cpu/engine/read_plan.h"
#include "cpu/sampling/roi_grids.h"

namespace ortops::cpu {

// The RoIs that read one level of a job, as the engine's items.
template <class S>
class LevelSamples {
  using T = Compute<S>;

 public:
  LevelSamples(const RoiGrids<T>& grids, size_t level, const MapView& view)
      : grids_(grids),
        level_(level),
        view_(view),
        map_(grids.axes(level)),
        possible_(sampling_kernels<S>().sample_queue != nullptr && !view.channels_last &&
                  view.layout.width > 1 && view.layout.height > 0 &&
                  view.layout.images * view.layout.image_stride <= UINT32_MAX) {}

  int64_t size() const { return grids_.size(); }
  int64_t bins() const { return grids_.sampling().bins(); }
  bool reads(int64_t roi) const { return grids_.level(roi) == level_; }

  double packed_cycles(int64_t roi) const { return grids_.packed_cycles(roi); }
  double in_place_cycles(int64_t roi) const {
    const RoiGrid<T>& grid = grids_.grid(roi);
    if (!possible_ || greater(grid.u.count(), grid.v.count()) > kMostInPlaceSamples) return kNever;
    const CostModel& model = costs();
    const double bin =
        model.queued_bin_cycles + model.queued_sample_cycles * double(grid.samples());
    return price(Strategy::kInPlace, model.queued_roi_cycles + double(bins()) * bin);
  }

  Footprint footprint(int64_t roi, double cycles) const {
    return grids_.footprint(roi, map_, cycles);
  }

  void sample(InPlaceItems& rois, Reduction reduction, const S* x, S* y, Context& context) const {
    if (rois.size() == 0) return;
    // RoIs that share a vector all take as long as the one with the most rows and columns.
    if (grids_.sampling().samples <= 0 && bins() < kMaxLanes) {
      rois.sort([&](int64_t roi) {
        return uint64_t(grids_.grid(roi).v.count() << 8 | grids_.grid(roi).u.count());
      });
    }
    const Planes<S> planes{{x, view_.channel_stride()}, {y, bins()}, view_.channels};
    const SampledMap<T> axes{map_, {0, 0, uint32_t(view_.layout.width), 1}};
    rois.run(ceil_div(bins(), kPieceBins), context,
             [&](int64_t begin, int64_t end, int64_t first_channel, int64_t width) {
               sample(rois, begin, end,
                      {planes.part(first_channel, width), axes, grids_.sampling(), reduction});
             });
  }

 private:
  void sample(const InPlaceItems& rois, int64_t begin, int64_t end,
              const InPlaceMap<S>& job) const {
    const SamplingKernels<S>& simd = sampling_kernels<S>();
    BinPlaces spare;
    BinQueue<T> queue;
    const auto plane_step = uint32_t(view_.layout.channel_stride);
    const int64_t roi_step = view_.channels * bins();
    const auto origin = [&](int64_t roi) { return uint32_t(view_.offset(grids_.slice(roi), 0)); };
    const auto sample_from = [&](int least) {
      if (queue.bins < least) return;
      simd.sample_queue(queue, job);
      queue.bins = queue.run_count = 0;
    };
    // A few bins fill no vector, so then RoIs lie side by side.
    const bool across = double(bins()) <= lesser<double>(costs().bins_across_rois, kPieceBins);
    for (; across && begin < end; begin += kPieceBins) {
      const BinPlaces& places = grids_.places().of({}, spare);
      const auto count = int(lesser<int64_t>(kPieceBins, end - begin));
      const int64_t* const own = &rois[begin];
      uint32_t origins[kPieceBins];
      std::transform(own, own + count, origins, origin);
      for (int bin = 0; bin < places.bins; ++bin) {
        simd.place_across(grids_.source(), own, count, places.rows[bin], places.columns[bin], queue,
                          queue.seeds + queue.bins);
        for (int k = 0, at = queue.bins; k < count; ++k, ++at) {
          queue.origins[at] = origins[k] + places.groups[bin] * plane_step;
          queue.runs[at] = {own[k] * roi_step + bin, 1};
        }
        queue.run_count = queue.bins += count;
        sample_from(BinQueue<T>::kFull);
      }
    }
    const auto roi_at = [&](int64_t index) { return rois[index]; };
    for_each_piece(bins(), begin, end, roi_at, [&](const Piece& piece) {
      simd.place_piece(grids_.source(), piece.item, grids_.places().of(piece, spare),
                       origin(piece.item), plane_step, queue, queue.seeds + queue.bins);
      queue.runs[queue.run_count++] = {piece.item * roi_step + piece.first_bin, piece.bins};
      queue.bins += piece.bins;
      sample_from(BinQueue<T>::kFull);
    });
    sample_from(1);
  }

  const RoiGrids<T>& grids_;
  size_t level_;
  MapView view_;
  MapAxes<T> map_;
  bool possible_;
};

}  // namespace ortops::cpu
