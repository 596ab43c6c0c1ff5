// What the pooling kernels share. Each operator brings a `Sampler`, which has these:
//   place(roi)      the RoI's geometry, which derives from `Placed`
//   map(placed)     the `Map` that it reads
//   bin(placed, k)  has a `factor` for its sum, a `group`, and `for_each_tap`, as in taps.cuh
// A bin whose factor is NaN is NaN, and has no gradient.
#pragma once

#include "cuda/tasks.cuh"

namespace ortops::cuda {

// A bin that may have more taps than this is summed in double.
constexpr int kMostFloatTaps = 256;

struct Placed {
  int64_t start;      // Of the first plane that the RoI reads.
  int64_t most_taps;  // Of a bin.
};

template <class S, class Sampler>
struct PoolArguments {
  Tasks tasks;
  int64_t groups;  // The planes for each channel of the output.
  bool packed;     // Whether a thread reads its channels of a pixel as one pack.
  Sampler sampler;
  S* y = nullptr;
  const S* dy = nullptr;
};

template <class S, class Sampler>
__device__ __forceinline__ int64_t plane_of(const PoolArguments<S, Sampler>& job, const Map<S>& map,
                                            const Placed& roi, int64_t channel, int32_t group) {
  return roi.start + map.layout.offset(0, channel * job.groups + group, 0);
}

template <class Roi>
struct PlacedTile {
  Tile tile;
  Roi roi;
};

template <class S, class Sampler>
__device__ __forceinline__ const auto& place_in_block(const PoolArguments<S, Sampler>& job) {
  using Own = PlacedTile<decltype(job.sampler.place(0))>;
  return block_shared<Own>([&] {
    const Tile tile = job.tasks.tile();
    return Own{tile, job.sampler.place(tile.roi)};
  });
}

}  // namespace ortops::cuda
