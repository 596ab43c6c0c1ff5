#include "cpu/traverse.h"

#include <algorithm>

#include "cpu/parallel.h"

namespace ortops::cpu {
namespace {

// A block up to this size is packed and used by one thread, out of its L2 cache.
constexpr int64_t kPrivateBytes = 1 << 20;
// A block that all threads share should fit the L3 cache, beside the tensors that pass through it.
constexpr int64_t kSharedBytes = 8 << 20;
// Scratch may exceed the size of the map by this much for each thread.
constexpr int64_t kSpareBytes = 5 << 20;
// Each block repeats the geometry, so blocks have fewer channels than this only to save memory.
constexpr int64_t kWideEnough = 64;

// The width of equal blocks, in whole vectors if possible, that are at most `most` channels wide.
int64_t block_width(int64_t channels, int64_t most) {
  most = clamped<int64_t>(most, 1, kMaxBlockChannels);
  if (channels <= most || most < kMaxLanes) return lesser(channels, most);
  const int64_t blocks = ceil_div(channels, most - most % kMaxLanes);
  return round_up(ceil_div(channels, blocks), kMaxLanes);
}

template <class S>
int64_t channels_within(int64_t bytes, const BlockSource<S>& map, const Region& region) {
  if (!map.needs_copy(region)) return kMaxBlockChannels;
  return bytes / (map.pixels(region) * int64_t{sizeof(Compute<S>)});
}

// The widest block for a region that outgrows L2, if `copies` blocks exist at once.
template <class S>
int64_t large_width(const BlockSource<S>& map, const Region& region, int copies) {
  const MapLayout& layout = map.view().layout;
  // Widening float16 doubles it, and the copies together must not outgrow the map by much.
  const int64_t map_bytes = layout.images * layout.image_stride * int64_t{sizeof(S)};
  return lesser(greater(channels_within(kSharedBytes, map, region), kWideEnough),
                channels_within(map_bytes / copies + kSpareBytes, map, region));
}

double total_cycles(const std::vector<Region>& regions) {
  double cycles = 0;
  for (const Region& region : regions) cycles += region.cycles;
  return cycles;
}

// Pieces are numbered through all the RoIs of a region.
int64_t count_pieces(const Region& region, int64_t bins) {
  return region.count * ceil_div(bins, kPieceBins);
}

template <class S>
void visit_pieces(PieceWorker<S>& worker, const Region& region, const Block<S>& block, int64_t bins,
                  int64_t begin, int64_t end) {
  const int64_t per_roi = ceil_div(bins, kPieceBins);
  const Footprint* footprint = region.footprints + begin / per_roi;
  int64_t first_bin = begin % per_roi * kPieceBins;
  for (int64_t piece = begin; piece < end; ++piece) {
    worker.visit({footprint->roi, first_bin, int(lesser<int64_t>(kPieceBins, bins - first_bin))},
                 block);
    first_bin += kPieceBins;
    if (first_bin >= bins) {
      first_bin = 0;
      ++footprint;
    }
  }
}

template <class S>
void visit_region(PieceWorker<S>& worker, const Region& region, const Block<S>& block,
                  int64_t bins) {
  worker.enter(region, block);
  visit_pieces(worker, region, block, bins, 0, count_pieces(region, bins));
}

// All threads pack a block together, and then share out the pieces.
template <class S>
void read_together(const BlockSource<S>& map, const Region& region, int64_t bins,
                   const MakeWorker<S>& make_worker, Context& context) {
  const int64_t channels = map.view().channels;
  const int64_t width = block_width(channels, large_width(map, region, 1));
  const int64_t last_width = channels - (ceil_div(channels, width) - 1) * width;
  const Scratch<Compute<S>> scratch(
      context, greater(map.scratch_size(region, width), map.scratch_size(region, last_width)));
  const int threads = threads_for(region.cycles * double(width) / double(channels), context);
  const int64_t pieces = count_pieces(region, bins);
  const int64_t run = ceil_div(pieces, int64_t{threads} * 8);
  for (int64_t first = 0; first < channels; first += width) {
    const Block<S> block = map.block(region, first, lesser(width, channels - first), scratch.get());
    if (map.needs_copy(region)) {
      const int64_t lines = map.lines(region);
      const double cycles = double(map.pixels(region) * block.channels) / double(lines) / 2;
      for_each_range(context, lines, cycles,
                     [&](int64_t begin, int64_t end) { map.pack(region, block, begin, end); });
    }
    run_workers(context, threads, ceil_div(pieces, run), [&] {
      return [&, worker = make_worker()](int64_t task) {
        visit_pieces(*worker, region, block, bins, task * run, lesser((task + 1) * run, pieces));
      };
    });
  }
}

}  // namespace

template <class S>
void read_map(const BlockSource<S>& map, std::vector<Footprint> footprints, int64_t bins,
              const MakeWorker<S>& make_worker, Context& context) {
  const int64_t channels = map.view().channels;
  const std::vector<Region> regions = plan_regions(footprints, map.view(), kernels<S>().lanes);
  const double cycles = total_cycles(regions);
  const int threads = threads_for(cycles, context);
  const double thread_cycles = cycles / threads;

  struct Task {
    const Region* region;
    int64_t first_channel;
    int64_t width;
  };
  std::vector<Task> tasks;
  for (const Region& region : regions) {
    // A thread does best with a block to itself: no barriers, and no data from another's cache.
    const int64_t in_cache = channels_within(kPrivateBytes, map, region);
    const int64_t fitting = in_cache >= kWideEnough ? in_cache : large_width(map, region, threads);
    const auto fair =
        int64_t(std::ceil(double(channels) * lesser(thread_cycles / region.cycles, 1.0)));
    const int64_t most = lesser(fitting, fair);
    if (most < lesser(channels, kWideEnough / 2) &&
        (count_pieces(region, bins) >= 4 || fitting < kMaxLanes)) {
      read_together(map, region, bins, make_worker, context);
      continue;
    }
    const int64_t width = block_width(channels, lesser(fitting, round_up(fair, kMaxLanes)));
    for (int64_t first = 0; first < channels; first += width) {
      tasks.push_back({&region, first, width});
    }
  }

  run_workers(context, threads, int64_t(tasks.size()), [&] {
    return [&, own = OwnBlock<S>(map, context), worker = make_worker()](int64_t index) mutable {
      const auto& [region, first_channel, width] = tasks[size_t(index)];
      visit_region(*worker, *region, own.read(*region, first_channel, width), bins);
    };
  });
}

template <class S>
void read_map_in_order(const BlockSource<S>& map, std::vector<Footprint> footprints, int64_t bins,
                       const MakeWorker<S>& make_worker, Context& context) {
  for (const Region& region : plan_regions(footprints, map.view(), kernels<S>().lanes)) {
    read_together(map, region, bins, make_worker, context);
  }
}

template <class T>
void add_to_map(const BlockSource<T>& map, std::vector<Footprint> footprints, int64_t bins,
                const MakeWorker<T>& make_worker, Context& context) {
  const int64_t channels = map.view().channels;
  const std::vector<Region> regions = plan_regions(footprints, map.view(), kernels<T>().lanes);
  if (regions.empty()) return;
  const int threads = threads_for(total_cycles(regions), context);

  std::vector<size_t> slice_starts;
  int64_t most = kMaxBlockChannels;
  for (size_t index = 0; index < regions.size(); ++index) {
    const Region& region = regions[index];
    if (index == 0 || region.slice != regions[index - 1].slice) slice_starts.push_back(index);
    most = lesser(most, channels_within(kSharedBytes / threads, map, region));
  }
  const auto slices = int64_t(slice_starts.size());
  slice_starts.push_back(regions.size());
  const int64_t fair = ceil_div(channels, ceil_div(threads, slices));
  const int64_t width =
      block_width(channels, round_up(lesser(greater(most, kWideEnough / 2), fair), kMaxLanes));
  const int64_t blocks = ceil_div(channels, width);

  run_workers(context, threads, slices * blocks, [&] {
    return [&, own = OwnBlock<T>(map, context), worker = make_worker()](int64_t task) mutable {
      const auto slice = size_t(task / blocks);
      for (size_t index = slice_starts[slice]; index < slice_starts[slice + 1]; ++index) {
        const Region& region = regions[index];
        const Block<T> block = own.reserve(region, task % blocks * width, width);
        std::fill_n(block.packed.data, map.scratch_size(region, block.channels), T(0));
        visit_region(*worker, region, block, bins);
        if (map.needs_copy(region)) map.add_to_map(region, block);
      }
    };
  });
}

template decltype(read_map<Half>) read_map<Half>;
template decltype(read_map<float>) read_map<float>;
template decltype(read_map<double>) read_map<double>;
template decltype(read_map_in_order<Half>) read_map_in_order<Half>;
template decltype(read_map_in_order<float>) read_map_in_order<float>;
template decltype(read_map_in_order<double>) read_map_in_order<double>;
template decltype(add_to_map<float>) add_to_map<float>;
template decltype(add_to_map<double>) add_to_map<double>;

}  // namespace ortops::cpu
