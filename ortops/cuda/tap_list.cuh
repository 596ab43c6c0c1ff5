// The taps of a block's bins, in shared memory.
#pragma once

#include <cassert>

#include "cuda/pooling.cuh"

namespace ortops::cuda {

template <class T>
struct alignas(2 * sizeof(T)) Tap {
  uint32_t offset;
  T weight;
};

// The taps of as many bins as fit. Tap k of each bin comes before tap k + 1 of any.
template <class T, int kCapacity>
struct TapList {
  Tap<T> taps[kCapacity];
  T factors[kBlock];
  int16_t counts[kBlock];

  // How many bins are listed at once, or 0 if each thread is to find its own taps. That is for long
  // bins, for offsets that outgrow 32 bits, and where the list would leave the block idle.
  static __device__ __forceinline__ int32_t batch(const Tile& tile, const Placed& placed,
                                                  const MapLayout& layout) {
    if (placed.most_taps > kMostFloatTaps || layout.image_stride > INT32_MAX) return 0;
    const int32_t fitting = kCapacity / greater(int32_t(placed.most_taps), 1);
    if (fitting >= tile.bins) return tile.bins;
    if (fitting * tile.channels < kBlock) return 0;
    const int32_t batches = (tile.bins + fitting - 1) / fitting;
    return (tile.bins + batches - 1) / batches;
  }

  template <class Sampler, class Roi>
  __device__ __forceinline__ void fill(const Sampler& sampler, const Roi& roi, int32_t first,
                                       int32_t bins) {
    if (const auto own = int32_t(threadIdx.x); own < bins) {
      const auto bin = sampler.bin(roi, first + own);
      int32_t count = 0;
      if (!is_nan(bin.factor)) {
        bin.template for_each_tap<T>([&](int32_t row, int32_t column, T weight) {
          assert(count < roi.most_taps);
          taps[count++ * bins + own] = {uint32_t(sampler.map(roi).offset(bin.group, row, column)),
                                        weight};
        });
      }
      factors[own] = bin.factor;
      counts[own] = int16_t(count);
    }
    __syncthreads();
  }
};

// Chains together the taps that read one pixel. A chained tap's offset holds its bin and the next.
template <class T>
class PixelChains {
 public:
  static constexpr int kCapacity = 1024;
  static constexpr uint32_t kEnd = 0xffff;

  // Pixels are found through a table that wraps round the map, and come out of it row by row. A tap
  // whose place there belongs to another pixel is a chain by itself.
  __device__ __forceinline__ void link(TapList<T, kCapacity>& list, int32_t bins, int32_t most_taps,
                                       const MapLayout& layout) {
    for (int slot = int(threadIdx.x); slot < kSide * kSide; slot += int(blockDim.x)) {
      owners_[slot] = kNobody;
      newest_[slot] = kEnd;
    }
    if (threadIdx.x == 0) count = 0;
    __syncthreads();
    for (auto index = int32_t(threadIdx.x); index < bins * most_taps; index += int(blockDim.x)) {
      const int32_t bin = index / most_taps;
      if (index % most_taps >= list.counts[bin]) continue;
      const auto own = uint32_t(index % most_taps * bins + bin);
      const Tap<T> tap = list.taps[own];
      const uint32_t pixel = tap.offset / uint32_t(layout.pixel_stride);
      const auto width = uint32_t(layout.width);
      const uint32_t slot = pixel / width % kSide * kSide + pixel % width % kSide;
      const uint32_t owner = atomicCAS(&owners_[slot], kNobody, tap.offset);
      const bool joins = owner == kNobody || owner == tap.offset;
      const uint32_t next = joins ? atomicExch(&newest_[slot], own) : kEnd;
      list.taps[own] = {next << 16 | uint32_t(bin), tap.weight * list.factors[bin]};
      if (!joins) add(tap.offset, own);
    }
    __syncthreads();
    for (int slot = int(threadIdx.x); slot < kSide * kSide; slot += int(blockDim.x)) {
      if (owners_[slot] != kNobody) add(owners_[slot], newest_[slot]);
    }
    __syncthreads();
  }

  uint32_t count;
  uint32_t offsets[kCapacity];
  uint16_t heads[kCapacity];

 private:
  static constexpr int kSide = 32;
  static constexpr uint32_t kNobody = UINT32_MAX;

  __device__ __forceinline__ void add(uint32_t offset, uint32_t head) {
    const uint32_t index = atomicAdd(&count, 1U);
    offsets[index] = offset;
    heads[index] = uint16_t(head);
  }

  uint32_t owners_[kSide * kSide];
  uint32_t newest_[kSide * kSide];
};

}  // namespace ortops::cuda
