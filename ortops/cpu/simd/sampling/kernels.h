#pragma once

#include "cpu/simd/sampling/operands.h"
#include "geometry/pixel_boxes.h"

namespace ortops::cpu {

template <class S, class T = Compute<S>>
struct SamplingKernels {
  // Writes the grids of up to kMaxLanes rows, as whole vectors. Returns false if one may be
  // invalid.
  bool (*set_up_grids)(const Sampling& sampling, Reals<T> rois, int64_t first_row, int count,
                       const T* scales, int64_t images, RoiGrid<T>* grids);
  // These two write after the end of `bins`, and from `seeds` on. The first places a piece of one
  // RoI, whose groups' planes are `plane_step` apart; the second, but for origins, one bin of many.
  void (*place_piece)(const GridSource<T>& source, int64_t roi, const BinPlaces& places,
                      uint32_t origin, uint32_t plane_step, PlacedBins<T>& bins, T* seeds);
  void (*place_across)(const GridSource<T>& source, const int64_t* rois, int count, int32_t i,
                       int32_t j, PlacedBins<T>& bins, T* seeds);
  // Finds rows between which the points of some pixels lie. Returns false if a box may be invalid.
  bool (*bound_pixel_points)(const FeatureAlign& sampling, Reals<T> boxes, int64_t first_pixel,
                             int pixels, Extent<T>& rows);
  void (*place_pixel_points)(const FeatureAlign& sampling, Reals<T> boxes, int64_t first_pixel,
                             int pixels, Positions<T>* points);

  // Writes four rows of taps, from `first_tap` on, for the samples at `shift` from each (u, v).
  // Returns whether any is kDropped.
  bool (*point_taps)(const T* u, const T* v, int count, Point<T> shift,
                     const Placement<T>& placement, const SampledMap<T>& map, int first_tap,
                     TapTable<T>& table);
  // Fills the table, but for its seeds, for an upright grid, with one tap per pixel where samples
  // share pixels. Returns false if a bin would have too many.
  bool (*folded_taps)(const PlacedBins<T>& starts, const RoiGrid<T>& grid, const SampledMap<T>& map,
                      Border border, TapTable<T>& table);
  // Writes the taps of a rotated grid, one for each pixel of a window around a bin's samples.
  // Returns false if a window would be wider than kMaxMergedSide.
  bool (*merged_taps)(const PlacedBins<T>& starts, const RoiGrid<T>& grid, const SampledMap<T>& map,
                      TapTable<T>& table);

  // Results and gradients are [bins, channels], with rows padded to whole vectors. For a maximum,
  // every four taps are a sample.
  void (*gather)(const TapTable<T>& table, Reduction reduction, Pixels<T> from, Matrix<T> results);
  void (*scatter)(const TapTable<T>& table, Matrix<const T> gradients, Pixels<T> to);
  T (*dot)(const T* a, const T* b, int64_t count);

  // Null for float64.
  void (*sample_queue)(const BinQueue<T>& queue, const InPlaceMap<S>& map);

  template <Isa>
  static SamplingKernels compiled_for();
};

template <class S>
const SamplingKernels<S>& sampling_kernels() {
  return kernels<SamplingKernels<S>>();
}

}  // namespace ortops::cpu
