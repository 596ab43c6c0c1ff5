// The channels that one thread takes, and how it reads them from a pixel.
#pragma once

#include "core/tensor.h"
#include "cuda/launch.cuh"

namespace ortops::cuda {

// Elements that one instruction moves.
template <class S, int kWidth>
struct alignas(kWidth * sizeof(S) < 16 ? kWidth * sizeof(S) : 16) Pack {
  S items[kWidth];
};

template <class S>
constexpr int kPackWidth = 16 / sizeof(S);

// Whether runs of `length` elements, end to end from `data`, consist of whole packs.
template <class S>
bool holds_packs(const S* data, int64_t length) {
  return length % kPackWidth<S> == 0 && reinterpret_cast<uintptr_t>(data) % 16 == 0;
}

template <int kWidth, class S>
__device__ __forceinline__ void load_pack(const S* first, Compute<S> (&values)[kWidth]) {
  const Pack<S, kWidth> pack = *reinterpret_cast<const Pack<S, kWidth>*>(first);
#pragma unroll
  for (int k = 0; k < kWidth; ++k) values[k] = widen(pack.items[k]);
}

template <int kWidth, class S>
__device__ __forceinline__ void store_pack(S* first, const Compute<S> (&values)[kWidth]) {
  Pack<S, kWidth> pack;
#pragma unroll
  for (int k = 0; k < kWidth; ++k) pack.items[k] = narrow<S>(values[k]);
  *reinterpret_cast<Pack<S, kWidth>*>(first) = pack;
}

// A feature map and its gradient.
template <class S>
struct Map {
  MapLayout layout;
  const S* x;
  Compute<S>* dx;

  Map() = default;
  explicit Map(const Tensor& features, const Tensor& gradient = {})
      : layout(map_layout(features)), x(features.as<S>()), dx(gradient.as<Compute<S>>()) {
    // An empty map has no address to count from.
    if (features.size() == 0) layout.image_stride = layout.channel_stride = layout.pixel_stride = 0;
  }

  bool is_packed() const {
    return layout.channel_stride == 1 && holds_packs(x, layout.pixel_stride);
  }

  ORTOPS_INLINE int64_t offset(int32_t group, int32_t row, int32_t column) const {
    return layout.offset(0, group, row * layout.width + column);
  }
};

// `count` channels that are `step` apart. Only `kPacked` ones are always whole and side by side.
template <int kMost, bool kPacked = false>
struct Channels {
  static constexpr int kWidth = kMost;
  static constexpr bool kIsPacked = kPacked;

  int64_t first;
  int step;
  int count;

  // Unrolled, so that arrays indexed by channel stay in registers.
  template <class Body>
  __device__ __forceinline__ void for_each(const Body& body) const {
#pragma unroll
    for (int k = 0; k < kWidth; ++k) {
      if (kPacked || k < count) body(k);
    }
  }
};

// In place of the channels that a thread lacks, it reads its last again, which needs no branch.
template <class S, int kWidth, bool kPacked>
class Reader {
 public:
  __device__ __forceinline__ Reader(const S* planes, int64_t channel_stride,
                                    const Channels<kWidth, kPacked>& channels) {
    planes_[0] = planes + channels.first * channel_stride;
#pragma unroll
    for (int k = 1; k < kWidth; ++k) {
      planes_[k] = planes_[k - 1] + (k < channels.count ? channels.step * channel_stride : 0);
    }
  }

  template <class Offset>
  __device__ __forceinline__ void read(Offset offset, Compute<S> (&values)[kWidth]) const {
    if constexpr (kPacked) {
      load_pack(planes_[0] + offset, values);
    } else {
#pragma unroll
      for (int k = 0; k < kWidth; ++k) values[k] = widen(planes_[k][offset]);
    }
  }

  template <class Offset, class Sum>
  __device__ __forceinline__ void add(Offset offset, Sum weight, Sum (&sums)[kWidth]) const {
    Compute<S> values[kWidth];
    read(offset, values);
#pragma unroll
    for (int k = 0; k < kWidth; ++k) sums[k] = fused(weight, Sum(values[k]), sums[k]);
  }

 private:
  const S* planes_[kWidth];
};

// These two are no closures, because nvcc 13.0 takes a tensor for local memory if one holds a
// pointer to it beside a reference to an array.
template <class S, class Value, int kWidth, bool kPacked>
__device__ __forceinline__ void store(S* planes, int64_t channel_stride,
                                      const Channels<kWidth, kPacked>& channels,
                                      const Value (&values)[kWidth]) {
  planes += channels.first * channel_stride;
#pragma unroll
  for (int k = 0; k < kWidth;
       ++k, planes += k < channels.count ? channels.step * channel_stride : 0) {
    if (!kPacked && k >= channels.count) break;
    if constexpr (std::is_integral_v<S>) {
      *planes = values[k];
    } else {
      *planes = narrow<S>(values[k]);
    }
  }
}

template <class T, int kWidth>
__device__ __forceinline__ void accumulate(T* planes, int64_t channel_stride,
                                           const Channels<kWidth>& channels,
                                           const T (&values)[kWidth]) {
#pragma unroll
  for (int k = 0; k < kWidth; ++k) {
    if (k < channels.count)
      atomicAdd(planes + (channels.first + k * channels.step) * channel_stride, values[k]);
  }
}

}  // namespace ortops::cuda
