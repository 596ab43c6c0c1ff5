// Works out where the samples of a piece's bins start, with one bin in each lane.
#pragma once

#include "cpu/simd/access.h"

namespace ortops::cpu::ORTOPS_ISA {

// In double, so that the results round to the nearest float.
inline void sincos(const double* radians, double* sines, double* cosines, int count) {
  // xsimd reduces a huge angle with code whose behaviour is undefined.
  constexpr double kLargest = 60;
  for (int at = 0; at < count; at += kLanes<double>) {
    const auto is_large = xsimd::abs(load(radians + at)) > kLargest;
    const auto [sine, cosine] =
        xsimd::sincos(xsimd::select(is_large, Vec<double>(0), load(radians + at)));
    store(sines + at, sine);
    store(cosines + at, cosine);
    for (uint64_t lanes = is_large.mask(); lanes != 0; lanes &= lanes - 1) {
      const int index = at + lowest_set_bit(lanes);
      sines[index] = sin(radians[index]);
      cosines[index] = cos(radians[index]);
    }
  }
}

// Calls body(bin, u, v, whether an offset is NaN) for each vector of bins.
template <class T, class Body>
ORTOPS_INLINE void for_each_start(const GridPiece<T>& piece, const Body& body) {
  // Copies, which the body's stores cannot alias.
  const SampleAxis<T> u = piece.grid->u;
  const SampleAxis<T> v = piece.grid->v;
  const BinPlaces& places = *piece.places;
  for (int b = 0, bins = places.bins; b < bins; b += kLanes<T>) {
    Vec<T> u_start = u.start_at(Vec<T>::load_unaligned(places.columns + b));
    Vec<T> v_start = v.start_at(Vec<T>::load_unaligned(places.rows + b));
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
      const Point<Vec<T>> moved{offsets_along(0), offsets_along(1)};
      u_start += u.shift(moved.x, piece.offset_scale);
      v_start += v.shift(moved.y, piece.offset_scale);
      has_nan = xsimd::isnan(moved.x) || xsimd::isnan(moved.y);
    }
    body(b, u_start, v_start, has_nan);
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

template <class T>
void queue_bins(const GridPiece<T>& piece, uint32_t plane, uint32_t cell_stride, T seed,
                BinQueue<T>& queue) {
  const RoiGrid<T> grid = *piece.grid;
  const int first = queue.bins;
  for_each_start(piece, [&](int b, Vec<T> u, Vec<T> v, auto has_nan) ORTOPS_LAMBDA {
    const int at = first + b;
    const auto put = [&](auto& to, const SampleAxis<T>& axis, Vec<T> starts) ORTOPS_LAMBDA {
      store(to.starts + at, starts);
      store(to.numerators + at, Vec<T>(axis.step_numerator));
      store(to.denominators + at, Vec<T>(axis.step_denominator));
      store(to.counts + at, Vec<T>(T(axis.count)));
    };
    put(queue.u, grid.u, u);
    put(queue.v, grid.v, v);
    store(queue.cos + at, Vec<T>(grid.placement.cos));
    store(queue.sin + at, Vec<T>(grid.placement.sin));
    store(queue.cx + at, Vec<T>(grid.placement.cx));
    store(queue.cy + at, Vec<T>(grid.placement.cy));
    store(queue.seeds + at, xsimd::select(has_nan, Vec<T>(T(NAN)), Vec<T>(seed)));
    store(queue.planes + at, load(piece.places->cells + b) * cell_stride + plane);
  });
  queue.bins += piece.places->bins;
}

}  // namespace ortops::cpu::ORTOPS_ISA
