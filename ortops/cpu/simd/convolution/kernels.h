// A tile of output pixels is sampled into columns, which the weights then multiply. Columns have a
// row for each tap of each channel, in the order of the weights, so those are read as they lie.
#pragma once

#include "cpu/simd/base/kernels.h"
#include "geometry/bilinear.h"
#include "geometry/roi.h"

namespace ortops::cpu {

constexpr int kTilePixels = 64;

// Where the samples of a tile lie, for one offset group.
template <class T>
struct TileSamples {
  alignas(64) T row_starts[kTilePixels];
  alignas(64) T column_starts[kTilePixels];
  int pixels;

  Point<int64_t> kernel;
  Point<int64_t> dilation;
  Point<T> last;  // Of the map.
  uint32_t width;

  Reals<T> offsets;
  Reals<T> mask;  // It may have no data.
  // The values of the tile's first tap. Each further plane is `plane_size` on.
  int64_t first_offset;
  int64_t first_mask;
  int64_t plane_size;
};

// For one tap of the kernel, the four elements of a slab that each pixel of a tile sums.
template <class T>
struct TileTaps {
  alignas(64) uint32_t elements[4][kTilePixels];
  alignas(64) T weights[4][kTilePixels];
};

// Rows of a tile's pixels. Each is cut into runs that the product holds in registers, and the
// `rows` runs of the same pixels follow each other.
template <class T>
struct Columns {
  T* data;
  int64_t rows;
  int64_t first_row = 0;

  ORTOPS_INLINE Columns from(int64_t row) const { return {data, rows, first_row + row}; }
};

template <class S, class T = Compute<S>>
struct ConvolutionKernels {
  // A slab is up to a vector of channels in pixel-major order, `stride` to a pixel. A vector of
  // zeros starts at its element `zeros`.
  void (*find_taps)(const TileSamples<T>& samples, uint32_t stride, uint32_t zeros,
                    TileTaps<T>* taps);
  void (*sample_slab)(const TileTaps<T>* taps, int64_t tap_count, int pixels, const S* slab,
                      const S* next, int channels, Columns<T> to);
  void (*sample_in_place)(const TileSamples<T>& samples, Matrix<const S> planes, int channels,
                          Columns<T> to);
  // Adds weights[outputs, depth] x columns[depth, pixels] to `sums`, in whole vectors.
  void (*multiply)(Matrix<const T> weights, int64_t outputs, int64_t depth, Columns<T> columns,
                   int pixels, Matrix<T> sums);

  template <Isa>
  static ConvolutionKernels compiled_for();
};

}  // namespace ortops::cpu
