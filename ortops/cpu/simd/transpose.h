// Moves data between planes of channels and pixel-major blocks.
#pragma once

#include "cpu/simd/vector.h"

namespace ortops::cpu::ORTOPS_ISA {

// Swaps the off-diagonal blocks of side kBlock, given two rows that are kBlock apart.
template <size_t kBlock, bool kUpper>
struct BlockSwap {
  static constexpr size_t get(size_t lane, size_t size) {
    const size_t source = kUpper ? lane & ~kBlock : lane | kBlock;
    return (lane & kBlock) != 0 ? size + source : source;
  }
};

template <class T, int kBlock = 1>
ORTOPS_INLINE void transpose_tile(Vec<T> (&tile)[kLanes<T>]) {
  if constexpr (sizeof(Vec<T>) < 64) {
    xsimd::transpose(tile, tile + kLanes<T>);
  } else if constexpr (kBlock < kLanes<T>) {
    // xsimd's AVX-512 version is scalar code.
    unroll<kLanes<T>>([&](auto row) ORTOPS_LAMBDA {
      if constexpr ((row & kBlock) == 0) {
        const Vec<T> upper = tile[row];
        const Vec<T> lower = tile[row + kBlock];
        tile[row] = mix<BlockSwap<kBlock, true>>(upper, lower);
        tile[row + kBlock] = mix<BlockSwap<kBlock, false>>(upper, lower);
      }
    });
    transpose_tile<T, kBlock * 2>(tile);
  }
}

// Transposes one tile of up to a vector's rows and columns.
template <bool kAdds, class From, class To>
ORTOPS_INLINE void move_tile(const From* from, int64_t from_stride, To* to, int64_t to_stride,
                             int rows, int columns) {
  using T = Compute<From>;
  constexpr int kSide = kLanes<T>;
  Vec<T> tile[kSide];
  specialise(rows == kSide && columns == kSide, [&](auto full) ORTOPS_LAMBDA {
    unroll<kSide>([&](auto row) ORTOPS_LAMBDA {
      if (full) {
        tile[row] = load(from + row * from_stride);
      } else {
        tile[row] = row < rows ? load_first(from + row * from_stride, columns) : Vec<T>(0);
      }
    });
    transpose_tile<T>(tile);
    unroll<kSide>([&](auto column) ORTOPS_LAMBDA {
      if (!full && column >= columns) return;
      To* line = to + column * to_stride;
      if (kAdds) tile[column] += full ? load(line) : load_first(line, rows);
      full ? store(line, tile[column]) : store_first(line, tile[column], rows);
    });
  });
}

template <class S>
void pack(Matrix<const S> from, Matrix<Compute<S>> to, int64_t channels, int64_t pixels) {
  constexpr int64_t kSide = kLanes<Compute<S>>;
  for (int64_t c = 0; c < channels; c += kSide) {
    const auto rows = int(lesser(kSide, channels - c));
    for (int64_t p = 0; p < pixels; p += kSide) {
      move_tile<false>(from.data + c * from.stride + p, from.stride, to.data + p * to.stride + c,
                       to.stride, rows, int(lesser(kSide, pixels - p)));
    }
  }
}

template <class S, bool kAdds>
void unpack(Matrix<const Compute<S>> from, Matrix<S> to, int64_t channels, int64_t pixels) {
  constexpr int64_t kSide = kLanes<Compute<S>>;
  for (int64_t c = 0; c < channels; c += kSide) {
    const auto columns = int(lesser(kSide, channels - c));
    for (int64_t p = 0; p < pixels; p += kSide) {
      move_tile<kAdds>(from.data + p * from.stride + c, from.stride, to.data + c * to.stride + p,
                       to.stride, int(lesser(kSide, pixels - p)), columns);
    }
  }
}

template <class S>
void copy(Matrix<const S> from, Matrix<Compute<S>> to, int64_t channels, int64_t pixels) {
  constexpr int64_t kSide = kLanes<Compute<S>>;
  for (int64_t p = 0; p < pixels; ++p) {
    for (int64_t c = 0; c < channels; c += kSide) {
      const auto count = int(lesser(kSide, channels - c));
      store_first(to.data + p * to.stride + c, load_first(from.data + p * from.stride + c, count),
                  count);
    }
  }
}

}  // namespace ortops::cpu::ORTOPS_ISA
