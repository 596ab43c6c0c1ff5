// Applies a table of taps to a map, and its transpose to the map's gradient.
#pragma once

#include "cpu/simd/channel_groups.h"

namespace ortops::cpu::ORTOPS_ISA {

// Eight independent sums hide the latency of the multiply-add.
constexpr int kGatherVectors = 8;

template <bool kTakesMax, class Group, class T, class E>
void gather_group(const Group group, const TapTable<T>& table, const E* from, int64_t pixel_stride,
                  Matrix<T> results) {
  using Value = typename Group::Value;
  constexpr int kCount = Group::kCount;
  struct Tap {
    const E* pixel;
    Value weight;
  };
  const auto add = [&](const Tap& tap, int k, Value sum) ORTOPS_LAMBDA {
    return Group::multiply_add(tap.weight, group.read(tap.pixel, k), sum);
  };
  const int64_t stride = table.stride;
  const int bins = table.bins;
  for (int bin = 0; bin < bins; ++bin) {
    const Value factor(table.factors[bin]);
    Value totals[kCount];
    unroll<kCount>([&](auto k) ORTOPS_LAMBDA { totals[k] = kTakesMax ? factor : Value(0); });
    int64_t tap = bin;
    const auto next_tap = [&]() ORTOPS_LAMBDA {
      const Tap next{from + table.pixels[tap] * pixel_stride, Value(table.weights[tap])};
      tap += stride;
      return next;
    };
    int left = table.counts[bin];
    // Four taps are summed apart, so that a long sum does not wait for each multiply-add in turn.
    for (; left >= 4; left -= 4) {
      const Tap taps[] = {next_tap(), next_tap(), next_tap(), next_tap()};
      unroll<kCount>([&](auto k) ORTOPS_LAMBDA {
        Value sum = taps[0].weight * group.read(taps[0].pixel, k);
        unroll<3>([&](auto t) ORTOPS_LAMBDA { sum = add(taps[t + 1], k, sum); });
        totals[k] = kTakesMax ? Group::larger(sum, totals[k]) : totals[k] + sum;
      });
    }
    for (; !kTakesMax && left > 0; --left) {
      const Tap last = next_tap();
      unroll<kCount>([&](auto k) ORTOPS_LAMBDA { totals[k] = add(last, k, totals[k]); });
    }
    unroll<kCount>([&](auto k) ORTOPS_LAMBDA {
      Group::write_row(results.data + bin * results.stride, k,
                       kTakesMax ? totals[k] : totals[k] * factor);
    });
  }
}

template <class T>
void gather_packed(const TapTable<T>& table, bool takes_max, Pixels<const T> from,
                   Matrix<T> results) {
  specialise(takes_max, [&](auto max) {
    for_each_packed_group<T, kGatherVectors>(from.channels, [&](auto group, int64_t first) {
      gather_group<max>(group, table, from.data + first, from.pixel_stride,
                        Matrix<T>{results.data + first, results.stride});
    });
  });
}

template <class S, class T = Compute<S>>
void gather_planar(const TapTable<T>& table, bool takes_max, Pixels<const S> from,
                   Matrix<T> results) {
  specialise(takes_max, [&](auto max) {
    for_each_planar_group<S>(from.channels, from.channel_stride, [&](auto group, int64_t first) {
      gather_group<max>(group, table, from.data + first * from.channel_stride, from.pixel_stride,
                        Matrix<T>{results.data + first, results.stride});
    });
  });
}

template <class Group, class T>
void scatter_group(const Group group, const TapTable<T>& table, Matrix<const T> gradients, T* to,
                   int64_t pixel_stride) {
  using Value = typename Group::Value;
  constexpr int kCount = Group::kCount;
  const int64_t stride = table.stride;
  for (int bin = 0; bin < table.bins; ++bin) {
    Value shares[kCount];
    unroll<kCount>([&](auto k) ORTOPS_LAMBDA {
      shares[k] = Group::read_row(gradients.data + bin * gradients.stride, k) * table.factors[bin];
    });
    for (int64_t tap = bin, count = table.counts[bin]; count > 0; --count, tap += stride) {
      T* pixel = to + table.pixels[tap] * pixel_stride;
      const Value weight(table.weights[tap]);
      unroll<kCount>([&](auto k) ORTOPS_LAMBDA {
        group.write(pixel, k, Group::multiply_add(weight, shares[k], group.read(pixel, k)));
      });
    }
  }
}

template <class T>
void scatter(const TapTable<T>& table, Matrix<const T> gradients, Pixels<T> to) {
  const auto body = [&](auto group, int64_t first) {
    scatter_group(group, table, Matrix<const T>{gradients.data + first, gradients.stride},
                  to.data + first * to.channel_stride, to.pixel_stride);
  };
  if (to.channel_stride == 1) {
    for_each_packed_group<T, kGatherVectors>(to.channels, body);
  } else {
    for_each_planar_group<T>(to.channels, to.channel_stride, body);
  }
}

template <class T>
T dot(const T* a, const T* b, int64_t count) {
  Vec<T> sums(0);
  int64_t at = 0;
  for (; at + kLanes<T> <= count; at += kLanes<T>) {
    sums = xsimd::fma(load(a + at), load(b + at), sums);
  }
  const auto rest = int(count - at);
  return xsimd::reduce_add(xsimd::fma(load_first(a + at, rest), load_first(b + at, rest), sums));
}

}  // namespace ortops::cpu::ORTOPS_ISA
