// Moves data between planes of channels and pixel-major blocks.
#include "cpu/simd/base/access.h"

namespace ortops::cpu {
using namespace ORTOPS_ISA;
namespace {

// A tile reads more streams than the hardware follows well.
constexpr int64_t kPrefetchBytes = 512;

template <bool kAdds, class From, class To>
ORTOPS_INLINE void move_line(const From* from, int64_t from_step, To* to, int64_t to_step,
                             int count) {
  for (int k = 0; k < count; ++k) {
    if constexpr (kAdds) {
      to[k * to_step] += from[k * from_step];
    } else {
      memcpy(to + k * to_step, from + k * from_step, sizeof(To));
    }
  }
}

// Transposes one tile of up to a vector's rows and columns.
template <bool kAdds, bool kPrefetches, class From, class To>
ORTOPS_INLINE void move_tile(const From* from, int64_t from_stride, To* to, int64_t to_stride,
                             int rows, int columns, int64_t ahead) {
  using T = Compute<From>;
  constexpr int kSide = kLanes<T>;
  // A 7 x 7 output leaves one row or column over, which is not worth a transpose.
  if ((rows == 1 || columns == 1) && std::is_same_v<From, To>) {
    return rows == 1 ? move_line<kAdds>(from, 1, to, to_stride, columns)
                     : move_line<kAdds>(from, from_stride, to, 1, rows);
  }
  Vec<T> tile[kSide];
  specialise(rows == kSide && columns == kSide, [&](auto full) ORTOPS_LAMBDA {
    unroll<kSide>([&](auto row) ORTOPS_LAMBDA {
      tile[row] = Vec<T>(0);
      if (!full && row >= rows) return;
      if (row > 0) advance(from, from_stride);
      if (kPrefetches) prefetch(from, ahead);
      tile[row] = full ? load(from) : load_first(from, columns);
    });
    transpose<T>(tile);
    unroll<kSide>([&](auto column) ORTOPS_LAMBDA {
      if (!full && column >= columns) return;
      if (column > 0) advance(to, to_stride);
      if (kAdds) tile[column] += full ? load(to) : load_first(to, rows);
      full ? store(to, tile[column]) : store_first(to, tile[column], rows);
    });
  });
}

// Calls body(first channel, channels, first pixel, pixels) for tiles that cover a matrix. Those
// that share a cache line of a pixel's channels follow each other.
template <class T, bool kMayOverlap, class Body>
ORTOPS_INLINE void for_each_tile(int64_t channels, int64_t pixels, const Body& body) {
  constexpr int64_t kSide = kLanes<T>;
  constexpr int64_t kLine = 64 / sizeof(T);
  // Where part of a vector is slow to store, the last tile is whole, and overlaps the one before.
  const auto last_start = [](int64_t size) ORTOPS_LAMBDA {
    const bool overlaps = kMayOverlap && !kHasMaskedStores && size > kSide && size % kSide > 1;
    return overlaps ? size - kSide : size;
  };
  const int64_t last_channel = last_start(channels);
  const int64_t last_pixel = last_start(pixels);
  for (int64_t line = 0; line < channels; line += kLine) {
    for (int64_t next = 0; next < pixels; next += kSide) {
      const int64_t p = lesser(next, last_pixel);
      if (line + kLine <= channels && p + kSide <= pixels) {
        unroll<kLine / kSide>([&](auto k)
                                  ORTOPS_LAMBDA { body(line + k * kSide, kSide, p, kSide); });
        continue;
      }
      for (int64_t part = line; part < lesser(line + kLine, channels); part += kSide) {
        const int64_t c = lesser(part, last_channel);
        body(c, int(lesser(kSide, channels - c)), p, int(lesser(kSide, pixels - p)));
      }
    }
  }
}

template <class From, class To>
void copy(Matrix<const From> from, Matrix<To> to, int64_t channels, int64_t pixels) {
  for (int64_t p = 0; p < pixels; ++p) {
    copy_run(from.data + p * from.stride, to.data + p * to.stride, channels);
  }
}

template <class S, class To>
void pack(Matrix<const S> from, Matrix<To> to, int64_t channels, int64_t pixels) {
  using T = Compute<S>;
  if (pixels == 1 && from.stride == 1) return copy(from, to, channels, 1);
  // Short rows end too soon to gain from it, so the rows after them are fetched.
  const bool is_long = pixels * int64_t{sizeof(S)} > 2 * kPrefetchBytes;
  const int64_t ahead = is_long ? kPrefetchBytes : kLanes<T> * from.stride * int64_t{sizeof(S)};
  for_each_tile<T, true>(
      channels, pixels, [&](int64_t c, int rows, int64_t p, int columns) ORTOPS_LAMBDA {
        move_tile<false, true>(from.data + c * from.stride + p, from.stride,
                               to.data + p * to.stride + c, to.stride, rows, columns, ahead);
      });
}

template <class S, bool kAdds, class T = Compute<S>>
void unpack(Matrix<const T> from, Matrix<S> to, int64_t channels, int64_t pixels) {
  if (!kAdds && pixels == 1 && to.stride == 1) return copy_run(from.data, to.data, channels);
  for_each_tile<T, !kAdds>(
      channels, pixels, [&](int64_t c, int columns, int64_t p, int rows) ORTOPS_LAMBDA {
        move_tile<kAdds, false>(from.data + p * from.stride + c, from.stride,
                                to.data + c * to.stride + p, to.stride, rows, columns, 0);
      });
}

// Each tile's rows are joined in L1, and leave as runs, or as one if they follow each other.
template <class S>
void unpack_streaming(Matrix<const Compute<S>> from, Matrix<S> to, int64_t channels,
                      int64_t pixels) {
  // On AMD processors, a store across two pages waits for all the streamed ones before it.
  alignas(4096) S staged[kMaxLanes * kStreamedBins];
  for (int64_t c = 0; c < channels; c += kMaxLanes) {
    const int64_t count = lesser<int64_t>(kMaxLanes, channels - c);
    unpack<S, false>({from.data + c, from.stride}, {staged, pixels}, count, pixels);
    const int64_t joined = to.stride == pixels ? count : 1;
    for (int64_t row = 0; row < count; row += joined) {
      stream(to.data + (c + row) * to.stride, staged + row * pixels,
             joined * pixels * int64_t{sizeof(S)});
    }
  }
}

}  // namespace

template <class S, class T>
template <Isa>
MoveKernels<S, T> MoveKernels<S, T>::compiled_for() {
  return {cpu::kLanes<T>,        cpu::pack<S, T>,      cpu::pack<S, S>,
          cpu::unpack<S, false>, cpu::unpack<T, true>, cpu::unpack_streaming<S>,
          cpu::finish_streaming, cpu::copy<S, T>,      cpu::copy<T, S>};
}

ORTOPS_COMPILE_FOR_EACH_TYPE(MoveKernels);

}  // namespace ortops::cpu
