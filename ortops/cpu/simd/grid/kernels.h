#pragma once

#include "cpu/simd/sampling/operands.h"
#include "geometry/grid.h"

namespace ortops::cpu {

// Points of a grid that follow each other, and the map that they lie on.
template <class T>
struct GridRun {
  GridAxis<T> x;
  GridAxis<T> y;
  Reals<T> grid;
  int64_t first;
  int64_t count;
};

// For one kind of interpolation.
template <class S, class T = Compute<S>>
struct StencilKernels {
  // The lowest and the highest row that the points read. If there are none, `low` is above `high`.
  Extent<T> (*bound_rows)(const GridRun<T>& run);
  // Fills the pixels, weights and seeds of a table. Returns whether any tap is kDropped.
  bool (*find_taps)(const GridRun<T>& run, const PixelIndex& index, TapTable<T>& table);
  void (*sample_in_place)(const GridRun<T>& run, uint32_t width, Planes<S> planes);
  int taps;
};

template <class S>
struct GridKernels {
  StencilKernels<S> by_interpolation[3];

  template <Isa>
  static GridKernels compiled_for();
};

}  // namespace ortops::cpu
