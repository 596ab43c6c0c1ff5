// What the SIMD kernels work on: views of memory, and tables of geometry.
#pragma once

#include <cstdint>

#include "geometry/sampling.h"
#include "geometry/windows.h"

namespace ortops::cpu {

// A RoI is pooled in pieces of up to this many bins, which keeps its tables and results in L1.
constexpr int kPieceBins = 64;
// A large output is written in runs of up to this many bins.
constexpr int kStreamedBins = 8 * kPieceBins;
// A multiple of every vector's lane count.
constexpr int kMaxLanes = 16;
// A longer sum is split, and its parts are added in double.
constexpr int kMaxBinTaps = 256;
constexpr int kMaxFoldedSamples = 32;
constexpr int kMaxMergedSide = 6;
// Along each axis. Direct sums are kept in float, and a lane with many samples holds up the others.
constexpr int kMostDirectSamples = 32;

template <class E>
struct Matrix {
  E* data;
  int64_t stride;
};

template <class T>
struct Extent {
  T low;
  T high;
};

// Some channels of a map. Channel c of pixel p is data[p * pixel_stride + c * channel_stride].
template <class E>
struct Pixels {
  E* data;
  int64_t pixel_stride;
  int64_t channel_stride;
  int64_t channels;
};

// Numbers the pixels of a region, modulo 2^32. `origin` is such that the first pixel gets 0.
struct PixelIndex {
  uint32_t origin;
  uint32_t cell_step;
  uint32_t row_step;
  uint32_t column_step;
  uint32_t ring_size = 0;  // If not 0, numbers start again from 0 when they reach it.

  ORTOPS_INLINE uint32_t wrapped(uint32_t pixel) const { return lesser(pixel - ring_size, pixel); }
  ORTOPS_INLINE uint32_t at(int32_t y, int32_t x) const {
    return wrapped(origin + uint32_t(y) * row_step + uint32_t(x) * column_step);
  }
};

// Marks the taps of a sample that is off the map.
constexpr uint32_t kDropped = ~uint32_t{0};

// Each bin as a weighted sum of pixels. Tap t of bin b is at [t * stride + b], so that the
// geometry vectorises across bins.
template <class T>
struct TapTable {
  alignas(64) uint32_t pixels[kMaxBinTaps * kPieceBins];
  alignas(64) T weights[kMaxBinTaps * kPieceBins];
  alignas(64) int32_t counts[kPieceBins];
  alignas(64) T factors[kPieceBins];  // Multiplies the sum, or starts the maximum.
  int bins;
  int stride;
};

template <class T>
struct SampledMap {
  MapAxis<T> x;
  MapAxis<T> y;
  PixelIndex index;
};

// Where the bins of a piece are in the output. Past the last bin, the arrays repeat the first.
struct BinPlaces {
  alignas(64) int32_t rows[kPieceBins];
  alignas(64) int32_t columns[kPieceBins];
  alignas(64) uint32_t cells[kPieceBins];
  alignas(64) int64_t parts[kPieceBins];
  int bins;
  bool part_for_each_bin;  // Then the parts count up.
};

// A piece of one RoI's grid.
template <class T>
struct GridPiece {
  const RoiGrid<T>* grid;
  const BinPlaces* places;
  const SliceOffsets<T>* offsets;  // Null if nothing moves the bins.
  float offset_scale;
};

// The samples of up to kPieceBins bins. The arrays are filled up to a multiple of kMaxLanes.
template <class T>
struct PieceGrid {
  alignas(64) T u_starts[kPieceBins];
  alignas(64) T v_starts[kPieceBins];
  // The numerators of the steps between samples, since the bins may be those of different RoIs.
  alignas(64) T u_steps[kPieceBins];
  alignas(64) T v_steps[kPieceBins];
  alignas(64) uint32_t cells[kPieceBins];
  int bins;
};

// Bins of any RoIs, each with all that it takes to sample them.
template <class T>
struct BinQueue {
  static constexpr int kFull = 3 * kPieceBins;
  static constexpr int kRoom = kFull + kPieceBins + 2 * kMaxLanes;

  struct Axis {
    alignas(64) T starts[kRoom];
    alignas(64) T numerators[kRoom];
    alignas(64) T denominators[kRoom];
    alignas(64) T counts[kRoom];
  };
  // Bins that follow each other in the output, which they enter at `target` for channel 0.
  struct Run {
    int64_t target;
    int bins;
  };

  Axis u;
  Axis v;
  alignas(64) T cos[kRoom];
  alignas(64) T sin[kRoom];
  alignas(64) T cx[kRoom];
  alignas(64) T cy[kRoom];
  alignas(64) T seeds[kRoom];          // What a sum or maximum starts from.
  alignas(64) uint32_t planes[kRoom];  // Where channel 0 starts in the map.
  Run runs[kRoom];
  int run_count = 0;
  int bins = 0;
  T seed;
  uint32_t cell_stride;

  // The arrays are left as they are.
  BinQueue(T first_value, uint32_t between_cells) : seed(first_value), cell_stride(between_cells) {}
};

// RoIs as they came, unchecked. They have one piece, one class and a fixed number of samples.
struct RoiRows {
  Sampling sampling;
  Reals<float> boxes;
  Reals<float> offsets;  // Null if nothing moves the bins.
  float scale;
  const BinPlaces* places;
  int64_t images;
  uint32_t image_stride;
  int64_t roi_stride;  // In the output.
};

// Channels of a map whose planes are contiguous, and of the output that is pooled from them.
template <class S>
struct Planes {
  Matrix<const S> x;
  Matrix<S> y;
  int64_t channels;

  // Up to `width` of the channels.
  ORTOPS_INLINE Planes part(int64_t first, int64_t width) const {
    return {{x.data + first * x.stride, x.stride},
            {y.data + first * y.stride, y.stride},
            lesser(width, channels - first)};
  }
};

// A map that is sampled where it lies. It has two columns or more, and fewer than 2^32 elements.
template <class S>
struct DirectJob {
  Planes<S> planes;
  SampledMap<Compute<S>> map;
  Sampling sampling;
};

// Up to kPieceBins whole rows of one RoI's bins.
template <class T>
struct WindowRows {
  const RoiWindows<T>& roi;
  int32_t pooled_w;
  Interval rows;
};

// RoIPool's windows for a piece.
struct Windows {
  Interval x[kPieceBins];
  Interval y[kPieceBins];
  int bins;
  PixelIndex index;
  int64_t position_step;  // An argmax is row * position_step + column.
  // Each pixel holds the maximum of the square of this side whose first pixel it is. No window is
  // smaller, unless it is empty.
  int32_t side;
};

// Lines to scan, which lie side by side: step t of line l is at [t * stride + l].
struct Columns {
  int64_t length;
  int64_t stride;
  int64_t lines;
  bool reverse;
  bool minimum;
};

// Envelopes of boxes, with each array padded to a multiple of kMaxLanes.
struct Bounds {
  float* left;
  float* top;
  float* right;
  float* bottom;
  float* area;
};

}  // namespace ortops::cpu
