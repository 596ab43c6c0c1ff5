// Chooses, for each RoI, between packed blocks and a kernel that reads the map where it lies.
#pragma once

#include <algorithm>
#include <vector>

#include "cpu/blocks.h"
#include "cpu/parallel.h"
#include "cpu/radix_sort.h"

namespace ortops::cpu {

// To find a footprint, sort it, and set up a piece for it.
constexpr double kPlanningCycles = 400;

// The RoIs that are read directly.
class DirectRois {
 public:
  DirectRois(int64_t channels, int64_t bins) : channels_(channels), bins_(bins) {}

  void add(int64_t roi, const Costs& costs) {
    rois_.push_back(roi);
    // Geometry is about two more channels' work.
    cycles_ += 60 + costs.planar * double(channels_ + 2);
  }

  template <class Key>
  void sort(const Key& key_of) {
    radix_sort(rois_.data(), rois_.size(), key_of);
  }

  int64_t size() const { return int64_t(rois_.size()); }
  int64_t operator[](int64_t index) const { return rois_[size_t(index)]; }
  double cycles() const { return cycles_; }

  // Calls body(begin, end, first channel, width) on the context's threads. Each RoI is `units`
  // units of work, which threads share out; if there are too few, they share the channels too.
  template <class Body>
  void run(int64_t units, Context& context, const Body& body) const {
    if (rois_.empty()) return;
    const int threads = threads_for(cycles_, context);
    const int64_t wanted = threads > 1 ? int64_t{threads} * 4 : 1;
    const int64_t total = size() * units;
    const int64_t run = greater(ceil_div(total, wanted), ceil_div(kPieceBins * units, bins_));
    const int64_t runs = ceil_div(total, run);
    const int64_t width = ceil_div(channels_, ceil_div(wanted, runs));
    run_workers(context, threads, runs * ceil_div(channels_, width), [&] {
      return [&](int64_t task) {
        const int64_t begin = task % runs * run;
        body(begin, lesser(begin + run, total), task / runs * width, width);
      };
    });
  }

 private:
  int64_t channels_;
  int64_t bins_;
  std::vector<int64_t> rois_;
  double cycles_ = 0;
};

class ReadPlan {
 public:
  // `rois` has size(), bins(), and for each number: reads(), costs() and footprint().
  template <class S, class Rois>
  ReadPlan(const BlockSource<S>& map, const Rois& rois) : direct(map.view().channels, rois.bins()) {
    const auto channels = double(map.view().channels);
    const auto vectors = double(ceil_div(map.view().channels, kernels<S>().lanes));
    const double weight = direct_weight(map);
    for (int64_t roi = 0; roi < rois.size(); ++roi) {
      if (!rois.reads(roi)) continue;
      Costs costs = rois.costs(roi);
      if (costs.direct) costs.planar *= weight;
      // A RoI skips planning if it beats even a block that is packed for free. A larger one still
      // gains from being sorted next to its neighbours.
      const double cycles = costs.planar * channels;
      if (costs.direct &&
          cycles < lesser(kPlanningCycles + costs.packed * vectors, 4 * kPlanningCycles)) {
        direct.add(roi, costs);
        continue;
      }
      const Footprint footprint = rois.footprint(roi, costs);
      if (costs.direct && footprint.rect.area() == 0) {
        direct.add(roi, costs);
      } else {
        footprints_.push_back(footprint);
      }
    }
    const auto can_be_direct = [](const Footprint& footprint) { return footprint.costs.direct; };
    for (const Region& region : map.plan(footprints_)) {
      if (region.packed || !std::all_of(region.begin(), region.end(), can_be_direct)) {
        regions.push_back(region);
      } else {
        for (const Footprint& footprint : region) direct.add(footprint.roi, footprint.costs);
      }
    }
  }
  ReadPlan(const ReadPlan&) = delete;
  ReadPlan& operator=(const ReadPlan&) = delete;

  DirectRois direct;
  std::vector<Region> regions;

 private:
  // Costs are those of the widest vectors. A narrower one is cheaper to read, but finding what
  // to read takes longer, which weighs on a block of few channels.
  template <class S>
  static double direct_weight(const BlockSource<S>& map) {
    const int lanes = kernels<S>().lanes;
    if (lanes == kMaxLanes) return 1;
    return map.view().channels > lanes ? 1.7 : 0.75;
  }

  std::vector<Footprint> footprints_;
};

}  // namespace ortops::cpu
