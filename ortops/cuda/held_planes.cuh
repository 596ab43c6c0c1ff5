// Position-sensitive pooling of many RoIs, and its gradient.
//
// No two bins of a RoI read the same plane, so reading RoI by RoI uses a few bytes of each sector.
// Here a block holds a few planes of one bin in shared memory, and each thread takes a RoI.
//
// Beside what pooling.cuh lists, the sampler has `group(bin)`, `classes()` and `first_map()`.
#pragma once

#include "cuda/sums.cuh"

namespace ortops::cuda {

constexpr int kHeldBytes = 48 << 10;
// A bin reads a few sectors of 8 pixels, so one RoI for this many pixels pays for a whole plane.
constexpr int kPixelsForEachRoi = 32;
constexpr int kMostHeldImages = 8;

// Each thread holds the geometry of its own RoI, for which it gets 80 registers.
template <class S>
constexpr int kLeastHeldBlocks = std::is_same_v<S, double> ? 1 : 3;

template <class S, class Sampler>
struct HeldArguments {
  PoolArguments<S, Sampler> pool;
  int32_t pixels;
  int32_t channels;  // Of each block.
  uint32_t channel_tiles;
  uint32_t shares;  // The blocks that hold the same planes, and divide the RoIs among them.
};

// A block's planes. They belong to one class of one image, whose RoIs all have the same `start`.
struct HeldTile {
  int32_t bin;
  int32_t channels;
  uint32_t own_class;
  int64_t first_row;
  int64_t start;
  int64_t first_element;
  int64_t first_output;
};

template <class S, class Sampler>
__device__ __forceinline__ HeldTile held_tile(const HeldArguments<S, Sampler>& job) {
  const Tasks& tasks = job.pool.tasks;
  const Sampler& sampler = job.pool.sampler;
  uint32_t rest = blockIdx.x;
  const auto next_digit = [&](int64_t base) {
    const uint32_t digit = rest % uint32_t(base);
    rest /= uint32_t(base);
    return digit;
  };
  HeldTile tile;
  tile.first_row = int64_t{next_digit(job.shares)} * kBlock;
  tile.bin = int32_t(next_digit(tasks.bins));
  const int64_t first = int64_t{next_digit(job.channel_tiles)} * job.channels;
  tile.own_class = next_digit(sampler.classes());
  tile.channels = int32_t(lesser<int64_t>(tasks.channels - first, job.channels));
  const MapLayout& layout = sampler.first_map().layout;
  tile.start = layout.offset(rest, tile.own_class * tasks.channels * job.pool.groups, 0);
  tile.first_element =
      tile.start + layout.offset(0, first * job.pool.groups + sampler.group(tile.bin), 0);
  tile.first_output = first * tasks.bins + tile.bin;
  return tile;
}

// Calls visit(where the tile starts in a RoI's output, its bin, channels, a 0 of the type to sum
// in).
template <class S, class Sampler, class Visit>
__device__ __forceinline__ void for_each_roi(const HeldArguments<S, Sampler>& job,
                                             const HeldTile& tile, const Visit& visit) {
  const Sampler& sampler = job.pool.sampler;
  for (int64_t index = (tile.first_row + threadIdx.x) * sampler.classes() + tile.own_class;
       index < job.pool.tasks.rois; index += job.shares * kBlock * sampler.classes()) {
    const auto roi = sampler.place(index);
    if (roi.start != tile.start) continue;
    const auto bin = sampler.bin(roi, tile.bin);
    const int64_t output = job.pool.tasks.start(index) + tile.first_output;
    if (roi.most_taps <= kMostFloatTaps) {
      visit(output, bin, Channels<kChannels>{0, 1, tile.channels}, Compute<S>{});
      continue;
    }
    for (int k = 0; k < tile.channels; ++k) visit(output, bin, Channels<1>{k, 1, 1}, double{});
  }
}

template <class S, class Sampler>
__global__ void __launch_bounds__(kBlock, kLeastHeldBlocks<S>)
    gather_from_planes(const __grid_constant__ HeldArguments<S, Sampler> job) {
  using T = Compute<S>;
  __shared__ S held[kHeldBytes / sizeof(S)];
  const HeldTile tile = held_tile(job);
  const Map<S>& map = job.pool.sampler.first_map();
  const Channels<kChannels> all{0, 1, tile.channels};
#pragma unroll 2
  for (auto pixel = int32_t(threadIdx.x); pixel < job.pixels; pixel += kBlock) {
    T values[kChannels];
    Reader(map.x + tile.first_element, job.pool.groups * job.pixels, all).read(pixel, values);
    store(held + pixel, job.pixels, all, values);
  }
  __syncthreads();
  const auto width = int32_t(map.layout.width);
  for_each_roi(job, tile, [&](int64_t output, const auto& bin, auto channels, auto zero) {
    using Sum = decltype(zero);
    constexpr int kWidth = decltype(channels)::kWidth;
    Sum sums[kWidth] = {};
    if (!is_nan(bin.factor)) {
      bin.template for_each_tap<Sum>([&](int32_t row, int32_t column, Sum weight) {
        const int32_t first = int32_t(channels.first) * job.pixels + row * width + column;
        channels.for_each([&](int k) {
          sums[k] = fused(weight, Sum(widen(held[first + k * job.pixels])), sums[k]);
        });
      });
    }
    T values[kWidth];
#pragma unroll
    for (int k = 0; k < kWidth; ++k) values[k] = T(sums[k] * bin.factor);
    store(job.pool.y + output, job.pool.tasks.bins, channels, values);
  });
}

template <class S, class Sampler>
__global__ void __launch_bounds__(kBlock, kLeastHeldBlocks<S>)
    scatter_to_planes(const __grid_constant__ HeldArguments<S, Sampler> job) {
  using T = Compute<S>;
  __shared__ T held[kHeldBytes / sizeof(T)];
  const HeldTile tile = held_tile(job);
  const Map<S>& map = job.pool.sampler.first_map();
  for (auto k = int32_t(threadIdx.x); k < tile.channels * job.pixels; k += kBlock) held[k] = 0;
  __syncthreads();
  const auto width = int32_t(map.layout.width);
  for_each_roi(job, tile, [&](int64_t output, const auto& bin, auto channels, auto zero) {
    using Sum = decltype(zero);
    if (is_nan(bin.factor)) return;
    T shares[decltype(channels)::kWidth];
    Reader(job.pool.dy + output, job.pool.tasks.bins, channels).read(0, shares);
    bin.template for_each_tap<Sum, true>([&](int32_t row, int32_t column, Sum weight) {
      const int32_t first = int32_t(channels.first) * job.pixels + row * width + column;
      channels.for_each([&](int k) {
        atomicAdd(&held[first + k * job.pixels], T(weight) * bin.factor * shares[k]);
      });
    });
  });
  __syncthreads();
  // Other blocks can hold the same planes.
  const Channels<kChannels> all{0, 1, tile.channels};
  for (auto pixel = int32_t(threadIdx.x); pixel < job.pixels; pixel += kBlock) {
    T values[kChannels];
    Reader<T, kChannels, false>(held, job.pixels, all).read(pixel, values);
    accumulate(map.dx + tile.first_element + pixel, job.pool.groups * job.pixels, all, values);
  }
}

// Launches `held` if that pays, and otherwise `listed`. A held element has `bytes`.
template <class S, class Sampler>
void launch_sums(void (*held)(HeldArguments<S, Sampler>), void (*listed)(PoolArguments<S, Sampler>),
                 int64_t bytes, const PoolArguments<S, Sampler>& job, const Context& context) {
  const Tasks& tasks = job.tasks;
  const MapLayout& layout = job.sampler.first_map().layout;
  const int64_t pixels = layout.height * layout.width;
  const int64_t starts = layout.images * job.sampler.classes();
  const bool fits = layout.pixel_stride == 1 && pixels > 0 && pixels * bytes <= kHeldBytes;
  // A block looks at the RoIs of every image, and its own must read much of a plane.
  const bool pays = job.groups > 1 && tasks.blocks() > 0 && tasks.blocks() <= INT32_MAX &&
                    layout.images > 0 && layout.images <= kMostHeldImages &&
                    tasks.rois / starts * kPixelsForEachRoi >= pixels;
  if (!fits || !pays) return launch_tasks(listed, job, context);
  const int64_t tiles =
      ceil_div(tasks.channels, lesser<int64_t>(kHeldBytes / bytes / pixels, kChannels));
  const int64_t blocks = starts * tiles * tasks.bins;
  const int64_t shares = lesser(ceil_div(tasks.rois / job.sampler.classes(), kBlock),
                                ceil_div(kEnoughBlocks / 2, blocks));
  launch(held, blocks * shares, kBlock,
         {job, int32_t(pixels), int32_t(ceil_div(tasks.channels, tiles)), uint32_t(tiles),
          uint32_t(shares)},
         context);
}

template <class S, class Sampler>
void launch_gather(const PoolArguments<S, Sampler>& job, const Context& context) {
  launch_sums(gather_from_planes<S, Sampler>, gather_sums<S, Sampler>, sizeof(S), job, context);
}

template <class S, class Sampler>
void launch_scatter(const PoolArguments<S, Sampler>& job, const Context& context) {
  launch_sums(scatter_to_planes<S, Sampler>, scatter_sums<S, Sampler>, sizeof(Compute<S>), job,
              context);
}

}  // namespace ortops::cuda
