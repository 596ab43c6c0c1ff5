// Turns sample positions into taps, for all the bins of a piece at once. The loops call the scalar
// geometry that CUDA shares, and are written so that the compiler vectorises them.
#pragma once

#include "cpu/simd/vector.h"

namespace ortops::cpu::ORTOPS_ISA {

// Lets the compiler see that loops over bins have no remainder.
ORTOPS_INLINE int padded_bins(int bins) { return (bins + kMaxLanes - 1) & -kMaxLanes; }

template <class T>
bool point_taps(const PieceGrid<T>& piece, T du, T dv, const Placement<T>& shared_placement,
                const SampledMap<T>& shared_map, int first_tap, TapTable<T>& table) {
  // Copies, which the stores below cannot alias.
  const Placement<T> placement = shared_placement;
  const SampledMap<T> map = shared_map;
  const int lanes = padded_bins(piece.bins);
  uint32_t* pixels = table.pixels + first_tap * kPieceBins;
  T* weights = table.weights + first_tap * kPieceBins;
  uint32_t any_dropped = 0;
#pragma omp simd reduction(| : any_dropped)
  for (int b = 0; b < lanes; ++b) {
    const T u = piece.u_starts[b] + du;
    const T v = piece.v_starts[b] + dv;
    const T x = placement.x(u, v);
    const T y = placement.y(u, v);
    const uint32_t dropped = (map.x.contains(x) & map.y.contains(y)) ? 0 : kDropped;
    any_dropped |= dropped;
    const AxisTaps<T> column = map.x.locate(x);
    const AxisTaps<T> row = map.y.locate(y);
    pixels[b] = map.index.at(row.low, column.low) | dropped;
    pixels[b + kPieceBins] = map.index.at(row.low, column.high) | dropped;
    pixels[b + 2 * kPieceBins] = map.index.at(row.high, column.low) | dropped;
    pixels[b + 3 * kPieceBins] = map.index.at(row.high, column.high) | dropped;
    const T left = column.low_weight;
    const T right = column.high_weight;
    const T top = row.low_weight;
    const T bottom = row.high_weight;
    weights[b] = top * left;
    weights[b + kPieceBins] = top * right;
    weights[b + 2 * kPieceBins] = bottom * left;
    weights[b + 3 * kPieceBins] = bottom * right;
  }
  return any_dropped != 0;
}

// One axis of an upright grid, as (cell, weight) entries for each bin.
template <class T>
struct AxisEntries {
  alignas(64) int32_t cells[2 * kMaxFoldedSamples][kPieceBins];
  alignas(64) T weights[2 * kMaxFoldedSamples][kPieceBins];
  alignas(64) int32_t first[kPieceBins];  // The extreme cells that samples on the map read.
  alignas(64) int32_t last[kPieceBins];
  alignas(64) int32_t kept[kPieceBins];
  int size;
};

// Two entries a sample. Those of a sample off the map have no weight, and repeat a cell that
// another one reads.
template <class T>
ORTOPS_INLINE void list_pairs(const T* starts, int lanes, const SampleAxis<T>& axis,
                              const MapAxis<T> map, AxisEntries<T>& pairs) {
  for (int b = 0; b < lanes; ++b) {
    pairs.first[b] = map.last;
    pairs.last[b] = 0;
    pairs.kept[b] = 0;
  }
  for (int q = 0; q < axis.count; ++q) {
    const T within = axis.within(q);
#pragma omp simd
    for (int b = 0; b < lanes; ++b) {
      const T position = starts[b] + within;
      const int32_t inside = map.contains(position) ? 1 : 0;
      const AxisTaps<T> taps = map.locate(position);
      pairs.cells[2 * q][b] = taps.low | (inside - 1);
      pairs.cells[2 * q + 1][b] = taps.high | (inside - 1);
      pairs.weights[2 * q][b] = taps.low_weight * T(inside);
      pairs.weights[2 * q + 1][b] = taps.high_weight * T(inside);
      pairs.first[b] = lesser(pairs.first[b], taps.low | ((inside - 1) & INT32_MAX));
      pairs.last[b] = greater(pairs.last[b], taps.high & -inside);
      pairs.kept[b] += inside;
    }
  }
  pairs.size = 2 * axis.count;
}

// Merges the entries into one for each cell, if that makes them fewer.
template <class T>
ORTOPS_INLINE void fold(int lanes, const SampleAxis<T>& axis, AxisEntries<T>& entries) {
  int32_t span = 1;
#pragma omp simd reduction(max : span)
  for (int b = 0; b < lanes; ++b) span = greater(span, entries.last[b] - entries.first[b] + 1);

  // Samples further apart leave cells between them that must not be read, even with no weight.
  if (span >= entries.size || magnitude(axis.step_numerator / axis.step_denominator) > 2) {
    for (int entry = 0; entry < entries.size; ++entry) {
#pragma omp simd
      for (int b = 0; b < lanes; ++b) {
        entries.cells[entry][b] = greater(entries.cells[entry][b], entries.first[b]);
      }
    }
    return;
  }

  alignas(64) T sums[2 * kMaxFoldedSamples][kPieceBins];
  for (int k = 0; k < span; ++k) {
    for (int b = 0; b < lanes; b += kLanes<T>) {
      using Cells = Vec<Index<T>>;
      const Cells cell = Cells::load_unaligned(entries.first + b) + k;
      Vec<T> sum(0);
      for (int entry = 0; entry < entries.size; ++entry) {
        const auto reads = Cells::load_unaligned(entries.cells[entry] + b) == cell;
        sum += xsimd::select(xsimd::batch_bool_cast<T>(reads), load(entries.weights[entry] + b),
                             Vec<T>(0));
      }
      store(sums[k] + b, sum);
    }
  }
  for (int k = 0; k < span; ++k) {
#pragma omp simd
    for (int b = 0; b < lanes; ++b) {
      entries.cells[k][b] = lesser(entries.first[b] + k, entries.last[b]);
      entries.weights[k][b] = sums[k][b];
    }
  }
  entries.size = span;
}

template <class T>
bool folded_taps(const PieceGrid<T>& piece, const RoiGrid<T>& grid, const SampledMap<T>& map,
                 bool drops_outside, TapTable<T>& table) {
  const int lanes = padded_bins(piece.bins);
  AxisEntries<T> columns;
  AxisEntries<T> rows;
  list_pairs(piece.u_starts, lanes, grid.u, map.x, columns);
  list_pairs(piece.v_starts, lanes, grid.v, map.y, rows);
  fold(lanes, grid.u, columns);
  fold(lanes, grid.v, rows);
  const int taps = rows.size * columns.size;
  if (taps > kMaxBinTaps) return false;

  const PixelIndex index = map.index;
  for (int row = 0; row < rows.size; ++row) {
    for (int column = 0; column < columns.size; ++column) {
      const int first = (row * columns.size + column) * kPieceBins;
#pragma omp simd
      for (int b = 0; b < lanes; ++b) {
        table.pixels[first + b] = piece.cells[b] * index.cell_step +
                                  index.at(rows.cells[row][b], columns.cells[column][b]);
        table.weights[first + b] = rows.weights[row][b] * columns.weights[column][b];
      }
    }
  }
  const int32_t samples = grid.u.count * grid.v.count;
  for (int b = 0; b < lanes; ++b) {
    const int32_t kept = rows.kept[b] * columns.kept[b];
    table.counts[b] = kept > 0 ? taps : 0;
    table.factors[b] = mean_factor<T>(drops_outside, samples, kept);
  }
  return true;
}

}  // namespace ortops::cpu::ORTOPS_ISA
