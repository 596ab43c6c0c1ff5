// Grid sampling. Many channels go through the engine, where an item is a band of an image's points,
// each of which is a bin. A few are read in place.
#include "backend/jobs.h"
#include "cpu/cpu_backend.h"
#include "cpu/engine/bands.h"
#include "cpu/parallel.h"
#include "cpu/sampling/tap_workers.h"
#include "cpu/simd/grid/kernels.h"

namespace ortops::cpu {
namespace {

template <class S, class T = Compute<S>>
class GridSampling {
 public:
  GridSampling(const GridJob& job, const Tensor& y)
      : job_(job),
        map_(map_layout(job.features)),
        output_{y.shape[0], y.shape[1], y.shape[2] * y.shape[3]},
        y_(y.as<S>()),
        kernels_(kernels<GridKernels<S>>().by_interpolation[int(job.rule.interpolation)]) {}

  void run(Context& context) const {
    const auto points = double(output_.bins);
    const auto vectors = double(ceil_div(output_.channels, moves<S>().lanes));
    const auto pixels = double(map_.height * map_.width);
    const double packed =
        (tap_cycles(points, kernels_.taps) + pixels * costs().packed_vector_cycles) * vectors +
        points * (costs().tabled_point_cycles + kernels_.taps);
    const double lines = lesser(2 * points, pixels * sizeof(S) / 64);
    const double in_place =
        (points * sample_cycles() + lines * costs().plane_line_cycles) * double(output_.channels);
    prefers(Strategy::kInPlace, in_place < packed) ? read_in_place(context) : read_packed(context);
  }

 private:
  class Taps {
   public:
    Taps(const GridSampling& sampling, Context& context) : sampling_(sampling), table_(context, 1) {
      table_->stride = kPieceBins;
      std::fill_n(table_->factors, kPieceBins, T(1));
    }

    template <class Consume>
    void for_each_table(const Piece& piece, const PixelIndex& index, const Consume& consume) {
      const StencilKernels<S>& kernels = sampling_.kernels_;
      TapTable<T>& table = *table_;
      table.bins = piece.bins;
      std::fill_n(table.counts, kPieceBins, kernels.taps);
      if (kernels.find_taps(sampling_.points(piece.item, piece.first_bin, piece.bins), index,
                            table)) {
        remove_dropped(table, kernels.taps, 1);
      }
      consume(table, TablePlace{});
    }

   private:
    const GridSampling& sampling_;
    Scratch<TapTable<T>> table_;
  };

  double sample_cycles() const { return costs().plane_sample_cycles * (kernels_.taps + 2) / 6; }

  // Up to `most` of them.
  GridRun<T> points(int64_t image, int64_t first, int64_t most) const {
    return {{job_.rule, map_.width},
            {job_.rule, map_.height},
            reals<T>(job_.grid),
            image * output_.bins + first,
            lesser(most, output_.bins - first)};
  }

  void read_in_place(Context& context) const {
    note(Strategy::kInPlace);
    const int64_t width =
        ceil_div(output_.channels, ceil_div(output_.channels, int64_t(costs().plane_channels)));
    const int64_t blocks = ceil_div(output_.channels, width);
    const int64_t bands = ceil_div(output_.bins, kBandPixels);
    const double cycles = double(lesser(output_.bins, kBandPixels)) *
                          (double(width) + costs().geometry_channels) * sample_cycles();
    for_each_index(context, output_.items * blocks * bands, cycles, [&](int64_t index) {
      const int64_t image = index / bands / blocks;
      const int64_t first = index % bands * kBandPixels;
      const Planes<S> planes{
          {job_.features.template as<S>() + map_.offset(image, 0, 0), map_.channel_stride},
          {y_ + output_.offset(image, 0, first), output_.bins},
          output_.channels};
      kernels_.sample_in_place(points(image, first, kBandPixels), uint32_t(map_.width),
                               planes.part(index / bands % blocks * width, width));
    });
  }

  void read_packed(Context& context) const {
    const int64_t bands = ceil_div(output_.bins, kBandPixels);
    std::vector<Footprint> footprints(size_t(output_.items * bands));
    const double cycles = kBandPixels * costs().bounded_box_cycles;
    for_each_index(context, output_.items * bands, cycles, [&](int64_t band) {
      const GridRun<T> own = points(band / bands, band % bands * kBandPixels, kBandPixels);
      const auto [low, high] = kernels_.bound_rows(own);
      const Rect rect =
          low <= high ? Rect{{0, int32_t(map_.width)}, {int32_t(low), int32_t(high) + 1}} : Rect{};
      footprints[size_t(band)] = {
          band, band / bands, rect, {tap_cycles(double(own.count), kernels_.taps)}};
    });
    const auto make_worker = [&] {
      return std::make_unique<BandWorker<GatherWorker<S, Taps>, T>>(
          output_.bins, Taps(*this, context), Reduction::kMean, output_, y_, context);
    };
    const BlockSource<S> map(view_of(job_.features, output_.channels),
                             job_.features.template as<S>());
    read_map(map, map.plan(footprints), {kBandPixels, false, make_worker}, context);
  }

  const GridJob& job_;
  MapLayout map_;
  PooledShape output_;
  S* y_;
  const StencilKernels<S>& kernels_;
};

}  // namespace

void CpuBackend::sample_grid(const GridJob& job, const Tensor& y, Context& context) const {
  if (y.size() == 0) return;
  with_float_type(y.dtype,
                  [&](auto element) { GridSampling<decltype(element)>(job, y).run(context); });
}

}  // namespace ortops::cpu
