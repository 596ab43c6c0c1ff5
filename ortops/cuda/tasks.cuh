// How the kernels share out an output of [rois, channels, bins]. A block takes a tile of one RoI,
// and a thread one bin of several channels at a time.
//
// On planar maps, neighbouring lanes take neighbouring bins, which keeps reads close and coalesces
// the output. On channels-last maps, a few lanes lie along the channels of each bin.
#pragma once

#include "cuda/channels.cuh"

namespace ortops::cuda {

constexpr int kChannels = 8;
// About one for each that a large GPU holds at once.
constexpr int64_t kEnoughBlocks = 512;

struct Tile {
  int64_t roi;
  int64_t first_channel;
  int32_t channels;
  int32_t first_bin;
  int32_t bins;
  int lane_bits;
};

class Tasks {
 public:
  Tasks(int64_t rois, int64_t channels, int64_t bins, bool channels_last)
      : rois(rois),
        channels(channels),
        bins(bins),
        lane_bits_(channels_last && channels >= 32 ? kLaneBits : 0) {
    if (rois == 0 || channels == 0 || bins == 0) return;
    const int64_t set = kChannels << lane_bits_;
    const int64_t sets = ceil_div(channels, set);
    const int64_t at_once = kBlock >> lane_bits_;
    bin_tiles_ = ceil_div(bins, greater(kTileBins, at_once / sets));
    tile_bins_ = int32_t(ceil_div(bins, bin_tiles_));
    // As many channels share a RoI's geometry as leave the GPU enough blocks.
    const int64_t tile_sets = ceil_div(sets, ceil_div(kEnoughBlocks, rois * bin_tiles_));
    tile_channels_ = int32_t(set * clamped<int64_t>(tile_sets, at_once / tile_bins_, kBlock));
    blocks_ = rois * bin_tiles_ * ceil_div(channels, tile_channels_);
  }

  int64_t blocks() const { return blocks_; }

  // There is always one for each bin of a tile.
  int threads() const {
    const int64_t outputs = tile_bins_ * lesser<int64_t>(channels, tile_channels_);
    return int(lesser<int64_t>(round_up(outputs, kWarp), kBlock));
  }

  // Blocks that run at once read the same channels, which therefore stay in the cache.
  __device__ __forceinline__ Tile tile() const {
    const uint32_t row = blockIdx.x / uint32_t(bin_tiles_);
    const auto first_bin = int32_t(blockIdx.x % uint32_t(bin_tiles_)) * tile_bins_;
    const int64_t first_channel = int64_t{row / uint32_t(rois)} * tile_channels_;
    return {row % uint32_t(rois),
            first_channel,
            int32_t(lesser<int64_t>(channels - first_channel, tile_channels_)),
            first_bin,
            int32_t(lesser<int64_t>(bins - first_bin, tile_bins_)),
            lane_bits_};
  }

  // Where a RoI's output starts.
  __device__ __forceinline__ int64_t start(int64_t roi) const { return roi * channels * bins; }

  int64_t rois = 0;
  int64_t channels = 0;
  int64_t bins = 0;

 private:
  static constexpr int kLaneBits = 3;
  static constexpr int64_t kTileBins = 64;

  int lane_bits_;
  int32_t tile_bins_ = 0;
  int32_t tile_channels_ = 0;
  int64_t bin_tiles_ = 0;
  int64_t blocks_ = 0;
};

// `Arguments` has `tasks`.
template <class Arguments>
void launch_tasks(void (*kernel)(Arguments), const Arguments& arguments, const Context& context) {
  launch(kernel, arguments.tasks.blocks(), arguments.tasks.threads(), arguments, context);
}

// Calls body(item, channels) in the block's threads, until each of `items` has had all the tile's
// channels.
template <int kWidth, bool kPacked = false, class Body>
__device__ __forceinline__ void for_each_task(const Tile& tile, uint32_t items, const Body& body) {
  if (items == 0) return;
  const int lanes = 1 << tile.lane_bits;
  const int lane = int(threadIdx.x) & (lanes - 1);
  for (uint32_t index = threadIdx.x >> tile.lane_bits;; index += blockDim.x >> tile.lane_bits) {
    forget_loads();
    const int first = int(index / items) * kWidth * lanes + (kPacked ? lane * kWidth : lane);
    if (first >= tile.channels) return;
    const int count = kPacked ? kWidth : (tile.channels - first + lanes - 1) >> tile.lane_bits;
    body(int32_t(index % items),
         Channels<kWidth, kPacked>{tile.first_channel + first, kPacked ? 1 : lanes, count});
  }
}

// The block's first thread computes a value for all of them. It stays in shared memory, which
// spares their registers.
template <class Value, class Make>
__device__ __forceinline__ const Value& block_shared(const Make& make) {
  alignas(Value) __shared__ unsigned char storage[sizeof(Value)];
  auto* shared = reinterpret_cast<Value*>(storage);
  if (threadIdx.x == 0) *shared = make();
  __syncthreads();
  return *shared;
}

}  // namespace ortops::cuda
