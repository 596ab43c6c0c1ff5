// A bin with too many taps for one table goes out in parts, so that memory and rounding errors stay
// bounded.
#pragma once

#include <algorithm>

#include "cpu/sampling/roi_grids.h"

namespace ortops::cpu {

template <class T>
struct TapWorkspace {
  static constexpr int64_t kMergedPixels = int64_t{128} * 128;

  TapTable<T> table;
  PlacedBins<T> starts;
  Positions<T> samples;          // Of one bin.
  double merged[kMergedPixels];  // Their weights.
};

template <class T>
class LongBins {
 public:
  LongBins(Border border, Reduction reduction, const SampledMap<T>& map, TapWorkspace<T>& work)
      : border_(border),
        takes_max_(reduction == Reduction::kMax),
        map_(map),
        work_(work),
        table_(work.table) {}

  // Bins come in order, since each takes the table's first place, and so overwrites the first seed.
  template <class Consume>
  void stream_bin(const RoiGrid<T>& grid, int bin, const Consume& consume) {
    note(Strategy::kLongBins);
    const PlacedBins<T>& starts = work_.starts;
    const BinStart<T> start{starts.u.starts[bin], starts.v.starts[bin], table_.seeds[bin]};
    const Rect rect = rect_of(grid, start, {{0, grid.u.count()}, {0, grid.v.count()}});
    const int32_t kept = border_ == Border::kLeftOut ? count_kept(grid, start, map_) : 0;
    table_.bins = table_.stride = 1;
    table_.factors[0] = mean_factor(border_, T(grid.samples()), T(kept));
    TablePlace place{bin};
    const auto emit = [&](bool any_dropped, bool last) {
      table_.seeds[0] = takes_max_ ? max_seed<T>(any_dropped) : start.seed;
      place.closes = last;
      consume(table_, place);
      place.opens = false;
    };
    SampledMap<T> map = map_;
    map.index.origin += starts.origins[bin];
    if (rect.area() == 0 || grid.samples() == 0) {
      table_.counts[0] = 0;
      emit(grid.samples() > 0, true);
    } else if (!takes_max_ &&
               rect.area() <= lesser(TapWorkspace<T>::kMergedPixels, grid.samples() / 4)) {
      // Adding many samples to one pixel of a gradient, one by one, would lose accuracy.
      stream_merged(grid, start, rect, map, emit);
    } else {
      stream_samples(grid, start, map, emit);
    }
  }

 private:
  // Goes over the samples tile by tile, so that a huge box costs only what lies on the map.
  template <class Emit>
  void stream_samples(const RoiGrid<T>& grid, BinStart<T> start, const SampledMap<T>& map,
                      const Emit& emit) {
    constexpr int32_t kTileSamples = 4096;
    const int32_t height =
        lesser(grid.v.count(), greater(kTileSamples / grid.u.count(), kPieceBins));
    const int32_t width = kTileSamples / height;
    bool skipped = false;
    for (int32_t p = 0; p < grid.v.count(); p += height) {
      for (int32_t q = 0; q < grid.u.count(); q += width) {
        const Rect tile{{q, lesser(q + width, grid.u.count())},
                        {p, lesser(p + height, grid.v.count())}};
        if (rect_of(grid, start, tile).area() > 0) {
          stream_tile(grid, start, tile, map, emit);
        } else {
          skipped = true;
        }
      }
    }
    table_.counts[0] = 0;
    emit(skipped, true);
  }

  // What some of a bin's samples read.
  Rect rect_of(const RoiGrid<T>& grid, BinStart<T> start, const Rect& samples) const {
    return rect_read(map_, grid.placement, sample_extent(grid.u, {start.u, start.u}, samples.x),
                     sample_extent(grid.v, {start.v, start.v}, samples.y));
  }

  // Fills the table with the taps of up to kPieceBins samples at a time.
  template <class Emit>
  void stream_tile(const RoiGrid<T> grid, BinStart<T> start, const Rect& tile,
                   const SampledMap<T>& map, const Emit& emit) {
    Positions<T>& samples = work_.samples;
    int32_t p = tile.y.begin;
    int32_t q = tile.x.begin;
    while (p < tile.y.end) {
      int count = 0;
      while (count < kPieceBins && p < tile.y.end) {
        const int run = lesser(kPieceBins - count, tile.x.end - q);
        for (int k = 0; k < run; ++k) samples.u[count + k] = start.u + grid.u.within(q + k);
        std::fill_n(samples.v + count, run, start.v + grid.v.within(p));
        count += run;
        q += run;
        if (q == tile.x.end) {
          q = tile.x.begin;
          ++p;
        }
      }
      std::fill(samples.u + count, samples.u + kPieceBins, samples.u[0]);
      std::fill(samples.v + count, samples.v + kPieceBins, samples.v[0]);
      const bool dropped = sampling_kernels<T>().point_taps(samples.u, samples.v, count, {},
                                                            grid.placement, map, 0, table_);
      table_.counts[0] = 4 * count;
      if (dropped || count < kPieceBins || takes_max_) list_by_sample(count);
      emit(dropped, false);
    }
  }

  // Turns four rows of taps into one list, sample by sample, without those off the map.
  void list_by_sample(int count) {
    constexpr int kSpare = 4 * kPieceBins;
    int taps = 0;
    for (int sample = 0; sample < count; ++sample) {
      for (int corner = 0; corner < 4; ++corner) {
        table_.pixels[kSpare + taps + corner] = table_.pixels[corner * kPieceBins + sample];
        table_.weights[kSpare + taps + corner] = table_.weights[corner * kPieceBins + sample];
      }
      taps += table_.pixels[sample] != kDropped ? 4 : 0;
    }
    std::copy_n(table_.pixels + kSpare, taps, table_.pixels);
    std::copy_n(table_.weights + kSpare, taps, table_.weights);
    table_.counts[0] = taps;
  }

  // Sums each pixel's weights in double, and fills the table with one tap for each.
  template <class Emit>
  void stream_merged(const RoiGrid<T>& grid, BinStart<T> start, const Rect& rect,
                     const SampledMap<T>& map, const Emit& emit) {
    double* const merged = work_.merged;
    std::fill_n(merged, rect.area(), 0.0);
    SampledMap<T> window = map;
    window.index = index_of(rect);
    stream_samples(grid, start, window, [&](bool /*any_dropped*/, bool /*last*/) {
      for (int tap = 0; tap < table_.counts[0]; ++tap) {
        merged[table_.pixels[tap]] += table_.weights[tap];
      }
    });
    int32_t& taps = table_.counts[0];
    taps = 0;
    for (int32_t y = rect.y.begin; y < rect.y.end; ++y) {
      for (int32_t x = rect.x.begin; x < rect.x.end; ++x) {
        const double weight = merged[window.index.at(y, x)];
        table_.pixels[taps] = map.index.at(y, x);
        table_.weights[taps] = T(weight);
        taps += weight != 0 ? 1 : 0;
        if (taps == kMaxBinTaps) {
          emit(false, false);
          taps = 0;
        }
      }
    }
    emit(false, true);
  }

  Border border_;
  bool takes_max_;
  const SampledMap<T>& map_;
  TapWorkspace<T>& work_;
  TapTable<T>& table_;
};

}  // namespace ortops::cpu
