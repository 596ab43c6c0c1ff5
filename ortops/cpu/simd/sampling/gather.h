// Applies a table of taps to a map, and its transpose to the map's gradient.
#pragma once

#include "cpu/simd/base/channel_sets.h"
#include "cpu/simd/sampling/kernels.h"

namespace ortops::cpu::ORTOPS_ISA {

template <bool kTakesMax, class Set, class T>
void gather_set(const Set set, const TapTable<T>& table, const T* from, int64_t pixel_stride,
                Matrix<T> results) {
  using Value = typename Set::Value;
  constexpr int kCount = Set::kCount;
  struct Tap {
    const T* pixel;
    Value weight;
  };
  const auto add = [&](const Tap& tap, int k, Value sum) ORTOPS_LAMBDA {
    return Set::multiply_add(tap.weight, set.read(tap.pixel, k), sum);
  };
  const int64_t stride = table.stride;
  const int bins = table.bins;
  for (int bin = 0; bin < bins; ++bin) {
    Value totals[kCount];
    unroll<kCount>([&](auto k) ORTOPS_LAMBDA { totals[k] = Value(table.seeds[bin]); });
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
        Value sum = taps[0].weight * set.read(taps[0].pixel, k);
        unroll<3>([&](auto t) ORTOPS_LAMBDA { sum = add(taps[t + 1], k, sum); });
        totals[k] = kTakesMax ? greater(totals[k], sum) : totals[k] + sum;
      });
    }
    for (; !kTakesMax && left > 0; --left) {
      const Tap last = next_tap();
      unroll<kCount>([&](auto k) ORTOPS_LAMBDA { totals[k] = add(last, k, totals[k]); });
    }
    const Value factor(kTakesMax ? 1 : table.factors[bin]);
    unroll<kCount>([&](auto k) ORTOPS_LAMBDA {
      Set::write_row(results.data + bin * results.stride, k, totals[k] * factor);
    });
  }
}

template <class T>
void gather(const TapTable<T>& table, Reduction reduction, Pixels<T> from, Matrix<T> results) {
  specialise(reduction == Reduction::kMax, [&](auto max) {
    for_each_set(from, [&](auto set, int64_t first) {
      gather_set<max>(set, table, from.data + first * from.channel_stride, from.pixel_stride,
                      Matrix<T>{results.data + first, results.stride});
    });
  });
}

template <class Set, class T>
void scatter_set(const Set set, const TapTable<T>& table, Matrix<const T> gradients, T* to,
                 int64_t pixel_stride) {
  using Value = typename Set::Value;
  constexpr int kCount = Set::kCount;
  const int64_t stride = table.stride;
  for (int bin = 0; bin < table.bins; ++bin) {
    Value shares[kCount];
    unroll<kCount>([&](auto k) ORTOPS_LAMBDA {
      shares[k] = Set::read_row(gradients.data + bin * gradients.stride, k) * table.factors[bin];
    });
    for (int64_t tap = bin, count = table.counts[bin]; count > 0; --count, tap += stride) {
      T* pixel = to + table.pixels[tap] * pixel_stride;
      const Value weight(table.weights[tap]);
      unroll<kCount>([&](auto k) ORTOPS_LAMBDA {
        set.write(pixel, k, Set::multiply_add(weight, shares[k], set.read(pixel, k)));
      });
    }
  }
}

template <class T>
void scatter(const TapTable<T>& table, Matrix<const T> gradients, Pixels<T> to) {
  for_each_set(to, [&](auto set, int64_t first) {
    scatter_set(set, table, Matrix<const T>{gradients.data + first, gradients.stride},
                to.data + first * to.channel_stride, to.pixel_stride);
  });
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
