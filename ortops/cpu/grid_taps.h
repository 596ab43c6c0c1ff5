// Turns the sample grid of a piece into tables of taps.
#pragma once

#include <algorithm>
#include <limits>

#include "cpu/roi_grids.h"

namespace ortops::cpu {

template <class T>
class GridTaps {
 public:
  GridTaps(const RoiGrids<T>& grids, const SampledMap<T>& map, Context& context)
      : grids_(grids), sampling_(grids.sampling()), map_(map), work_(context, 1), lister_(grids) {}

  template <class Consume>
  void for_each_table(const Piece& piece, const PixelIndex& index, const Consume& consume) {
    const RoiGrid<T>& grid = grids_.grid(piece.roi);
    TapTable<T>& table = work_->table;
    map_.index = index;
    listed_ = lister_.list(piece);
    kernels<T>().place_bins(listed_, work_->bins);
    table.bins = piece.bins;
    table.stride = kPieceBins;
    if (fill_whole_bins(grid)) {
      for (int bin = 0; grids_.deformed() && bin < piece.bins; ++bin) {
        // Only a bin without samples can have a NaN offset.
        if (table.counts[bin] == 0) table.factors[bin] = empty_value(bin, grid);
      }
      consume(table, TablePlace{});
      return;
    }
    for (int bin = 0; bin < piece.bins; ++bin) stream_bin(bin, grid, consume);
  }

 private:
  // The most pixels over which a long bin's taps are merged.
  static constexpr int64_t kMergedPixels = int64_t{128} * 128;

  struct Workspace {
    TapTable<T> table;
    PieceGrid<T> bins;
    PieceGrid<T> samples;
    double merged[kMergedPixels];
  };

  // The factor that gives the result of a bin with no sample on the map.
  T empty_value(int bin, const RoiGrid<T>& grid) const {
    if (sampling_.takes_max) return max_seed<T>(grid.samples() > 0);
    const bool has_nan = grids_.deformed() && listed_.offsets->has_nan(listed_.places->parts[bin]);
    return has_nan ? std::numeric_limits<T>::quiet_NaN() : T(0);
  }

  // Whether the window around a bin's samples has fewer pixels than they have taps.
  bool merging_pays(const RoiGrid<T>& grid) const {
    if (sampling_.takes_max || grid.samples() < 3) return false;
    if (!map_.x.numbers_every_cell() || !map_.y.numbers_every_cell()) return false;
    const T across = magnitude(grid.u.within(grid.u.count - 1) - grid.u.within(0));
    const T down = magnitude(grid.v.within(grid.v.count - 1) - grid.v.within(0));
    const auto side = [&](T cos, T sin) {
      // In this order, NaN gives the limit.
      return int(lesser(T(kMaxMergedSide), across * magnitude(cos) + down * magnitude(sin))) + 3;
    };
    const int columns = side(grid.placement.cos, grid.placement.sin);
    const int rows = side(grid.placement.sin, grid.placement.cos);
    return greater(columns, rows) <= kMaxMergedSide && columns * rows <= 3 * grid.samples();
  }

  // Returns false if the bins have too many taps for one table.
  bool fill_whole_bins(const RoiGrid<T>& grid) {
    TapTable<T>& table = work_->table;
    if (!sampling_.rotated() && !sampling_.takes_max) {
      return greater(grid.u.count, grid.v.count) <= kMaxFoldedSamples &&
             kernels<T>().folded_taps(work_->bins, grid, map_, sampling_.drops_outside(), table);
    }
    if (4 * grid.samples() > kMaxBinTaps) return false;
    if (merging_pays(grid) && kernels<T>().merged_taps(work_->bins, grid, map_, table)) return true;
    int taps = 0;
    bool dropped = false;
    for (int32_t p = 0; p < grid.v.count; ++p) {
      for (int32_t q = 0; q < grid.u.count; ++q, taps += 4) {
        dropped |= kernels<T>().point_taps(work_->bins, grid.u.within(q), grid.v.within(p),
                                           grid.placement, map_, taps, table);
      }
    }
    std::fill_n(table.counts, table.bins, taps);
    if (dropped) remove_dropped(table, taps);
    std::fill_n(table.factors, table.bins, mean_factor(false, T(grid.samples()), T(0)));
    for (int bin = 0; sampling_.takes_max && bin < table.bins; ++bin) {
      table.factors[bin] = max_seed<T>(table.counts[bin] < taps);
    }
    return true;
  }

  // A bin with many samples goes out in parts, so that memory and rounding errors stay bounded.
  template <class Consume>
  void stream_bin(int bin, const RoiGrid<T>& grid, const Consume& consume) {
    TapTable<T>& table = work_->table;
    const Point<T> start{work_->bins.u_starts[bin], work_->bins.v_starts[bin]};
    const Rect rect = rect_of(grid, start, {{0, grid.u.count}, {0, grid.v.count}});
    table.bins = 1;
    table.stride = 1;
    if (rect.area() == 0) {
      table.counts[0] = 0;
      table.factors[0] = empty_value(bin, grid);
      consume(table, TablePlace{bin});
      return;
    }

    const int32_t kept = sampling_.drops_outside() ? count_kept(grid, start, map_) : 0;
    const T factor = mean_factor(sampling_.drops_outside(), T(grid.samples()), T(kept));
    TablePlace place{bin};
    const auto emit = [&](bool any_dropped, bool last) {
      table.factors[0] = sampling_.takes_max ? max_seed<T>(any_dropped) : factor;
      place.closes = last;
      consume(table, place);
      place.opens = false;
    };
    SampledMap<T> map = map_;
    map.index.origin += work_->bins.cells[bin] * map.index.cell_step;
    // Adding many samples to one pixel of a gradient, one by one, would lose accuracy.
    if (!sampling_.takes_max && rect.area() <= lesser(kMergedPixels, grid.samples() / 4)) {
      stream_merged(grid, start, rect, map, emit);
    } else {
      stream_samples(grid, start, map, emit);
    }
  }

  // Goes over the samples tile by tile, so that a huge box costs only what lies on the map.
  template <class Emit>
  void stream_samples(const RoiGrid<T>& grid, Point<T> start, const SampledMap<T>& map,
                      const Emit& emit) {
    constexpr int32_t kTileSamples = 4096;
    const int32_t height = lesser(grid.v.count, greater(kTileSamples / grid.u.count, kPieceBins));
    const int32_t width = kTileSamples / height;
    bool skipped = false;
    for (int32_t p = 0; p < grid.v.count; p += height) {
      for (int32_t q = 0; q < grid.u.count; q += width) {
        const Rect tile{{q, lesser(q + width, grid.u.count)},
                        {p, lesser(p + height, grid.v.count)}};
        if (rect_of(grid, start, tile).area() > 0) {
          stream_tile(grid, start, tile, map, emit);
        } else {
          skipped = true;
        }
      }
    }
    work_->table.counts[0] = 0;
    emit(skipped, true);
  }

  // What some of a bin's samples read.
  Rect rect_of(const RoiGrid<T>& grid, Point<T> start, const Rect& samples) const {
    return rect_read(map_, grids_.rotation(grid),
                     sample_extent(grid.u, {start.x, start.x}, samples.x),
                     sample_extent(grid.v, {start.y, start.y}, samples.y));
  }

  // Fills the table with the taps of up to kPieceBins samples at a time.
  template <class Emit>
  void stream_tile(const RoiGrid<T> grid, Point<T> start, const Rect& tile,
                   const SampledMap<T>& map, const Emit& emit) {
    TapTable<T>& table = work_->table;
    PieceGrid<T>& samples = work_->samples;
    int32_t p = tile.y.begin;
    int32_t q = tile.x.begin;
    while (p < tile.y.end) {
      int count = 0;
      while (count < kPieceBins && p < tile.y.end) {
        const int run = lesser(kPieceBins - count, tile.x.end - q);
        for (int k = 0; k < run; ++k) samples.u_starts[count + k] = start.x + grid.u.within(q + k);
        std::fill_n(samples.v_starts + count, run, start.y + grid.v.within(p));
        count += run;
        q += run;
        if (q == tile.x.end) {
          q = tile.x.begin;
          ++p;
        }
      }
      std::fill(samples.u_starts + count, samples.u_starts + kPieceBins, samples.u_starts[0]);
      std::fill(samples.v_starts + count, samples.v_starts + kPieceBins, samples.v_starts[0]);
      samples.bins = count;
      const bool dropped = kernels<T>().point_taps(samples, 0, 0, grid.placement, map, 0, table);
      table.counts[0] = 4 * count;
      if (dropped || count < kPieceBins || sampling_.takes_max) list_by_sample(count);
      emit(dropped, false);
    }
  }

  // Turns four rows of taps into one list, sample by sample, without those off the map.
  void list_by_sample(int count) {
    TapTable<T>& table = work_->table;
    constexpr int kSpare = 4 * kPieceBins;
    int taps = 0;
    for (int sample = 0; sample < count; ++sample) {
      for (int corner = 0; corner < 4; ++corner) {
        table.pixels[kSpare + taps + corner] = table.pixels[corner * kPieceBins + sample];
        table.weights[kSpare + taps + corner] = table.weights[corner * kPieceBins + sample];
      }
      taps += table.pixels[sample] != kDropped ? 4 : 0;
    }
    std::copy_n(table.pixels + kSpare, taps, table.pixels);
    std::copy_n(table.weights + kSpare, taps, table.weights);
    table.counts[0] = taps;
  }

  // Sums each pixel's weights in double, and fills the table with one tap for each.
  template <class Emit>
  void stream_merged(const RoiGrid<T>& grid, Point<T> start, const Rect& rect,
                     const SampledMap<T>& map, const Emit& emit) {
    TapTable<T>& table = work_->table;
    double* const merged = work_->merged;
    std::fill_n(merged, rect.area(), 0.0);
    SampledMap<T> window = map;
    window.index = index_of(rect);
    stream_samples(grid, start, window, [&](bool /*any_dropped*/, bool /*last*/) {
      for (int tap = 0; tap < table.counts[0]; ++tap) {
        merged[table.pixels[tap]] += table.weights[tap];
      }
    });
    int32_t& taps = table.counts[0];
    taps = 0;
    for (int32_t y = rect.y.begin; y < rect.y.end; ++y) {
      for (int32_t x = rect.x.begin; x < rect.x.end; ++x) {
        const double weight = merged[window.index.at(y, x)];
        table.pixels[taps] = map.index.at(y, x);
        table.weights[taps] = T(weight);
        taps += weight != 0 ? 1 : 0;
        if (taps == kMaxBinTaps) {
          emit(false, false);
          taps = 0;
        }
      }
    }
    emit(false, true);
  }

  const RoiGrids<T>& grids_;
  Sampling sampling_;
  SampledMap<T> map_;
  Scratch<Workspace> work_;
  PieceLister<T> lister_;
  GridPiece<T> listed_{};
};

}  // namespace ortops::cpu
