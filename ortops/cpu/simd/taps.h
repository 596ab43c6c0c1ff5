// Turns sample positions into taps, with one bin in each lane.
#pragma once

#include "cpu/simd/access.h"

namespace ortops::cpu::ORTOPS_ISA {

// Pixel numbers, in lanes as wide as T. They wrap around at 32 bits when they are stored.
template <class T>
using Offsets = Vec<xsimd::as_unsigned_integer_t<T>>;

template <class T>
ORTOPS_INLINE Offsets<T> offsets_of(Vec<T> cells, uint32_t step) {
  return xsimd::bitwise_cast<xsimd::as_unsigned_integer_t<T>>(xsimd::to_int(cells)) * step;
}

template <class T>
ORTOPS_INLINE Offsets<T> wrapped(const PixelIndex& index, Offsets<T> pixels) {
  pixels &= UINT32_MAX;
  return xsimd::min(pixels - index.ring_size, pixels);
}

template <class T>
bool point_taps(const PieceGrid<T>& piece, T du, T dv, const Placement<T>& shared_placement,
                const SampledMap<T>& shared_map, int first_tap, TapTable<T>& table) {
  // Copies, which the stores below cannot alias.
  const Placement<T> placement = shared_placement;
  const SampledMap<T> map = shared_map;
  xsimd::batch_bool<T> all_inside(true);
  for (int b = 0, bins = piece.bins; b < bins; b += kLanes<T>) {
    const Vec<T> u = load(piece.u_starts + b) + du;
    const Vec<T> v = load(piece.v_starts + b) + dv;
    const Vec<T> x = placement.x(u, v);
    const Vec<T> y = placement.y(u, v);
    const auto inside = map.x.contains(x) && map.y.contains(y);
    all_inside = all_inside && inside;
    const AxisTaps<Vec<T>> column = map.x.locate(x);
    const AxisTaps<Vec<T>> row = map.y.locate(y);
    const Offsets<T> left = offsets_of(column.low, map.index.column_step) + map.index.origin;
    const Offsets<T> right = offsets_of(column.high, map.index.column_step) + map.index.origin;
    const Offsets<T> top = offsets_of(row.low, map.index.row_step);
    const Offsets<T> bottom = offsets_of(row.high, map.index.row_step);
    const auto write = [&](int corner, Offsets<T> pixels, Vec<T> weights) ORTOPS_LAMBDA {
      const int at = (first_tap + corner) * kPieceBins + b;
      select_index(inside, wrapped<T>(map.index, pixels), Offsets<T>(kDropped))
          .store_unaligned(table.pixels + at);
      store(table.weights + at, weights);
    };
    write(0, top + left, row.low_weight * column.low_weight);
    write(1, top + right, row.low_weight * column.high_weight);
    write(2, bottom + left, row.high_weight * column.low_weight);
    write(3, bottom + right, row.high_weight * column.high_weight);
  }
  return !xsimd::all(all_inside);
}

// One axis of an upright grid, as a list of (cell, weight) for the bin in each lane.
template <class T>
class AxisEntries {
 public:
  ORTOPS_INLINE AxisEntries(const T* starts, Vec<T> steps, const SampleAxis<T>& axis,
                            const MapAxis<T>& map, uint32_t step) {
    const Vec<T> zero(0);
    // The extreme cells that the samples on the map read.
    Vec<T> first(map.last);
    Vec<T> last = zero;
    Vec<T> cells[kMost];
    Vec<T> shares[kMost];
    const int pairs = 2 * axis.count;
    for (int q = 0; q < axis.count; ++q) {
      const Vec<T> position =
          load(starts) + within_bin(q, axis.phase, steps, Vec<T>(axis.step_denominator));
      const auto inside = map.contains(position);
      const AxisTaps<Vec<T>> taps = map.locate(position);
      cells[2 * q] = taps.low;
      cells[2 * q + 1] = taps.high;
      shares[2 * q] = xsimd::select(inside, taps.low_weight, zero);
      shares[2 * q + 1] = xsimd::select(inside, taps.high_weight, zero);
      first = xsimd::select(inside, min_or(taps.low, first), first);
      last = xsimd::select(inside, max_or(taps.high, last), last);
      kept = xsimd::select(inside, kept + 1, kept);
    }

    // One entry for each cell is shorter than two for each sample, if the samples are close. Those
    // further apart also leave cells between them that must not be read, even with no weight.
    const bool close = axis.count > 1 && map.numbers_every_cell() &&
                       xsimd::all(xsimd::abs(steps) <= 2 * axis.step_denominator);
    const int span = close ? largest_lane(last - first, pairs) + 1 : pairs;
    const bool folds = span < pairs;
    size = folds ? greater(span, 1) : pairs;
    for (int entry = 0; entry < size; ++entry) {
      const Vec<T> cell = folds ? first + T(entry) : cells[entry];
      Vec<T> weight = folds ? zero : shares[entry];
      for (int pair = 0; folds && pair < pairs; pair += 2) {
        weight += xsimd::select(cells[pair] == cell, shares[pair], zero) +
                  xsimd::select(cells[pair + 1] == cell, shares[pair + 1], zero);
      }
      // An entry outside the extremes has no weight, and repeats a cell that is read anyway.
      offsets[entry] = offsets_of(min_or(max_or(cell, first), last), step);
      weights[entry] = weight;
    }
  }

  static constexpr int kMost = 2 * kMaxFoldedSamples;

  Offsets<T> offsets[kMost];
  Vec<T> weights[kMost];
  Vec<T> kept{0};
  int size;
};

template <class T>
bool folded_taps(const PieceGrid<T>& piece, const RoiGrid<T>& grid, const SampledMap<T>& map,
                 bool drops_outside, TapTable<T>& table) {
  const PixelIndex index = map.index;
  for (int b = 0; b < piece.bins; b += kLanes<T>) {
    const AxisEntries<T> columns(piece.u_starts + b, load(piece.u_steps + b), grid.u, map.x,
                                 map.index.column_step);
    const AxisEntries<T> rows(piece.v_starts + b, load(piece.v_steps + b), grid.v, map.y,
                              map.index.row_step);
    const int taps = rows.size * columns.size;
    if (taps > kMaxBinTaps) return false;

    const Offsets<T> origin =
        Offsets<T>::load_unaligned(piece.cells + b) * map.index.cell_step + map.index.origin;
    for (int row = 0, at = b; row < rows.size; ++row) {
      const Offsets<T> line = origin + rows.offsets[row];
      for (int column = 0; column < columns.size; ++column, at += kPieceBins) {
        wrapped<T>(index, line + columns.offsets[column]).store_unaligned(table.pixels + at);
        store(table.weights + at, rows.weights[row] * columns.weights[column]);
      }
    }
    const Vec<T> kept = rows.kept * columns.kept;
    xsimd::to_int(xsimd::select(kept > 0, Vec<T>(T(taps)), kept)).store_unaligned(table.counts + b);
    store(table.factors + b, mean_factor(drops_outside, Vec<T>(T(grid.samples())), kept));
  }
  return true;
}

}  // namespace ortops::cpu::ORTOPS_ISA
