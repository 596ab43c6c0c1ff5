// Chooses, for each item, between packed blocks and a kernel that reads the map in place.
#pragma once

#include <vector>

#include "cpu/engine/blocks.h"
#include "cpu/parallel.h"

namespace ortops::cpu {

// The items that are read in place.
class InPlaceItems {
 public:
  InPlaceItems(int64_t most, int64_t channels, int64_t bins) : channels_(channels), bins_(bins) {
    items_.reserve(size_t(most));
  }

  void add(int64_t item, double cycles) {
    items_.push_back(item);
    cycles_ += int64_t(cycles * (double(channels_) + costs().geometry_channels));
  }

  template <class Key>
  void sort(const Key& key_of) {
    radix_sort(items_.data(), items_.size(), key_of);
  }

  int64_t size() const { return int64_t(items_.size()); }
  const int64_t& operator[](int64_t index) const { return items_[size_t(index)]; }
  double cycles() const { return double(cycles_) + double(size()) * costs().in_place_item_cycles; }

  // Calls body(begin, end, first channel, width) on the context's threads. Each item is `units`
  // units of work, which threads share out; if there are too few, they share the channels too.
  template <class Body>
  void run(int64_t units, Context& context, const Body& body) const {
    if (items_.empty()) return;
    note(Strategy::kInPlace);
    const int threads = threads_for(cycles(), context);
    const int64_t wanted = tasks_for(threads);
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
  std::vector<int64_t> items_;
  int64_t cycles_ = 0;  // An integer sum does not hold up the loop over thousands of items.
};

class ReadPlan {
 public:
  // `items` has size(), bins(), and for each number: reads(), in_place_cycles(), packed_cycles()
  // and footprint().
  template <class S, class Items>
  ReadPlan(const BlockSource<S>& map, const Items& items)
      : in_place(items.size(), map.view().channels, items.bins()) {
    const auto channels = double(map.view().channels);
    const int lanes = moves<S>().lanes;
    const auto vectors = double(ceil_div(map.view().channels, lanes));
    const CostModel& model = costs();
    const double narrow =
        channels > lanes ? model.narrow_many_channels_factor : model.narrow_few_channels_factor;
    const double weight = lanes < kMaxLanes ? narrow : 1;
    for (int64_t item = 0; item < items.size(); ++item) {
      if (!items.reads(item)) continue;
      const double cycles = items.in_place_cycles(item) * weight;
      // An item skips planning if it beats even a block that is packed for free.
      const double beyond_planning = cycles * channels - model.planning_cycles;
      if (beyond_planning < 0 || (cycles * channels < model.unsorted_item_cycles &&
                                  beyond_planning < items.packed_cycles(item) * vectors)) {
        in_place.add(item, cycles);
        continue;
      }
      const Footprint footprint = items.footprint(item, cycles);
      if (footprint.rect.area() == 0 && cycles < kNever * weight) {
        in_place.add(item, cycles);
      } else {
        footprints_.push_back(footprint);
      }
    }
    for (const Region& region : map.plan(footprints_)) {
      if (region.packed) {
        regions.push_back(region);
      } else {
        for (const Footprint& footprint : region)
          in_place.add(footprint.item, footprint.cycles.in_place);
      }
    }
  }
  ReadPlan(const ReadPlan&) = delete;
  ReadPlan& operator=(const ReadPlan&) = delete;

  InPlaceItems in_place;
  std::vector<Region> regions;

 private:
  std::vector<Footprint> footprints_;
};

}  // namespace ortops::cpu
