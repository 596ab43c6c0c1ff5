// Pooling in which each bin is a weighted sum of pixels, and its gradient.
//
// A block lists the taps of its bins once, in shared memory. The forward pass reads that list bin
// by bin. The backward pass reads it pixel by pixel, so that a pixel needs one atomic addition.
#pragma once

#include "cuda/tap_list.cuh"

namespace ortops::cuda {

// Calls finish(bin, channels, values) for all of a tile. `sampler` may differ from the job's.
template <class S, class Sampler, class Given, class Roi, class Finish>
__device__ __forceinline__ void for_each_sum(const PoolArguments<S, Sampler>& job,
                                             const Given& sampler, const Tile& tile, const Roi& roi,
                                             const Finish& finish) {
  using T = Compute<S>;
  __shared__ TapList<T, 2048> list;
  const Map<S>& map = sampler.map(roi);
  const int32_t batch = list.batch(tile, roi, map.layout);
  if (batch == 0) {
    return for_each_task<1>(tile, tile.bins, [&](int32_t item, auto channels) {
      const auto bin = sampler.bin(roi, tile.first_bin + item);
      const S* plane = map.x + plane_of(job, map, roi, channels.first, bin.group);
      double sum = 0;
      if (!is_nan(bin.factor)) {
        bin.template for_each_tap<double>([&](int32_t row, int32_t column, double weight) {
          sum = fused(weight, double(widen(plane[map.offset(0, row, column)])), sum);
        });
      }
      const T value[] = {T(sum * bin.factor)};
      finish(tile.first_bin + item, channels, value);
    });
  }
  for (int32_t done = 0; done < tile.bins; done += batch) {
    const int32_t bins = lesser(batch, tile.bins - done);
    list.fill(sampler, roi, tile.first_bin + done, bins);
    const auto sum = [&](int32_t item, auto channels) {
      const Reader reader(map.x + roi.start, map.layout.channel_stride * job.groups, channels);
      T sums[decltype(channels)::kWidth] = {};
      const Tap<T>* tap = list.taps + item;
      // Enough loads are under way at once to cover their latency. A pack is only one.
      constexpr int kAhead = decltype(channels)::kIsPacked ? 4 : 1;
#pragma unroll kAhead
      for (int left = list.counts[item]; left > 0; --left, tap += bins) {
        const Tap<T> own = *tap;
        reader.add(own.offset, own.weight, sums);
      }
      forget_loads();
#pragma unroll
      for (T& value : sums) value *= list.factors[item];
      finish(tile.first_bin + done + item, channels, sums);
    };
    job.packed ? for_each_task<kPackWidth<S>, true>(tile, bins, sum)
               : for_each_task<kChannels>(tile, bins, sum);
    __syncthreads();
  }
}

template <class S, class Sampler>
__global__ void __launch_bounds__(kBlock, kLeastBlocks<S>)
    gather_sums(const __grid_constant__ PoolArguments<S, Sampler> job) {
  const auto& own = place_in_block(job);
  const Tile& tile = own.tile;
  for_each_sum(job, job.sampler, tile, own.roi,
               [&](int32_t bin, const auto& channels, const auto& values) {
                 store(job.y + job.tasks.start(tile.roi) + bin, job.tasks.bins, channels, values);
               });
}

template <class S, class Sampler>
__global__ void __launch_bounds__(kBlock, kLeastBlocks<S>)
    scatter_sums(const __grid_constant__ PoolArguments<S, Sampler> job) {
  using T = Compute<S>;
  __shared__ TapList<T, PixelChains<T>::kCapacity> list;
  __shared__ PixelChains<T> chains;
  const auto& own = place_in_block(job);
  const Tile& tile = own.tile;
  const auto& roi = own.roi;
  const Map<S>& map = job.sampler.map(roi);
  if (map.dx == nullptr) return;
  const auto dy = [&] { return job.dy + job.tasks.start(tile.roi) + tile.first_bin; };
  const int32_t batch = list.batch(tile, roi, map.layout);
  if (batch == 0) {
    return for_each_task<1>(tile, tile.bins, [&](int32_t item, auto channels) {
      const auto bin = job.sampler.bin(roi, tile.first_bin + item);
      if (is_nan(bin.factor)) return;
      const T share = widen(dy()[channels.first * job.tasks.bins + item]) * bin.factor;
      T* plane = map.dx + plane_of(job, map, roi, channels.first, bin.group);
      bin.template for_each_tap<double, true>([&](int32_t row, int32_t column, double weight) {
        atomicAdd(plane + map.offset(0, row, column), T(weight) * share);
      });
    });
  }
  for (int32_t done = 0; done < tile.bins; done += batch) {
    const int32_t bins = lesser(batch, tile.bins - done);
    list.fill(job.sampler, roi, tile.first_bin + done, bins);
    chains.link(list, bins, int32_t(roi.most_taps), map.layout);
    for_each_task<kChannels>(tile, chains.count, [&](int32_t item, auto channels) {
      const Reader reader(dy() + done, job.tasks.bins, channels);
      T sums[kChannels] = {};
      for (uint32_t next = chains.heads[item]; next != chains.kEnd;) {
        const Tap<T> tap = list.taps[next];
        reader.add(tap.offset & 0xffff, tap.weight, sums);
        next = tap.offset >> 16;
      }
      accumulate(map.dx + roi.start + chains.offsets[item], map.layout.channel_stride * job.groups,
                 channels, sums);
    });
    __syncthreads();
  }
}

}  // namespace ortops::cuda
