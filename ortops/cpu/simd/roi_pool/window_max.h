// RoIPool's maximum over each window. NaN is skipped, and the first of equal maxima wins.
#pragma once

#include "cpu/simd/base/channel_sets.h"
#include "cpu/simd/roi_pool/kernels.h"

namespace ortops::cpu::ORTOPS_ISA {

// The largest value that each lane has seen, and where.
template <class T, bool kArgmax>
struct RunningMax {
  Vec<T> best;
  Vec<Index<T>> where;

  ORTOPS_INLINE void reset(bool empty_window) {
    best = Vec<T>(empty_window ? T(0) : lowest_finite<T>());
    where = Vec<Index<T>>(-1);
  }
  ORTOPS_INLINE void see(Vec<T> value, Vec<Index<T>> position) {
    if constexpr (kArgmax) where = select_index<T>(value > best, position, where);
    best = greater(best, value);
  }
};

template <bool kArgmax, bool kSquares, class Set, class T>
void max_of_set(const Set set, const Windows& windows, const T* from, int64_t pixel_stride,
                Matrix<T> results, int32_t* argmaxes) {
  constexpr int kCount = Set::kCount;
  const PixelIndex index = windows.index;
  const int32_t side = kSquares ? windows.side : 1;
  for (int bin = 0; bin < windows.bins; ++bin) {
    const Interval x = windows.x[bin];
    const Interval y = windows.y[bin];
    const bool empty = x.end <= x.begin || y.end <= y.begin;
    RunningMax<T, kArgmax> maxima[kCount];
    unroll<kCount>([&](auto k) ORTOPS_LAMBDA { maxima[k].reset(empty); });
    // The last square of each row and column overlaps the one before it.
    for (int32_t next = y.begin; next < y.end && !empty; next += side) {
      const int32_t row = kSquares ? lesser(next, y.end - side) : next;
      const T* const line = from + index.at(row, x.begin) * pixel_stride;
      const auto see = [&](int64_t column) ORTOPS_LAMBDA {
        const Vec<Index<T>> position(Index<T>(row * windows.position_step + x.begin + column));
        unroll<kCount>([&](auto k) ORTOPS_LAMBDA {
          maxima[k].see(set.read(line + column * pixel_stride, k), position);
        });
      };
      const int64_t last = x.end - x.begin - side;
      for (int64_t column = 0; column < last + (kSquares ? 0 : 1); column += side) see(column);
      if (kSquares) see(last);
    }
    unroll<kCount>([&](auto k) ORTOPS_LAMBDA {
      Set::write_row(results.data + bin * results.stride, k, maxima[k].best);
      if constexpr (kArgmax) {
        maxima[k].where.store_unaligned(argmaxes + bin * results.stride + k * kLanes<T>);
      }
    });
  }
}

template <class T>
void max_packed(const Windows& windows, Pixels<T> from, Matrix<T> results, int32_t* argmaxes) {
  const auto pool = [&](auto argmax, auto squares) {
    constexpr bool kArgmax = decltype(argmax)::value;
    for_each_packed_set<T, kArgmax ? 4 : 8>(from.channels, [&](auto set, int64_t first) {
      max_of_set<kArgmax, decltype(squares)::value>(
          set, windows, from.data + first, from.pixel_stride,
          Matrix<T>{results.data + first, results.stride}, kArgmax ? argmaxes + first : nullptr);
    });
  };
  if (argmaxes != nullptr) return pool(std::true_type{}, std::false_type{});
  specialise(windows.side > 1, [&](auto squares) { pool(std::false_type{}, squares); });
}

template <class T>
void double_squares(T* block, int64_t count, int64_t right, int64_t down) {
  for (int64_t at = 0; at < count; at += kLanes<T>) {
    const auto lanes = int(lesser<int64_t>(kLanes<T>, count - at));
    specialise(lanes == kLanes<T>, [&](auto full) ORTOPS_LAMBDA {
      Vec<T> best(lowest_finite<T>());
      const int64_t corners[] = {0, right, down, down + right};
      for (const int64_t further : corners) {
        best = greater(best,
                       full ? load(block + at + further) : load_first(block + at + further, lanes));
      }
      full ? store(block + at, best) : store_first(block + at, best, lanes);
    });
  }
}

// Offers a bin's gradients to each pixel of its window, which takes those of the lanes that it won.
template <class Set, class T>
ORTOPS_INLINE void offer_to_window(const Set set, Interval x, Interval y, const PixelIndex& index,
                                   const int32_t* argmaxes, const T* gradients, T* to,
                                   int64_t pixel_stride) {
  constexpr int kCount = Set::kCount;
  Vec<Index<T>> where[kCount];
  Vec<T> shares[kCount];
  unroll<kCount>([&](auto k) ORTOPS_LAMBDA {
    where[k] = Vec<Index<T>>::load_unaligned(argmaxes + k * kLanes<T>);
    shares[k] = Set::read_row(gradients, k);
  });
  for (int32_t row = y.begin; row < y.end && x.size() > 0; ++row) {
    T* pixel = to + index.at(row, x.begin) * pixel_stride;
    for (int32_t column = x.begin; column < x.end; ++column, pixel += pixel_stride) {
      const Vec<Index<T>> position(Index<T>(int64_t{row} * index.row_step + column));
      unroll<kCount>([&](auto k) ORTOPS_LAMBDA {
        const Vec<T> sum = set.read(pixel, k);
        set.write(
            pixel, k,
            xsimd::select(xsimd::batch_bool_cast<T>(where[k] == position), sum + shares[k], sum));
      });
    }
  }
}

template <class T>
void scatter_to_argmaxes(const Windows& windows, const int32_t* argmaxes, Matrix<const T> gradients,
                         Pixels<T> to, int64_t most_offered) {
  const PixelIndex index = windows.index;
  for (int bin = 0; bin < windows.bins; ++bin) {
    const Interval x = windows.x[bin];
    const Interval y = windows.y[bin];
    const int32_t* const where = argmaxes + bin * gradients.stride;
    const T* const shares = gradients.data + bin * gradients.stride;
    // A vector for each pixel of a small window is less work than an element for each channel.
    if (int64_t{x.size()} * y.size() <= lesser(to.channels, most_offered)) {
      for_each_packed_set<T, 4>(to.channels, [&](auto set, int64_t first) ORTOPS_LAMBDA {
        offer_to_window(set, x, y, index, where + first, shares + first, to.data + first,
                        to.pixel_stride);
      });
      continue;
    }
    for (int64_t c = 0; c < to.channels; ++c) {
      if (where[c] < 0) continue;
      to.data[index.wrapped(index.origin + uint32_t(where[c])) * to.pixel_stride + c] += shares[c];
    }
  }
}

}  // namespace ortops::cpu::ORTOPS_ISA
