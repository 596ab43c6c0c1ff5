// Splits a pixel's channels into groups that fit the registers. Kernels are written once against
// the interface that the two kinds of group share.
#pragma once

#include "cpu/simd/access.h"

namespace ortops::cpu::ORTOPS_ISA {

// kCount vectors of neighbouring channels. If kPartial, the last has only `last_lanes`.
template <class T, int kVectors, bool kPartial>
struct PackedGroup {
  using Value = Vec<T>;
  static constexpr int kCount = kVectors;
  static constexpr int kWidth = kLanes<T>;

  int last_lanes;

  ORTOPS_INLINE Value read(const T* pixel, int k) const {
    return kPartial && k == kCount - 1 ? load_first(pixel + k * kWidth, last_lanes)
                                       : load(pixel + k * kWidth);
  }
  ORTOPS_INLINE void write(T* pixel, int k, Value value) const {
    kPartial&& k == kCount - 1 ? store_first(pixel + k * kWidth, value, last_lanes)
                               : store(pixel + k * kWidth, value);
  }
  static ORTOPS_INLINE Value read_row(const T* row, int k) { return load(row + k * kWidth); }
  static ORTOPS_INLINE void write_row(T* row, int k, Value value) {
    store(row + k * kWidth, value);
  }
  static ORTOPS_INLINE Value multiply_add(Value a, Value b, Value c) { return xsimd::fma(a, b, c); }
  static ORTOPS_INLINE Value larger(Value value, Value best) { return max_or(value, best); }
};

// kCount single channels, `stride` apart.
template <class S, int kChannels>
struct PlanarGroup {
  using Value = Compute<S>;
  static constexpr int kCount = kChannels;

  int64_t stride;

  ORTOPS_INLINE Value read(const S* pixel, int k) const { return load_one(pixel + k * stride); }
  ORTOPS_INLINE void write(S* pixel, int k, Value value) const { pixel[k * stride] = value; }
  static ORTOPS_INLINE Value read_row(const Value* row, int k) { return row[k]; }
  static ORTOPS_INLINE void write_row(Value* row, int k, Value value) { row[k] = value; }
  static ORTOPS_INLINE Value multiply_add(Value a, Value b, Value c) { return a * b + c; }
  static ORTOPS_INLINE Value larger(Value value, Value best) { return greater(best, value); }
};

// Calls body(group, first_channel) with groups of kMost vectors, and then one with the rest.
template <class T, int kMost, class Body>
ORTOPS_INLINE void for_each_packed_group(int64_t channels, const Body& body) {
  int64_t first = 0;
  for (; first + kMost * kLanes<T> <= channels; first += kMost * kLanes<T>) {
    body(PackedGroup<T, kMost, false>{}, first);
  }
  const auto rest = int(channels - first);
  unroll<kMost>([&](auto full) {
    const int last_lanes = rest - full * kLanes<T>;
    if (last_lanes > 0 && last_lanes <= kLanes<T>) {
      body(PackedGroup<T, full + 1, true>{last_lanes}, first);
    }
  });
}

constexpr int kPlanarChannels = 4;

template <class S, class Body>
ORTOPS_INLINE void for_each_planar_group(int64_t channels, int64_t stride, const Body& body) {
  for (int64_t first = 0; first < channels; first += kPlanarChannels) {
    unroll<kPlanarChannels>([&](auto last) {
      if (lesser<int64_t>(channels - first, kPlanarChannels) == last + 1) {
        body(PlanarGroup<S, last + 1>{stride}, first);
      }
    });
  }
}

}  // namespace ortops::cpu::ORTOPS_ISA
