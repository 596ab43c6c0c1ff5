// The SIMD kernels: leaf loops on raw memory, compiled from simd/ once per instruction set.
// They neither allocate, throw nor start threads, and they touch no byte outside their arguments.
#pragma once

#include <cstdint>

#include "cpu/operands.h"
#include "geometry/cell_boxes.h"

namespace ortops::cpu {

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

  // These three are null for float64.
  // Adds a piece, whose first cell is at `plane`, to a queue that is not full.
  void (*queue_bins)(const GridPiece<T>& piece, uint32_t plane, BinQueue<T>& queue);
  // Fills an empty queue with whole vectors of RoIs, which must fit. Returns false if one of them
  // may be invalid.
  bool (*queue_rois)(const RoiRows& rois, int64_t first_row, int count, BinQueue<T>& queue);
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
  // Each of `count` elements takes the maximum with those `right`, `down` and both further on.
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
