#include "cpu/engine/schedule.h"

#include <algorithm>

#include "cpu/engine/ring.h"
#include "cpu/parallel.h"

namespace ortops::cpu {
namespace {

// Scratch may exceed the size of the map by this much for each thread.
constexpr int64_t kSpareBytes = 5 << 20;

int64_t wide_enough() { return int64_t(costs().wide_block_channels); }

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

// The widest block for a region, if `copies` blocks exist at once.
template <class S, class T>
int64_t widest(const BlockSource<S>& map, const Region& region, const Visits<T>& visits,
               int copies) {
  const int64_t in_l2 = channels_within(int64_t(costs().l2_bytes), map, region);
  const int64_t in_l3 = channels_within(int64_t(costs().l3_bytes), map, region);
  const int64_t wanted =
      visits.costly_geometry ? clamped(in_l3, wide_enough(), 2 * wide_enough()) : wide_enough();
  // Widening float16 doubles it, and the copies together must not outgrow the map by much.
  const int64_t map_bytes = map.view().size() * int64_t{sizeof(S)};
  return lesser(greater(in_l2, wanted),
                channels_within(map_bytes / copies + kSpareBytes, map, region));
}

double total_cycles(const std::vector<Region>& regions) {
  double cycles = 0;
  for (const Region& region : regions) cycles += region.cycles;
  return cycles;
}

// Pieces are numbered through all the items of a region.
int64_t count_pieces(const Region& region, int64_t bins) {
  return region.count * ceil_div(bins, kPieceBins);
}

auto item_in(const Region& region) {
  return [&region](int64_t index) { return region.footprints[index].item; };
}

// A thread does best with a block to itself: no barriers, and no data from another's cache.
struct Task {
  const Region* region;
  int64_t first_channel;
  int64_t width;
  int64_t begin;  // Of the footprints.
  int64_t end;
};

template <class S, class T = Compute<S>>
class TaskRunner {
 public:
  TaskRunner(const BlockSource<S>& map, const Visits<T>& visits, Context& context)
      : own_(map, context), worker_(visits.make_worker()), bins_(visits.bins) {}

  void run(const Task& task) {
    const Region& region = *task.region;
    if (own_.open(region, task.first_channel, task.width)) {
      worker_->open(region, task.first_channel, task.width);
    }
    const int64_t per_item = ceil_div(bins_, kPieceBins);
    const Block<T>* block = nullptr;
    const Footprint* footprint = region.footprints + task.begin;
    const auto visit = [&](const Piece& piece) {
      if (piece.first_bin == 0) {
        block = &own_.cover(*footprint);
        worker_->enter(*footprint++, *block);
      }
      worker_->visit(piece, *block);
    };
    for_each_piece(bins_, task.begin * per_item, task.end * per_item, item_in(region), visit);
    own_.close();
  }

 private:
  OwnBlock<S> own_;
  std::unique_ptr<PieceWorker<T>> worker_;
  int64_t bins_;
};

// All threads pack a block together, whole, and then share out the pieces.
template <class S, class T>
void read_together(const BlockSource<S>& map, Region region, const Visits<T>& visits,
                   Context& context) {
  const int64_t bins = visits.bins;
  note(Strategy::kSharedBlock);
  region.hold_whole();
  const int64_t channels = map.view().channels;
  const int64_t width = block_width(channels, widest(map, region, visits, 1));
  const int64_t last_width = channels - (ceil_div(channels, width) - 1) * width;
  const Scratch<T> scratch(
      context, greater(map.scratch_size(region, width), map.scratch_size(region, last_width)));
  const int threads = threads_for(region.cycles * double(width) / double(channels), context);
  const int64_t pieces = count_pieces(region, bins);
  const int64_t run = ceil_div(pieces, 2 * tasks_for(threads));
  for (int64_t first = 0; first < channels; first += width) {
    const Block<T> block = map.block(region, first, lesser(width, channels - first), scratch.get());
    if (map.needs_copy(region)) {
      const int64_t lines = region.held_rows * map.lines_per_row();
      const double cycles =
          double(map.pixels(region) * block.channels) / double(lines) * costs().moved_value_cycles;
      for_each_range(context, lines, cycles,
                     [&](int64_t begin, int64_t end) { map.pack(region, block, begin, end); });
    }
    run_workers(context, threads, ceil_div(pieces, run), [&] {
      return [&, worker = visits.make_worker()](int64_t task) {
        for_each_piece(bins, task * run, lesser((task + 1) * run, pieces), item_in(region),
                       [&](const Piece& piece) { worker->visit(piece, block); });
      };
    });
  }
}

// Divides a region that is work for `shares` of the threads: by channels, and if there are too
// few, by footprints as well. Returns false if the threads had better share one block.
template <class S, class T>
bool add_tasks(const BlockSource<S>& map, const Region& region, const Visits<T>& visits,
               int threads, int64_t shares, std::vector<Task>& tasks) {
  const int64_t channels = map.view().channels;
  const int64_t fitting = widest(map, region, visits, threads);
  if (fitting < lesser<int64_t>(channels, kMaxLanes)) return false;
  const int64_t fair = greater(round_up(ceil_div(channels, shares), kMaxLanes), wide_enough() / 2);
  const int64_t width = block_width(channels, lesser(fitting, fair));
  const int64_t blocks = ceil_div(channels, width);

  const bool balanced = blocks % shares == 0 || blocks >= tasks_for(shares);
  int64_t parts = balanced ? 1 : lesser(shares, 2 * ceil_div(shares, blocks));
  // Each part fills the ring anew, which must not become most of the work.
  const double refill =
      map.needs_copy(region) ? double(map.pixels(region) * channels) * costs().refill_factor : 1;
  const auto affordable = int64_t(
      lesser(region.cycles / refill + 1, double(region.count) / costs().fewest_shared_pieces));
  parts = clamped<int64_t>(affordable, 1, parts);
  const bool leaves_idle =
      double(count_pieces(region, visits.bins)) >= costs().fewest_shared_pieces &&
      double(blocks * parts) < costs().busy_threads_factor * double(shares);
  if (!region.rewritten && prefers(Strategy::kSharedBlock, leaves_idle)) return false;

  const int64_t run = ceil_div(region.count, parts);
  for (int64_t first = 0; first < channels; first += width) {
    for (int64_t begin = 0; begin < region.count; begin += run) {
      tasks.push_back({&region, first, width, begin, lesser(begin + run, region.count)});
    }
  }
  return true;
}

}  // namespace

template <class S>
void read_map(const BlockSource<S>& map, const std::vector<Region>& regions,
              const Visits<Compute<S>>& visits, Context& context) {
  const double cycles = total_cycles(regions);
  const int threads = threads_for(cycles, context);
  std::vector<Task> tasks;
  for (const Region& region : regions) {
    const auto shares = greater<int64_t>(std::llround(region.cycles / cycles * threads), 1);
    if (!add_tasks(map, region, visits, threads, shares, tasks)) {
      read_together(map, region, visits, context);
    }
  }
  run_workers(context, threads, int64_t(tasks.size()), [&] {
    return [&, runner = TaskRunner<S>(map, visits, context)](int64_t index) mutable {
      runner.run(tasks[size_t(index)]);
    };
  });
}

template <class S>
void read_map_in_order(const BlockSource<S>& map, const std::vector<Region>& regions,
                       const Visits<Compute<S>>& visits, Context& context) {
  const int64_t channels = map.view().channels;
  const double cycles = total_cycles(regions);
  const auto width_for = [&](const Region& region) {
    return block_width(channels, widest(map, region, visits, 1));
  };
  // A thread takes all the blocks of a region that is a small part of the work.
  std::vector<const Region*> small;
  for (const Region& region : regions) {
    if (region.cycles * double(tasks_for(2)) <= cycles &&
        channels_within(kSpareBytes, map, region) >= width_for(region)) {
      small.push_back(&region);
    } else {
      read_together(map, region, visits, context);
    }
  }
  run_workers(context, threads_for(cycles, context), int64_t(small.size()), [&] {
    return [&, runner = TaskRunner<S>(map, visits, context)](int64_t index) mutable {
      const Region& region = *small[size_t(index)];
      for (int64_t first = 0, width = width_for(region); first < channels; first += width) {
        runner.run({&region, first, width, 0, region.count});
      }
    };
  });
}

template <class T>
void add_to_map(const BlockSource<T>& map, const std::vector<Region>& regions,
                const Visits<T>& visits, Context& context) {
  const int64_t channels = map.view().channels;
  if (regions.empty()) return;
  const int threads = threads_for(total_cycles(regions), context);

  std::vector<size_t> slice_starts;
  int64_t most = kMaxBlockChannels;
  for (size_t index = 0; index < regions.size(); ++index) {
    const Region& region = regions[index];
    if (index == 0 || region.slice != regions[index - 1].slice) slice_starts.push_back(index);
    most = lesser(most, channels_within(int64_t(costs().l3_bytes) / threads, map, region));
  }
  const auto slices = int64_t(slice_starts.size());
  slice_starts.push_back(regions.size());
  const int64_t fair = ceil_div(channels, ceil_div(threads, slices));
  const int64_t width =
      block_width(channels, round_up(lesser(greater(most, wide_enough() / 2), fair), kMaxLanes));
  const int64_t blocks = ceil_div(channels, width);

  run_workers(context, threads, slices * blocks, [&] {
    return [&, runner = TaskRunner<T>(map, visits, context)](int64_t task) mutable {
      const auto slice = size_t(task / blocks);
      for (size_t index = slice_starts[slice]; index < slice_starts[slice + 1]; ++index) {
        const Region& region = regions[index];
        runner.run({&region, task % blocks * width, width, 0, region.count});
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
