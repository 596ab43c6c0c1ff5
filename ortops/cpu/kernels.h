// The SIMD kernels: leaf loops on raw memory, compiled from simd/ once per instruction set.
// They neither allocate, throw nor start threads, and they touch no byte outside their arguments.
#pragma once

#include <cstdint>

#include "geometry/cell_boxes.h"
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

// Numbers the pixels of a region. `origin` is negative, modulo 2^32, so that the first pixel gets
// 0.
struct PixelIndex {
  uint32_t origin;
  uint32_t cell_step;
  uint32_t row_step;
  uint32_t column_step;
  uint32_t ring_size = 0;  // If not 0, numbers start again from 0 when they reach it.

  template <class V>
  ORTOPS_INLINE V wrapped(V pixel) const {
    const V back = pixel - ring_size;
    return select(back < pixel, back, pixel);
  }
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
  Run runs[kFull];
  int run_count;
  int bins;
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

// S is the element type of the tensors. A packed block is pixel-major (channel_stride is 1), and so
// vectorises over channels; a planar one is read where it lies.
template <class S>
struct Kernels {
  using T = Compute<S>;

  int lanes;

  // `from` is [channels, pixels] and `to` is [pixels, channels], or the other way around.
  void (*pack)(Matrix<const S> from, Matrix<T> to, int64_t channels, int64_t pixels);
  void (*unpack)(Matrix<const T> from, Matrix<S> to, int64_t channels, int64_t pixels);
  void (*unpack_add)(Matrix<const T> from, Matrix<T> to, int64_t channels, int64_t pixels);
  // For up to kStreamedBins pixels, where `to` is too large for the caches.
  void (*unpack_streaming)(Matrix<const T> from, Matrix<S> to, int64_t channels, int64_t pixels);
  // Both are [pixels, channels].
  void (*copy)(Matrix<const S> from, Matrix<T> to, int64_t channels, int64_t pixels);

  // The arrays have room for a multiple of kMaxLanes.
  void (*sincos)(const double* radians, double* sines, double* cosines, int count);
  // Finds rows between which the points of some cells lie. Returns false if a box may be invalid.
  bool (*bound_cell_points)(const CellSampling& sampling, Reals<T> boxes, int64_t first_cell,
                            int cells, Extent<T>& rows);
  void (*place_cell_points)(const CellSampling& sampling, Reals<T> boxes, int64_t first_cell,
                            int cells, PieceGrid<T>* points);
  void (*place_bins)(const GridPiece<T>& piece, PieceGrid<T>& bins);

  // These two are null for float64.
  // Adds a piece to a queue that is not full. Its cells are `cell_stride` apart from `plane` on.
  void (*queue_bins)(const GridPiece<T>& piece, uint32_t plane, uint32_t cell_stride, T seed,
                     BinQueue<T>& queue);
  void (*sample_queue)(const BinQueue<T>& queue, const DirectJob<S>& job);

  // Writes four rows of taps, from `first_tap` on, for the samples at (du, dv) from each start.
  // Returns whether any is kDropped.
  bool (*point_taps)(const PieceGrid<T>& piece, T du, T dv, const Placement<T>& placement,
                     const SampledMap<T>& map, int first_tap, TapTable<T>& table);
  // Fills the table for an upright grid, with one tap per pixel where samples share pixels.
  // Returns false if a bin would have too many.
  bool (*folded_taps)(const PieceGrid<T>& piece, const RoiGrid<T>& grid, const SampledMap<T>& map,
                      bool drops_outside, TapTable<T>& table);
  // Fills the table for a rotated grid, with one tap for each pixel of a window around a bin's
  // samples. Returns false if a window would be wider than kMaxMergedSide.
  bool (*merged_taps)(const PieceGrid<T>& piece, const RoiGrid<T>& grid, const SampledMap<T>& map,
                      TapTable<T>& table);

  // Results and gradients are [bins, channels], with rows padded to whole vectors.
  // With `takes_max`, every four taps are a sample, and a bin is the largest of its samples.
  void (*gather_packed)(const TapTable<T>& table, bool takes_max, Pixels<const T> from,
                        Matrix<T> results);
  void (*gather_planar)(const TapTable<T>& table, bool takes_max, Pixels<const S> from,
                        Matrix<T> results);
  void (*scatter)(const TapTable<T>& table, Matrix<const T> gradients, Pixels<T> to);
  T (*dot)(const T* a, const T* b, int64_t count);

  // `argmaxes` may be null, and has the stride of `results`.
  void (*max_packed)(const Windows& windows, Pixels<const T> from, Matrix<T> results,
                     int32_t* argmaxes);
  // Gives each of `count` elements the maximum of itself and those `right`, `down` and both further
  // on.
  void (*double_squares)(T* block, int64_t count, int64_t right, int64_t down);
  // Adds each gradient to the pixel of its argmax, for a `position_step` of `index.row_step`.
  void (*scatter_to_argmaxes)(const Windows& windows, const int32_t* argmaxes,
                              Matrix<const T> gradients, Pixels<T> to);
  // Reads the map where it lies. The outputs start at the first of the rows, and have one stride.
  void (*max_direct)(const WindowRows<T>& rows, const Planes<S>& planes, int32_t* argmaxes);

  // `indices` may be null, and must be for a reverse scan. Rows are contiguous lines.
  void (*scan_columns)(const Columns& columns, const S* x, S* y, int64_t* indices);
  void (*scan_rows)(const Columns& rows, const S* x, S* y, int64_t* indices);
  void (*scan_columns_backward)(const Columns& columns, const S* x, const S* dy, T* dx);
  void (*scan_rows_backward)(const Columns& rows, const S* x, const S* dy, T* dx);
};

// Envelopes of boxes, with each array padded to a multiple of kMaxLanes.
struct Bounds {
  float* left;
  float* top;
  float* right;
  float* bottom;
  float* area;
};

struct KernelSet {
  const char* instruction_set;
  Kernels<Half> float16;
  Kernels<float> float32;
  Kernels<double> float64;

  // Makes the calling thread's streamed stores visible to the others.
  void (*finish_streaming)();

  // Lists in order, and counts, the envelopes in [begin, end) that touch number `query` and share
  // with it at least `fraction` of the sum of the two areas.
  int64_t (*find_overlapping)(const Bounds& bounds, int64_t query, float fraction, int64_t begin,
                              int64_t end, int64_t* found);
};

// The widest that both the processor and ORTOPS_MAX_ISA allow. Fails if that variable is invalid.
const KernelSet& active_kernels();

template <class S>
const Kernels<S>& kernels() {
  if constexpr (std::is_same_v<S, Half>) {
    return active_kernels().float16;
  } else if constexpr (std::is_same_v<S, float>) {
    return active_kernels().float32;
  } else {
    return active_kernels().float64;
  }
}

}  // namespace ortops::cpu
