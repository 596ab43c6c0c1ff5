// Multiplies weights by columns, in blocks that fill the registers.
#pragma once

#include "cpu/simd/base/access.h"
#include "cpu/simd/convolution/kernels.h"

namespace ortops::cpu::ORTOPS_ISA {

// A block's sums take 24 of 32 registers, or 12 of 16.
constexpr int kBlockOutputs = 6;
constexpr int kBlockVectors = XSIMD_WITH_AVX512BW || XSIMD_WITH_NEON64 ? 4 : 2;
template <class T>
constexpr int kRunPixels = kBlockVectors * kLanes<T>;

template <class T>
ORTOPS_INLINE T* address_in(const Columns<T>& columns, int64_t row, int pixel) {
  const int64_t run = pixel / kRunPixels<T> * columns.rows + columns.first_row + row;
  return columns.data + run * kRunPixels<T> + pixel % kRunPixels<T>;
}

template <int kOutputs, int kVectors, class T>
void multiply_block(Matrix<const T> weights, int64_t depth, const T* runs, Matrix<T> sums) {
  Vec<T> block[kOutputs][kVectors];
  unroll<kOutputs * kVectors>([&](auto k)
                                  ORTOPS_LAMBDA { block[k / kVectors][k % kVectors] = Vec<T>(0); });
  for (int64_t row = 0; row < depth; ++row, runs += kRunPixels<T>) {
    Vec<T> samples[kVectors];
    unroll<kVectors>([&](auto v) ORTOPS_LAMBDA { samples[v] = load(runs + v * kLanes<T>); });
    unroll<kOutputs>([&](auto output) ORTOPS_LAMBDA {
      const Vec<T> weight(weights.data[output * weights.stride + row]);
      unroll<kVectors>([&](auto v) ORTOPS_LAMBDA {
        block[output][v] = xsimd::fma(weight, samples[v], block[output][v]);
      });
    });
  }
  unroll<kOutputs * kVectors>([&](auto k) ORTOPS_LAMBDA {
    T* const to = sums.data + k / kVectors * sums.stride + k % kVectors * kLanes<T>;
    store(to, load(to) + block[k / kVectors][k % kVectors]);
  });
}

template <class T>
void multiply(Matrix<const T> weights, int64_t outputs, int64_t depth, Columns<T> columns,
              int pixels, Matrix<T> sums) {
  using Block = void (*)(Matrix<const T>, int64_t, const T*, Matrix<T>);
  Block blocks[kBlockOutputs][kBlockVectors];
  unroll<kBlockOutputs * kBlockVectors>([&](auto k) ORTOPS_LAMBDA {
    constexpr int kRow = k / kBlockVectors;
    constexpr int kColumn = k % kBlockVectors;
    blocks[kRow][kColumn] = multiply_block<kRow + 1, kColumn + 1, T>;
  });
  for (int64_t output = 0; output < outputs; output += kBlockOutputs) {
    const int64_t rows = lesser<int64_t>(outputs - output, kBlockOutputs);
    for (int pixel = 0; pixel < pixels; pixel += kRunPixels<T>) {
      const int64_t vectors = ceil_div(lesser(pixels - pixel, kRunPixels<T>), kLanes<T>);
      blocks[rows - 1][vectors - 1]({weights.data + output * weights.stride, weights.stride}, depth,
                                    address_in(columns, 0, pixel),
                                    {sums.data + output * sums.stride + pixel, sums.stride});
    }
  }
}

}  // namespace ortops::cpu::ORTOPS_ISA
