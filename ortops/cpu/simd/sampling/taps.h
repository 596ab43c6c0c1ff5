// Turns sample positions into taps, with one bin in each lane.
#pragma once

#include "cpu/simd/base/access.h"
#include "cpu/simd/sampling/kernels.h"

namespace ortops::cpu::ORTOPS_ISA {

// Pixel numbers, in lanes as wide as T. They wrap around at 32 bits when they are stored.
template <class T>
using Offsets = Vec<xsimd::as_unsigned_integer_t<T>>;

template <class T, class Step>
ORTOPS_INLINE Offsets<T> offsets_of(Vec<T> pixels, Step step) {
  return xsimd::bitwise_cast<xsimd::as_unsigned_integer_t<T>>(xsimd::to_int(pixels)) * step;
}

template <class T>
ORTOPS_INLINE Offsets<T> wrapped(const PixelIndex& index, Offsets<T> pixels) {
  pixels &= UINT32_MAX;
  return xsimd::min(pixels - index.ring_size, pixels);
}

template <class T>
bool point_taps(const T* u, const T* v, int count, Point<T> shift,
                const Placement<T>& shared_placement, const SampledMap<T>& shared_map,
                int first_tap, TapTable<T>& table) {
  // Copies, which the stores below cannot alias.
  const Placement<T> placement = shared_placement;
  const SampledMap<T> map = shared_map;
  xsimd::batch_bool<T> all_inside(true);
  for (int b = 0; b < count; b += kLanes<T>) {
    const Point<Vec<T>> point = placement(load(u + b) + shift.x, load(v + b) + shift.y);
    const auto inside = map.contain(point);
    all_inside = all_inside && inside;
    const AxisTaps<Vec<T>> column = map.x.locate(point.x);
    const AxisTaps<Vec<T>> row = map.y.locate(point.y);
    const Offsets<T> columns[] = {
        offsets_of(column.low, map.index.column_step) + map.index.origin,
        offsets_of(column.high, map.index.column_step) + map.index.origin};
    const Offsets<T> rows[] = {offsets_of(row.low, map.index.row_step),
                               offsets_of(row.high, map.index.row_step)};
    for_each_corner(row, column, [&](int i, int j, Vec<T> weight) ORTOPS_LAMBDA {
      const int at = (first_tap + 2 * i + j) * kPieceBins + b;
      select_index(inside, wrapped<T>(map.index, rows[i] + columns[j]), Offsets<T>(kDropped))
          .store_unaligned(table.pixels + at);
      store(table.weights + at, weight);
    });
  }
  return !xsimd::all(all_inside);
}

// One axis of an upright grid, as a list of (pixel, weight) for the bin in each lane.
template <class T>
class AxisEntries {
 public:
  ORTOPS_INLINE AxisEntries(const T* starts, Vec<T> step, const SampleAxis<T>& axis,
                            const MapAxis<T>& map, uint32_t pixel_step) {
    const Vec<T> zero(0);
    // The extreme pixels that the samples on the map read.
    Vec<T> first(map.last);
    Vec<T> last = zero;
    AxisTaps<Vec<T>> samples[kMaxFoldedSamples];
    const int pairs = 2 * axis.count();
    for (int q = 0; q < axis.count(); ++q) {
      const Vec<T> position = load(starts) + within_bin(q, axis.phase, step, Vec<T>(axis.steps));
      const auto inside = map.contains(position);
      const AxisTaps<Vec<T>> taps = map.locate(position);
      samples[q] = taps.only_if(inside);
      first = xsimd::select(inside, lesser(first, taps.low), first);
      last = xsimd::select(inside, greater(last, taps.high), last);
      kept = xsimd::select(inside, kept + 1, kept);
    }

    // One entry for each pixel is shorter than two for each sample, if the samples are close. Those
    // further apart also leave pixels between them that must not be read, even with no weight.
    const bool close = axis.count() > 1 && map.numbers_every_pixel() &&
                       xsimd::all(xsimd::abs(step) <= (axis.phase == 0 ? 2 : 2 * axis.steps));
    const int span = close ? largest_lane(last - first, pairs) + 1 : pairs;
    const bool folds = span < pairs;
    size = folds ? greater(span, 1) : pairs;
    const auto put = [&](int entry, Vec<T> pixel, Vec<T> weight) ORTOPS_LAMBDA {
      // An entry outside the extremes has no weight, and repeats a pixel that is read anyway.
      offsets[entry] = offsets_of(lesser(last, greater(first, pixel)), pixel_step);
      weights[entry] = weight;
    };
    for (int q = 0; !folds && q < axis.count(); ++q) {
      put(2 * q, samples[q].low, samples[q].low_weight);
      put(2 * q + 1, samples[q].high, samples[q].high_weight);
    }
    for (int entry = 0; folds && entry < size; ++entry) {
      Vec<T> weight = zero;
      for (int q = 0; q < axis.count(); ++q) weight += samples[q].weight_of(first + T(entry));
      put(entry, first + T(entry), weight);
    }
  }

  static constexpr int kMost = 2 * kMaxFoldedSamples;

  Offsets<T> offsets[kMost];
  Vec<T> weights[kMost];
  Vec<T> kept{0};
  int size;
};

template <class T>
bool folded_taps(const PlacedBins<T>& starts, const RoiGrid<T>& grid, const SampledMap<T>& map,
                 Border border, TapTable<T>& table) {
  const PixelIndex index = map.index;
  for (int b = 0; b < starts.bins; b += kLanes<T>) {
    const AxisEntries<T> columns(starts.u.starts + b, load(starts.u.step + b), grid.u, map.x,
                                 map.index.column_step);
    const AxisEntries<T> rows(starts.v.starts + b, load(starts.v.step + b), grid.v, map.y,
                              map.index.row_step);
    const int taps = rows.size * columns.size;
    if (taps > kMaxBinTaps) return false;

    const Offsets<T> origin = Offsets<T>::load_unaligned(starts.origins + b) + map.index.origin;
    for (int row = 0, at = b; row < rows.size; ++row) {
      const Offsets<T> line = origin + rows.offsets[row];
      for (int column = 0; column < columns.size; ++column, at += kPieceBins) {
        wrapped<T>(index, line + columns.offsets[column]).store_unaligned(table.pixels + at);
        store(table.weights + at, rows.weights[row] * columns.weights[column]);
      }
    }
    const Vec<T> kept = rows.kept * columns.kept;
    xsimd::to_int(xsimd::select(kept > 0, Vec<T>(T(taps)), kept)).store_unaligned(table.counts + b);
    store(table.factors + b, mean_factor(border, Vec<T>(T(grid.samples())), kept));
  }
  return true;
}

}  // namespace ortops::cpu::ORTOPS_ISA
