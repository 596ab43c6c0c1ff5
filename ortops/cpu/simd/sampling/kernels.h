#pragma once

#include "cpu/simd/sampling/operands.h"
#include "geometry/pixel_boxes.h"

namespace ortops::cpu {

template <class S, class T = Compute<S>>
struct SamplingKernels {
  // The arrays have room for a multiple of kMaxLanes.
  void (*sincos)(const double* radians, double* sines, double* cosines, int count);
  void (*place_bins)(const RoiPiece<T>& piece, BinStarts<T>& starts, T* seeds);
  // Finds rows between which the points of some pixels lie. Returns false if a box may be invalid.
  bool (*bound_pixel_points)(const FeatureAlign& sampling, Reals<T> boxes, int64_t first_pixel,
                             int pixels, Extent<T>& rows);
  void (*place_pixel_points)(const FeatureAlign& sampling, Reals<T> boxes, int64_t first_pixel,
                             int pixels, BinStarts<T>* points);

  // Writes four rows of taps, from `first_tap` on, for the samples at (du, dv) from each start.
  // Returns whether any is kDropped.
  bool (*point_taps)(const BinStarts<T>& starts, T du, T dv, const Placement<T>& placement,
                     const SampledMap<T>& map, int first_tap, TapTable<T>& table);
  // Fills the table, but for its seeds, for an upright grid, with one tap per pixel where samples
  // share pixels. Returns false if a bin would have too many.
  bool (*folded_taps)(const BinStarts<T>& starts, const RoiGrid<T>& grid, const SampledMap<T>& map,
                      Border border, TapTable<T>& table);
  // Writes the taps of a rotated grid, one for each pixel of a window around a bin's samples.
  // Returns false if a window would be wider than kMaxMergedSide.
  bool (*merged_taps)(const BinStarts<T>& starts, const RoiGrid<T>& grid, const SampledMap<T>& map,
                      TapTable<T>& table);

  // Results and gradients are [bins, channels], with rows padded to whole vectors. For a maximum,
  // every four taps are a sample.
  void (*gather)(const TapTable<T>& table, Reduction reduction, Pixels<const T> from,
                 Matrix<T> results);
  void (*scatter)(const TapTable<T>& table, Matrix<const T> gradients, Pixels<T> to);
  T (*dot)(const T* a, const T* b, int64_t count);

  // These two are null for float64.
  // Adds a piece, whose first channel starts at element `origin`, to a queue that is not full.
  void (*queue_bins)(const RoiPiece<T>& piece, uint32_t origin, BinQueue<T>& queue);
  void (*sample_queue)(const BinQueue<T>& queue, const InPlaceMap<S>& map);

  template <Isa>
  static SamplingKernels compiled_for();
};

template <class S>
const SamplingKernels<S>& sampling_kernels() {
  return kernels<SamplingKernels<S>>();
}

}  // namespace ortops::cpu
