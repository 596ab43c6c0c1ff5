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

// A piece of one RoI's grid.
template <class T>
struct RoiPiece {
  const RoiGrid<T>* grid;
  const BinPlaces* places;
  RoiOffsets<T> offsets;  // It has no data if nothing moves the bins.
  float offset_scale;
};

// Up to kPieceBins bins of any RoIs. The arrays are filled up to a multiple of kMaxLanes.
template <class T>
struct BinStarts {
  alignas(64) T u_starts[kPieceBins];
  alignas(64) T v_starts[kPieceBins];
  // The numerators of the steps between samples, since the bins may be those of different RoIs.
  alignas(64) T u_steps[kPieceBins];
  alignas(64) T v_steps[kPieceBins];
  alignas(64) uint32_t planes[kPieceBins];  // Of those behind each channel of the block.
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
  alignas(64) T seeds[kRoom];
  alignas(64) uint32_t origins[kRoom];  // Where channel 0 starts in the map.
  Run runs[kRoom];
  int run_count = 0;
  int bins = 0;
  uint32_t group_stride;

  // The arrays are left as they are.
  explicit BinQueue(uint32_t between_groups) : group_stride(between_groups) {}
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
