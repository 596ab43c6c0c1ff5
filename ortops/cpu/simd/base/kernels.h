// Views of memory, and the kernels that move values between them.
#pragma once

#include "core/scalar.h"
#include "cpu/simd/dispatch.h"

namespace ortops::cpu {

// An item is pooled in pieces of up to this many bins, which keeps its tables and results in L1.
constexpr int kPieceBins = 64;
// A large output is written in runs of up to this many bins.
constexpr int kStreamedBins = 8 * kPieceBins;

ORTOPS_INLINE void prefetch([[maybe_unused]] const void* base, [[maybe_unused]] int64_t bytes = 0) {
#ifdef __GNUC__
  // The address may lie outside the tensor, which only integer arithmetic may express.
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(base) + bytes));
#endif
}

template <class E>
struct Matrix {
  E* data;
  int64_t stride;

  ORTOPS_INLINE operator Matrix<const E>() const { return {data, stride}; }  // NOLINT(*-explicit-*)
};

// Some channels of a map. Channel c of pixel p is data[p * pixel_stride + c * channel_stride].
template <class E>
struct Pixels {
  E* data;
  int64_t pixel_stride;
  int64_t channel_stride;
  int64_t channels;
};

// Numbers the pixels of a region, modulo 2^32. `origin` is such that the first pixel gets 0.
struct PixelIndex {
  uint32_t origin;
  uint32_t plane_step;
  uint32_t row_step;
  uint32_t column_step;
  uint32_t ring_size = 0;  // If not 0, numbers start again from 0 when they reach it.

  ORTOPS_INLINE uint32_t wrapped(uint32_t pixel) const { return lesser(pixel - ring_size, pixel); }
  ORTOPS_INLINE uint32_t at(int32_t y, int32_t x) const {
    return wrapped(origin + uint32_t(y) * row_step + uint32_t(x) * column_step);
  }
};

// Channels of a map whose planes are contiguous, and of the output that is pooled from them.
template <class S>
struct Planes {
  Matrix<const S> x;
  Matrix<S> y;
  int64_t channels;

  // Up to `width` of the channels.
  ORTOPS_INLINE Planes part(int64_t first, int64_t width) const {
    return {{x.data + first * x.stride, x.stride},
            {y.data + first * y.stride, y.stride},
            lesser(width, channels - first)};
  }
};

// S is the element type of the tensor, which is widened on its way in.
template <class S, class T = Compute<S>>
struct MoveKernels {
  using In = void (*)(Matrix<const S> from, Matrix<T> to, int64_t channels, int64_t pixels);
  using Out = void (*)(Matrix<const T> from, Matrix<S> to, int64_t channels, int64_t pixels);

  int lanes;
  // The tensor is [channels, pixels], and the other side [pixels, channels].
  In pack;
  void (*pack_unwidened)(Matrix<const S> from, Matrix<S> to, int64_t channels, int64_t pixels);
  Out unpack;
  void (*unpack_add)(Matrix<const T> from, Matrix<T> to, int64_t channels, int64_t pixels);
  // For up to kStreamedBins pixels. Other threads see the values after `finish_streaming`.
  Out unpack_streaming;
  void (*finish_streaming)();
  // Both sides are [pixels, channels].
  In copy_in;
  Out copy_out;

  template <Isa>
  static MoveKernels compiled_for();
};

template <class S>
const MoveKernels<S>& moves() {
  return kernels<MoveKernels<S>>();
}

}  // namespace ortops::cpu
