// Decides which parts of a map are worth transposing to pixel-major order, and for which items.
#pragma once

#include "cpu/cost_model.h"
#include "cpu/engine/map_view.h"
#include "cpu/engine/radix_sort.h"

namespace ortops::cpu {

// The cycles that pooling an item takes.
struct ReadCosts {
  double packed;             // For each vector of channels.
  double in_place = kNever;  // For each channel.
};

// What one item reads from one slice of a map.
struct Footprint {
  int64_t item;
  int64_t slice;
  Rect rect;  // Holds every pixel that it reads.
  ReadCosts cycles;
};

// A run of footprints that are pooled from one rectangle.
struct Region {
  int64_t slice;
  Rect rect;
  Footprint* footprints;
  int64_t count;
  bool packed;  // Or else it is read in place.
  double cycles;
  bool rewritten = false;  // Its worker changes the block, so threads cannot share one.

  // A large rectangle is packed `step_rows` at a time, from the top down, into a ring that holds
  // only the last `held_rows`. Its footprints come in the order of the step that completes them.
  int32_t step_rows = rect.y.size();
  int32_t held_rows = rect.y.size();

  Footprint* begin() const { return footprints; }
  Footprint* end() const { return footprints + count; }

  void hold_whole() { step_rows = held_rows = rect.y.size(); }

  template <class Key>
  void sort(const Key& key_of) const {
    radix_sort(footprints, size_t(count), key_of);
  }

  // How many rows have been packed when the footprint is complete.
  int32_t rows_needed(const Footprint& footprint) const {
    const int32_t rows = footprint.rect.area() > 0 ? footprint.rect.y.end - rect.y.begin : 1;
    return lesser((rows + step_rows - 1) / step_rows * step_rows, rect.y.size());
  }
};

// Sorts the footprints, so that neighbours follow each other, and groups them by slice. The plan
// does not depend on the number of threads, and so neither do the results.
std::vector<Region> plan_regions(std::vector<Footprint>& footprints, const MapView& map, int lanes);

}  // namespace ortops::cpu
