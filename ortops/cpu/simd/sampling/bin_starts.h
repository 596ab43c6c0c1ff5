// Works out where the samples of a piece's bins start, with one bin in each lane.
#pragma once

#include "cpu/simd/base/access.h"
#include "cpu/simd/sampling/kernels.h"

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

// Calls body(bin, start) for each vector of bins.
template <class T, class Body>
ORTOPS_INLINE void for_each_start(const RoiPiece<T>& piece, const Body& body) {
  // Copies, which the body's stores cannot alias.
  const RoiGrid<T> grid = *piece.grid;
  const RoiOffsets<T> offsets = piece.offsets;
  const BinPlaces& places = *piece.places;
  for (int b = 0, bins = places.bins; b < bins; b += kLanes<T>) {
    BinStart<Vec<T>> start{grid.u.start(Vec<T>::load_unaligned(places.columns + b)),
                           grid.v.start(Vec<T>::load_unaligned(places.rows + b))};
    if (offsets.values.data != nullptr) {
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
      start = start.moved(grid, {offsets_along(0), offsets_along(1)}, piece.offset_scale);
    }
    body(b, start);
  }
}

template <class T>
void place_bins(const RoiPiece<T>& piece, BinStarts<T>& bins, T* seeds) {
  const Vec<T> u_step(piece.grid->u.step_numerator);
  const Vec<T> v_step(piece.grid->v.step_numerator);
  for_each_start(piece, [&](int b, const BinStart<Vec<T>>& start) ORTOPS_LAMBDA {
    store(bins.u_starts + b, start.u);
    store(bins.v_starts + b, start.v);
    store(seeds + b, start.seed);
    store(bins.u_steps + b, u_step);
    store(bins.v_steps + b, v_step);
  });
  memcpy(bins.planes, piece.places->groups, sizeof bins.planes);
  bins.bins = piece.places->bins;
}

inline void queue_bins(const RoiPiece<float>& piece, uint32_t origin, BinQueue<float>& queue) {
  using V = Vec<float>;
  const RoiGrid<float> grid = *piece.grid;
  const int first = queue.bins;
  for_each_start(piece, [&](int b, const BinStart<V>& start) ORTOPS_LAMBDA {
    const int at = first + b;
    const auto put = [&](auto& to, const SampleAxis<float>& axis, V starts) ORTOPS_LAMBDA {
      store(to.starts + at, starts);
      store(to.numerators + at, V(axis.step_numerator));
      store(to.denominators + at, V(axis.step_denominator));
      store(to.counts + at, V(float(axis.count)));
    };
    put(queue.u, grid.u, start.u);
    put(queue.v, grid.v, start.v);
    store(queue.cos + at, V(grid.placement.cos));
    store(queue.sin + at, V(grid.placement.sin));
    store(queue.cx + at, V(grid.placement.cx));
    store(queue.cy + at, V(grid.placement.cy));
    store(queue.seeds + at, start.seed);
    store(queue.origins + at, load(piece.places->groups + b) * queue.group_stride + origin);
  });
  queue.bins += piece.places->bins;
}

}  // namespace ortops::cpu::ORTOPS_ISA
