// What the sampling kernels work on: tables of geometry.
#pragma once

#include "cpu/simd/base/kernels.h"
#include "geometry/bin_start.h"

namespace ortops::cpu {

// A longer sum is split, and its parts are added in double.
constexpr int kMaxBinTaps = 256;
constexpr int kMaxFoldedSamples = 32;
constexpr int kMaxMergedSide = 6;
// Along each axis. Sums in place are kept in float, and a lane with many samples holds up the
// others.
constexpr int kMostInPlaceSamples = 32;

template <class T>
struct Extent {
  T low;
  T high;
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
  alignas(64) T seeds[kPieceBins];    // What the sum or maximum starts from.
  alignas(64) T factors[kPieceBins];  // What a sum is multiplied by.
  int bins;
  int stride;
};

template <class T>
struct SampledMap : MapAxes<T> {
  PixelIndex index;
};

// Where the bins of a piece are in the output. Past the last bin, the arrays repeat the first.
struct BinPlaces {
  alignas(64) int32_t rows[kPieceBins];
  alignas(64) int32_t columns[kPieceBins];
  alignas(64) uint32_t groups[kPieceBins] = {};  // These two stay 0 where they do not matter.
  alignas(64) int64_t parts[kPieceBins] = {};
  int bins;
  bool part_for_each_bin;  // Then the parts count up.
};

// What places the bins of a job's RoIs.
template <class T>
struct GridSource {
  const RoiGrid<T>* grids;  // One for each row.
  Reals<T> offsets;         // It has no data if nothing moves the bins.
  Sampling sampling;

  ORTOPS_INLINE int64_t row_of(int64_t roi) const {
    return sampling.classes > 1 ? roi / sampling.classes : roi;
  }
};

// Bins of any RoIs, each with all that it takes to find its samples. Whole vectors are written.
template <class T>
struct PlacedBins {
  static constexpr int kFull = 3 * kPieceBins;
  static constexpr int kRoom = kFull + kPieceBins + 2 * kMaxLanes;

  // As in `SampleAxis`.
  struct Axis {
    alignas(64) T starts[kRoom];
    alignas(64) T step[kRoom];
    alignas(64) T steps[kRoom];
  };

  Axis u;
  Axis v;
  alignas(64) T cos[kRoom];
  alignas(64) T sin[kRoom];
  alignas(64) T cx[kRoom];
  alignas(64) T cy[kRoom];
  alignas(64) uint32_t origins[kRoom];  // Where its plane starts.
  int bins = 0;
};

// Bins that wait to be sampled in place.
template <class T>
struct BinQueue : PlacedBins<T> {
  // Bins that follow each other in the output, which they enter at `target` for channel 0.
  struct Run {
    int64_t target;
    int bins;
  };

  alignas(64) T seeds[PlacedBins<T>::kRoom];
  Run runs[PlacedBins<T>::kRoom];
  int run_count = 0;
};

// One position for each of up to kPieceBins bins, with room for whole vectors.
template <class T>
struct Positions {
  alignas(64) T u[kPieceBins];
  alignas(64) T v[kPieceBins];
};

// A map that is sampled in place. It has two columns or more, and fewer than 2^32 elements.
template <class S>
struct InPlaceMap {
  Planes<S> planes;
  SampledMap<Compute<S>> map;
  Sampling sampling;
  Reduction reduction;
};

}  // namespace ortops::cpu
