// Decides which parts of a map are worth transposing to pixel-major order, and for which RoIs.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "geometry/jobs.h"

namespace ortops::cpu {

struct Rect {
  Interval x;
  Interval y;

  int64_t area() const { return int64_t{x.size()} * y.size(); }
};

// A map as a pooling operator sees it: `channels` are those of the output.
//
// Position-sensitive pooling reads `cells` planes for each of them, which count as one taller
// plane. Each class of offsets has its own samples and its own share of the channels, and so each
// of the `slices` of an image counts as an image.
struct MapView {
  MapLayout layout;
  int64_t channels;
  int64_t cells = 1;
  int64_t slices = 1;
  bool channels_last = false;

  int64_t size() const {
    return layout.images * slices * channels * cells * layout.height * layout.width;
  }
  int64_t channel_stride() const { return cells * layout.channel_stride; }
  int64_t offset(int64_t slice, int64_t channel) const {
    const int64_t image = slices > 1 ? slice / slices : slice;
    return layout.offset(image, ((slice - image * slices) * channels + channel) * cells, 0);
  }
};

// Fails if the map is too large for the pixel indices of the kernels.
MapView view_of(const Tensor& map, int64_t channels, int64_t cells = 1, int64_t slices = 1);

// The cycles that pooling a RoI takes.
struct Costs {
  double packed;        // For each vector of channels.
  double planar;        // For each channel, read where it lies.
  bool direct = false;  // Whether a kernel that needs no blocks can do the latter.
};

// What one RoI reads from one slice of a map.
struct Footprint {
  int64_t roi;  // Its place in the output, counted in slices.
  int64_t slice;
  Rect rect;  // Holds every pixel that it reads.
  Costs costs;
  int32_t square_side = 1;  // For RoIPool: see `Windows::side`.
};

// A run of footprints that are pooled from one rectangle.
struct Region {
  int64_t slice;
  Rect rect;
  Footprint* footprints;
  int64_t count;
  bool packed;
  double cycles;

  // A large rectangle is packed `step_rows` at a time, from the top down, into a ring that holds
  // only the last `held_rows`. Its footprints come in the order of the step that completes them.
  int32_t step_rows = rect.y.size();
  int32_t held_rows = rect.y.size();

  Footprint* begin() const { return footprints; }
  Footprint* end() const { return footprints + count; }

  void hold_whole() { step_rows = held_rows = rect.y.size(); }

  // How many rows have been packed when the footprint is complete.
  int32_t rows_needed(const Footprint& footprint) const {
    const int32_t rows = footprint.rect.area() > 0 ? footprint.rect.y.end - rect.y.begin : 1;
    return lesser((rows + step_rows - 1) / step_rows * step_rows, rect.y.size());
  }
};

// Puts a region's footprints in the order of their keys, and keeps that of equal ones.
void sort_footprints(const Region& region, const std::function<uint64_t(const Footprint&)>& key);

// Sorts the footprints, so that neighbours follow each other, and groups them by slice. The plan
// does not depend on the number of threads, and so neither do the results.
std::vector<Region> plan_regions(std::vector<Footprint>& footprints, const MapView& map, int lanes);

}  // namespace ortops::cpu
