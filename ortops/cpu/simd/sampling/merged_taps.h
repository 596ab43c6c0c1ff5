// Merges the taps of a rotated bin's samples into one for each pixel of a small window.
#pragma once

#include "cpu/simd/sampling/taps.h"

namespace ortops::cpu::ORTOPS_ISA {

// Along one axis, the samples of the bin in each lane.
template <class T>
struct AxisSamples {
  static constexpr int kMost = kMaxBinTaps / 4;

  ORTOPS_INLINE void add(const AxisTaps<Vec<T>>& own, xsimd::batch_bool<T> inside) {
    taps[count++] = own;
    first = lesser(first, own.low);
    last = greater(last, own.high);
    spare = xsimd::select(inside, own.low, spare);
  }
  ORTOPS_INLINE int span() const { return largest_lane(last - first, kMaxMergedSide) + 1; }

  Vec<T> first{-lowest_finite<T>()};
  Vec<T> last{0};
  Vec<T> spare{-1};  // A pixel that is read anyway, if any is.
  int count = 0;
  AxisTaps<Vec<T>> taps[kMost];
};

// Calls emit(row, column, weight) for each pixel of a window that is kWidth wide.
template <int kWidth, class T, class Emit>
ORTOPS_INLINE void weigh_window(const AxisSamples<T>& x, const AxisSamples<T>& y, int height,
                                const Emit& emit) {
  Vec<T> shares[AxisSamples<T>::kMost][kWidth];
  for (int s = 0; s < x.count; ++s) {
    unroll<kWidth>([&](auto k)
                       ORTOPS_LAMBDA { shares[s][k] = x.taps[s].weight_of(x.first + T(k)); });
  }
  for (int row = 0; row < height; ++row) {
    Vec<T> weights[kWidth];
    unroll<kWidth>([&](auto k) ORTOPS_LAMBDA { weights[k] = Vec<T>(0); });
    for (int s = 0; s < x.count; ++s) {
      const Vec<T> share = y.taps[s].weight_of(y.first + T(row));
      unroll<kWidth>(
          [&](auto k) ORTOPS_LAMBDA { weights[k] = xsimd::fma(share, shares[s][k], weights[k]); });
    }
    unroll<kWidth>([&](auto k) ORTOPS_LAMBDA { emit(row, k, weights[k]); });
  }
}

template <class T>
bool merged_taps(const PlacedBins<T>& starts, const RoiGrid<T>& shared_grid,
                 const SampledMap<T>& shared_map, TapTable<T>& table) {
  // Copies, which the stores below cannot alias.
  const RoiGrid<T> grid = shared_grid;
  const SampledMap<T> map = shared_map;
  const PixelIndex& index = map.index;
  const auto pixel_at = [&](Vec<T> y, Vec<T> x) ORTOPS_LAMBDA {
    return offsets_of(y, index.row_step) + offsets_of(x, index.column_step) + index.origin;
  };
  for (int b = 0; b < starts.bins; b += kLanes<T>) {
    AxisSamples<T> x;
    AxisSamples<T> y;
    for (int p = 0; p < grid.v.count(); ++p) {
      const Vec<T> v = load(starts.v.starts + b) + grid.v.within(p);
      for (int q = 0; q < grid.u.count(); ++q) {
        const Vec<T> u = load(starts.u.starts + b) + grid.u.within(q);
        const Point<Vec<T>> point = grid.placement(u, v);
        const auto inside = map.contain(point);
        x.add(map.x.locate(point.x).only_if(inside), inside);
        y.add(map.y.locate(point.y), inside);
      }
    }
    const int width = x.span();
    const int height = y.span();
    if (greater(width, height) > kMaxMergedSide) return false;

    const Offsets<T> corner = pixel_at(y.first, x.first);
    // A pixel with no weight may be NaN or off the map, and gives way to one that is read anyway.
    const Offsets<T> spare = pixel_at(y.spare, x.spare);
    int at = b;
    const auto write = [&](int row, int column, Vec<T> weight) ORTOPS_LAMBDA {
      const Offsets<T> pixel =
          corner + (uint32_t(row) * index.row_step + uint32_t(column) * index.column_step);
      wrapped<T>(index, select_index(weight > 0, pixel, spare)).store_unaligned(table.pixels + at);
      store(table.weights + at, weight);
      at += kPieceBins;
    };
    unroll<kMaxMergedSide>([&](auto last) ORTOPS_LAMBDA {
      if (width == last + 1) weigh_window<last + 1>(x, y, height, write);
    });
    const Vec<Index<T>> taps(width * height);
    select_index(x.spare >= 0, taps, Vec<Index<T>>(0)).store_unaligned(table.counts + b);
  }
  return true;
}

}  // namespace ortops::cpu::ORTOPS_ISA
