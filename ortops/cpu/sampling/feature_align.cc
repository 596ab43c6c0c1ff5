// MMCVRotatedFeatureAlign. An item is a band of an image's pixels, each of which is a bin.
#include <atomic>
#include <numeric>

#include "cpu/cpu_backend.h"
#include "cpu/engine/bands.h"
#include "cpu/parallel.h"
#include "cpu/roi_errors.h"
#include "cpu/sampling/extents.h"
#include "cpu/sampling/tap_workers.h"

namespace ortops::cpu {
namespace {

int taps_of(const FeatureAlignJob& job) { return 4 * job.sampling.points + 1; }

template <class T>
class PixelTaps {
 public:
  PixelTaps(const FeatureAlignJob& job, Context& context)
      : job_(job),
        layout_(map_layout(job.features)),
        table_(context, 1),
        points_(context, job.sampling.points) {}

  template <class Consume>
  void for_each_table(const Piece& piece, const PixelIndex& index, const Consume& consume) {
    const int points = job_.sampling.points;
    const int64_t first_pixel = piece.item * layout_.height * layout_.width + piece.first_bin;
    sampling_kernels<T>().place_pixel_points(job_.sampling, reals<T>(job_.boxes), first_pixel,
                                             piece.bins, points_.get());

    const SampledMap<T> map{map_axes<T>(layout_, job_.sampling.border), index};
    TapTable<T>& table = *table_;
    table.bins = piece.bins;
    table.stride = kPieceBins;
    bool dropped = false;
    for (int point = 0; point < points; ++point) {
      dropped |= sampling_kernels<T>().point_taps(points_[point].u, points_[point].v, piece.bins,
                                                  {}, {}, map, 4 * point, table);
    }
    // The pixel's own value is one more tap.
    const int own = 4 * points * kPieceBins;
    for_each_row_of(piece, layout_.width, [&](int bin, int32_t i, int32_t j, int count) {
      std::iota(table.pixels + own + bin, table.pixels + own + bin + count, index.at(i, j));
    });
    std::fill_n(table.weights + own, kPieceBins, T(1));
    std::fill_n(table.counts, kPieceBins, taps_of(job_));
    std::fill_n(table.seeds, kPieceBins, T(0));
    std::fill_n(table.factors, kPieceBins, T(1));
    if (dropped) remove_dropped(table, taps_of(job_));
    consume(table, TablePlace{});
  }

 private:
  const FeatureAlignJob& job_;
  MapLayout layout_;
  Scratch<TapTable<T>> table_;
  Scratch<Positions<T>> points_;
};

// The whole rows that each band reads.
template <class T>
std::vector<Footprint> band_footprints(const FeatureAlignJob& job, Context& context) {
  const MapLayout map = map_layout(job.features);
  const int64_t pixels = map.height * map.width;
  const int64_t bands = ceil_div(pixels, kBandPixels);
  std::vector<Footprint> footprints(size_t(map.images * bands));
  std::atomic<bool> doubtful{false};
  const double cycles = kBandPixels * costs().bounded_box_cycles;
  for_each_index(context, map.images * bands, cycles, [&](int64_t band) {
    const int64_t first = band % bands * kBandPixels;
    const int64_t count = lesser(kBandPixels, pixels - first);
    Extent<T> rows{};
    if (!sampling_kernels<T>().bound_pixel_points(
            job.sampling, reals<T>(job.boxes), band / bands * pixels + first, int(count), rows)) {
      doubtful = true;
    }
    const Interval read = pixels_read(map_axis<T>(map.height, job.sampling.border), rows);
    const Interval own{int32_t(first / map.width), int32_t((first + count - 1) / map.width + 1)};
    const Interval columns{0, int32_t(map.width)};
    const Rect rect = joined({columns, own}, {columns, read});
    footprints[size_t(band)] = {
        band, band / bands, rect, {tap_cycles(double(count), taps_of(job))}};
  });
  if (doubtful) check_boxes<T>(job.boxes);
  return footprints;
}

}  // namespace

void CpuBackend::feature_align(const FeatureAlignJob& job, const Tensor& y,
                               Context& context) const {
  with_float_type(y.dtype, [&](auto element) {
    using S = decltype(element);
    using T = Compute<S>;
    std::vector<Footprint> footprints = band_footprints<T>(job, context);
    if (y.size() == 0) return;
    const PooledShape shape{y.shape[0], y.shape[1], y.shape[2] * y.shape[3]};
    const auto make_worker = [&] {
      return std::make_unique<BandWorker<GatherWorker<S, PixelTaps<T>>, T>>(
          shape.bins, PixelTaps<T>(job, context), Reduction::kMean, shape, y.as<S>(), context);
    };
    const BlockSource<S> map(view_of(job.features, shape.channels), job.features.as<S>());
    read_map(map, map.plan(footprints), {kBandPixels, true, make_worker}, context);
  });
}

void CpuBackend::feature_align_backward(const FeatureAlignJob& job, const Tensor& dy,
                                        const Tensor& dx, Context& context) const {
  with_float_type(dy.dtype, [&](auto element) {
    using S = decltype(element);
    using T = Compute<S>;
    std::vector<Footprint> footprints = band_footprints<T>(job, context);
    if (dx.size() == 0) return;
    fill_with_zeros(dx, context);
    const PooledShape shape{dy.shape[0], dy.shape[1], dy.shape[2] * dy.shape[3]};
    const auto make_worker = [&] {
      return std::make_unique<BandWorker<ScatterWorker<S, PixelTaps<T>>, T>>(
          shape.bins, PixelTaps<T>(job, context), shape, dy.as<S>(), context);
    };
    const BlockSource<T> map(view_of(dx, shape.channels), dx.as<T>(), true);
    add_to_map(map, map.plan(footprints), {kBandPixels, true, make_worker}, context);
  });
}

}  // namespace ortops::cpu
