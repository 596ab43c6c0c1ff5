// Splits a pixel's channels into sets that fit the registers. Kernels are written once against
// the interface that the two kinds of set share.
#pragma once

#include "cpu/simd/base/access.h"

namespace ortops::cpu::ORTOPS_ISA {

// kCount vectors of neighbouring channels. If kPartial, the last has only `last_lanes`.
template <class T, int kVectors, bool kPartial>
struct PackedChannels {
  using Value = Vec<T>;
  static constexpr int kCount = kVectors;
  static constexpr int kWidth = kLanes<T>;

  int last_lanes;

  template <class S>
  ORTOPS_INLINE Value read(const S* pixel, int k) const {
    return kPartial && k == kCount - 1 ? load_first(pixel + k * kWidth, last_lanes)
                                       : load(pixel + k * kWidth);
  }
  template <class S>
  ORTOPS_INLINE void write(S* pixel, int k, Value value) const {
    kPartial&& k == kCount - 1 ? store_first(pixel + k * kWidth, value, last_lanes)
                               : store(pixel + k * kWidth, value);
  }
  static ORTOPS_INLINE Value read_row(const T* row, int k) { return load(row + k * kWidth); }
  static ORTOPS_INLINE void write_row(T* row, int k, Value value) {
    store(row + k * kWidth, value);
  }
  static ORTOPS_INLINE Value multiply_add(Value a, Value b, Value c) { return xsimd::fma(a, b, c); }
};

// kCount single channels, `stride` apart.
template <class T, int kChannels>
struct StridedChannels {
  using Value = T;
  static constexpr int kCount = kChannels;

  int64_t stride;

  ORTOPS_INLINE T read(const T* pixel, int k) const { return pixel[k * stride]; }
  ORTOPS_INLINE void write(T* pixel, int k, T value) const { pixel[k * stride] = value; }
  static ORTOPS_INLINE T read_row(const T* row, int k) { return row[k]; }
  static ORTOPS_INLINE void write_row(T* row, int k, T value) { row[k] = value; }
  static ORTOPS_INLINE T multiply_add(T a, T b, T c) { return a * b + c; }
};

// Calls body(set, first_channel) with sets of kMost vectors, and then one with the rest.
template <class T, int kMost, class Body>
ORTOPS_INLINE void for_each_packed_set(int64_t channels, const Body& body) {
  int64_t first = 0;
  for (; first + kMost * kLanes<T> <= channels; first += kMost * kLanes<T>) {
    body(PackedChannels<T, kMost, false>{}, first);
  }
  const auto rest = int(channels - first);
  unroll<kMost>([&](auto full) {
    const int last_lanes = rest - full * kLanes<T>;
    if (last_lanes > 0 && last_lanes <= kLanes<T>) {
      body(PackedChannels<T, full + 1, true>{last_lanes}, first);
    }
  });
}

constexpr int kStridedChannels = 4;

template <class T, class Body>
ORTOPS_INLINE void for_each_strided_set(int64_t channels, int64_t stride, const Body& body) {
  for (int64_t first = 0; first < channels; first += kStridedChannels) {
    unroll<kStridedChannels>([&](auto last) {
      if (lesser<int64_t>(channels - first, kStridedChannels) == last + 1) {
        body(StridedChannels<T, last + 1>{stride}, first);
      }
    });
  }
}

template <class T, class Body>
ORTOPS_INLINE void for_each_set(const Pixels<T>& pixels, const Body& body) {
  // Eight independent sums hide the latency of the multiply-add.
  if (pixels.channel_stride == 1) return for_each_packed_set<T, 8>(pixels.channels, body);
  for_each_strided_set<T>(pixels.channels, pixels.channel_stride, body);
}

}  // namespace ortops::cpu::ORTOPS_ISA
