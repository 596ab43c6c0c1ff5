// Merges the taps of a rotated bin's samples into one for each pixel of a small window.
#pragma once

#include "cpu/simd/taps.h"

namespace ortops::cpu::ORTOPS_ISA {

// The samples of the bin in each lane, clamped to the map.
template <class T>
struct BinSamples {
  static constexpr int kMost = kMaxBinTaps / 4;

  ORTOPS_INLINE BinSamples(Point<Vec<T>> start, const RoiGrid<T>& grid, const SampledMap<T>& map)
      : low{Vec<T>(map.x.last), Vec<T>(map.y.last)} {
    for (int p = 0; p < grid.v.count; ++p) {
      const Vec<T> v = start.y + grid.v.within(p);
      for (int q = 0; q < grid.u.count; ++q, ++count) {
        const Vec<T> u = start.x + grid.u.within(q);
        const Vec<T> x = grid.placement.x(u, v);
        const Vec<T> y = grid.placement.y(u, v);
        const Point<Vec<T>> point{map.x.clamp(x), map.y.clamp(y)};
        const auto is_inside = map.x.contains(x) && map.y.contains(y);
        points[count] = point;
        inside[count] = is_inside;
        any_inside = any_inside || is_inside;
        one_inside = {xsimd::select(is_inside, point.x, one_inside.x),
                      xsimd::select(is_inside, point.y, one_inside.y)};
        low = {min_or(point.x, low.x), min_or(point.y, low.y)};
        high = {max_or(point.x, high.x), max_or(point.y, high.y)};
      }
    }
  }

  int count = 0;
  Point<Vec<T>> low;
  Point<Vec<T>> high{Vec<T>(0), Vec<T>(0)};
  Point<Vec<T>> one_inside{Vec<T>(0), Vec<T>(0)};
  xsimd::batch_bool<T> any_inside{false};
  Point<Vec<T>> points[kMost];
  xsimd::batch_bool<T> inside[kMost];
};

// The cells along one axis between the extremes of the samples.
template <class T>
struct Span {
  ORTOPS_INLINE Span(const MapAxis<T>& map, Vec<T> low, Vec<T> high)
      : first(map.locate(low).low),
        size(largest_lane(map.locate(high).high - first, kMaxMergedSide) + 1) {}

  // Each cell's share of a sample falls off with its distance.
  ORTOPS_INLINE Vec<T> share(Vec<T> position, int cell) const {
    return max_or(1 - xsimd::abs(position - (first + T(cell))), Vec<T>(0));
  }

  Vec<T> first;
  int size;
};

// Calls emit(row, column, weight) for each pixel of a window that is kWidth wide.
template <int kWidth, class T, class Emit>
ORTOPS_INLINE void weigh_window(const BinSamples<T>& samples, const Span<T>& columns,
                                const Span<T>& rows, const Emit& emit) {
  Vec<T> shares[BinSamples<T>::kMost][kWidth];
  for (int s = 0; s < samples.count; ++s) {
    unroll<kWidth>([&](auto k) ORTOPS_LAMBDA {
      shares[s][k] =
          xsimd::select(samples.inside[s], columns.share(samples.points[s].x, k), Vec<T>(0));
    });
  }
  for (int row = 0; row < rows.size; ++row) {
    Vec<T> weights[kWidth];
    unroll<kWidth>([&](auto k) ORTOPS_LAMBDA { weights[k] = Vec<T>(0); });
    for (int s = 0; s < samples.count; ++s) {
      const Vec<T> share = rows.share(samples.points[s].y, row);
      unroll<kWidth>(
          [&](auto k) ORTOPS_LAMBDA { weights[k] = xsimd::fma(share, shares[s][k], weights[k]); });
    }
    unroll<kWidth>([&](auto k) ORTOPS_LAMBDA { emit(row, k, weights[k]); });
  }
}

template <class T>
bool merged_taps(const PieceGrid<T>& piece, const RoiGrid<T>& shared_grid,
                 const SampledMap<T>& shared_map, TapTable<T>& table) {
  // Copies, which the stores below cannot alias.
  const RoiGrid<T> grid = shared_grid;
  const SampledMap<T> map = shared_map;
  const PixelIndex& index = map.index;
  const auto pixel_at = [&](Vec<T> y, Vec<T> x) ORTOPS_LAMBDA {
    return offsets_of(y, index.row_step) + offsets_of(x, index.column_step) + index.origin;
  };
  for (int b = 0; b < piece.bins; b += kLanes<T>) {
    const BinSamples<T> samples({load(piece.u_starts + b), load(piece.v_starts + b)}, grid, map);
    const Span<T> columns(map.x, samples.low.x, samples.high.x);
    const Span<T> rows(map.y, samples.low.y, samples.high.y);
    if (greater(columns.size, rows.size) > kMaxMergedSide) return false;

    const Offsets<T> corner = pixel_at(rows.first, columns.first);
    // A pixel with no weight may be NaN or off the map, and gives way to one that is read anyway.
    const Offsets<T> spare = pixel_at(samples.one_inside.y, samples.one_inside.x);
    int at = b;
    const auto write = [&](int row, int column, Vec<T> weight) ORTOPS_LAMBDA {
      const Offsets<T> pixel =
          corner + (uint32_t(row) * index.row_step + uint32_t(column) * index.column_step);
      wrapped<T>(index, select_index(weight > 0, pixel, spare)).store_unaligned(table.pixels + at);
      store(table.weights + at, weight);
      at += kPieceBins;
    };
    unroll<kMaxMergedSide>([&](auto last) ORTOPS_LAMBDA {
      if (columns.size == last + 1) weigh_window<last + 1>(samples, columns, rows, write);
    });
    const Vec<Index<T>> taps(rows.size * columns.size);
    select_index(samples.any_inside, taps, Vec<Index<T>>(0)).store_unaligned(table.counts + b);
    store(table.factors + b, Vec<T>(mean_factor(false, T(samples.count), T(0))));
  }
  return true;
}

}  // namespace ortops::cpu::ORTOPS_ISA
