// Works out where the samples of a piece's bins start, with one bin in each lane.
#pragma once

#include "cpu/simd/access.h"

namespace ortops::cpu::ORTOPS_ISA {

// Moves starts by their offsets, and returns the lanes in which one is NaN.
template <class V, class G>
ORTOPS_INLINE auto deform(Point<V>& start, const SampleAxis<G>& u, const SampleAxis<G>& v,
                          Point<V> offsets, float scale) {
  start = {start.x + u.shift(offsets.x, scale), start.y + v.shift(offsets.y, scale)};
  return xsimd::isnan(offsets.x) || xsimd::isnan(offsets.y);
}

// Calls body(bin, u, v, whether an offset is NaN) for each vector of bins.
template <class T, class Body>
ORTOPS_INLINE void for_each_start(const GridPiece<T>& piece, const Body& body) {
  // Copies, which the body's stores cannot alias.
  const SampleAxis<T> u = piece.grid->u;
  const SampleAxis<T> v = piece.grid->v;
  const BinPlaces& places = *piece.places;
  for (int b = 0, bins = places.bins; b < bins; b += kLanes<T>) {
    Point<Vec<T>> start{u.start_at(Vec<T>::load_unaligned(places.columns + b)),
                        v.start_at(Vec<T>::load_unaligned(places.rows + b))};
    xsimd::batch_bool<T> has_nan(false);
    if (piece.offsets != nullptr) {
      const SliceOffsets<T> offsets = *piece.offsets;
      const auto offsets_along = [&](int axis) ORTOPS_LAMBDA {
        if (places.part_for_each_bin && !offsets.values.is_half) {
          const T* first =
              static_cast<const T*>(offsets.values.data) + offsets.index(axis, places.parts[b]);
          const int count = lesser(bins - b, kLanes<T>);
          return xsimd::select(first_lanes<T>(count), load_first(first, count), Vec<T>(*first));
        }
        return from_lanes<T>([&](int lane) ORTOPS_LAMBDA {
          return offsets.values[offsets.index(axis, places.parts[b + lane])];
        });
      };
      has_nan = deform(start, u, v, {offsets_along(0), offsets_along(1)}, piece.offset_scale);
    }
    body(b, start.x, start.y, has_nan);
  }
}

template <class T>
void place_bins(const GridPiece<T>& piece, PieceGrid<T>& bins) {
  const Vec<T> u_step(piece.grid->u.step_numerator);
  const Vec<T> v_step(piece.grid->v.step_numerator);
  for_each_start(piece, [&](int b, Vec<T> u, Vec<T> v, auto /*has_nan*/) ORTOPS_LAMBDA {
    store(bins.u_starts + b, u);
    store(bins.v_starts + b, v);
    store(bins.u_steps + b, u_step);
    store(bins.v_steps + b, v_step);
  });
  memcpy(bins.cells, piece.places->cells, sizeof bins.cells);
  bins.bins = piece.places->bins;
}

}  // namespace ortops::cpu::ORTOPS_ISA
