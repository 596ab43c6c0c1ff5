// Reads planes that have zeros all around them as they lie, with one sample in each lane.
#pragma once

#include "cpu/simd/sampling/zero_border.h"

namespace ortops::cpu::ORTOPS_ISA {

// If kInPairs, one load fetches two neighbours in a row. That needs float arithmetic, an even side,
// and from 2 to 2^23 columns.
template <class T, int kSide, bool kInPairs>
class PlaneSampler {
 public:
  using Stencils = Stencil<Vec<T>, kSide>;

  ORTOPS_INLINE void place(const Stencils& row, const Stencils& column, Point<T> last,
                           uint32_t width) {
    unroll<kSide>([&](auto k) ORTOPS_LAMBDA {
      row_weights_[k] = row.weights[k];
      column_weights_[k] = column.weights[k];
    });
    // The usual bilinear sample is a square of pixels that are all on the map.
    is_square_ = kHasSquares && last.y < T(1 << 23) &&
                 xsimd::all(is_pixel(row.pixels[0], Vec<T>(last.y - 1)) &&
                            is_pixel(column.pixels[0], Vec<T>(last.x - 1)));
    if (!is_square_) return place_each_tap(row, column, last, width);
    (offsets_of(row.pixels[0], width) + offsets_of(column.pixels[0], 1U))
        .store_unaligned(pixels_[0][0]);
  }

  template <class S>
  ORTOPS_INLINE Vec<T> sample(const S* plane, uint32_t width, Vec<T> seed) const {
    Vec<T> values[kSide][kSide];
    if (kHasSquares && is_square_) {
      unroll<kSide>([&](auto i)
                        ORTOPS_LAMBDA { read(plane + i * width, pixels_[0][0], values[i]); });
    } else {
      unroll<kSide * kSide>([&](auto tap) ORTOPS_LAMBDA {
        constexpr int kRow = tap / kSide;
        constexpr int kColumn = tap % kSide;
        Vec<T>* const value = &values[kRow][kColumn];
        if (!kInPairs || kColumn % 2 == 0) read(plane, pixels_[kRow][kColumn], value);
        // A weight of 0 would not be enough, since the pixel that stands in may be infinite.
        *value = xsimd::select(on_map_[kRow][kColumn], *value, Vec<T>(0));
      });
    }
    unroll<kSide>([&](auto i) ORTOPS_LAMBDA {
      Vec<T> sum = values[i][0] * column_weights_[0];
      unroll<kSide - 1>([&](auto j) ORTOPS_LAMBDA {
        sum = xsimd::fma(values[i][j + 1], column_weights_[j + 1], sum);
      });
      seed = xsimd::fma(sum, row_weights_[i], seed);
    });
    return seed;
  }

  ORTOPS_INLINE uint32_t first_pixel() const { return pixels_[0][0][0]; }

 private:
  static constexpr bool kHasSquares = kInPairs && kSide == 2;

  ORTOPS_INLINE void place_each_tap(const Stencils& row, const Stencils& column, Point<T> last,
                                    uint32_t width) {
    Line<T> columns[kSide];
    unroll<kSide>([&](auto j) ORTOPS_LAMBDA {
      if constexpr (!kInPairs) {
        columns[j] = line_at<T>(column.pixels[j], Vec<T>(last.x), 1U);
      } else if constexpr (j % 2 == 0) {
        cover_with_pair(column.pixels + j, last.x, columns + j, column_weights_ + j);
      }
    });
    unroll<kSide>([&](auto i) ORTOPS_LAMBDA {
      const Line<T> line = line_at<T>(row.pixels[i], Vec<T>(last.y), width);
      unroll<kSide>([&](auto j) ORTOPS_LAMBDA {
        on_map_[i][j] = line.on_map && columns[j].on_map;
        if (kInPairs && j % 2 == 1) return;
        (line.offset + columns[j].offset).store_unaligned(pixels_[i][j]);
      });
    });
  }

  // Replaces two columns, which are at most one apart, by a pair of neighbours on the map.
  static ORTOPS_INLINE void cover_with_pair(const Vec<T>* pixels, T last, Line<T>* columns,
                                            Vec<T>* weights) {
    const Vec<T> zero(0);
    const Vec<T> left = clamped(lesser(pixels[0], pixels[1]), zero, Vec<T>(last - 1));
    const Vec<T> given[] = {weights[0], weights[1]};
    unroll<2>([&](auto k) ORTOPS_LAMBDA {
      const Vec<T> own = k == 0 ? left : left + 1;
      const auto is_first = pixels[0] == own;
      const auto is_second = pixels[1] == own;
      columns[k] = {is_first || is_second, offsets_of(left, 1U)};
      weights[k] =
          xsimd::select(is_first, given[0], zero) + xsimd::select(is_second, given[1], zero);
    });
  }

  // One value, or a pair.
  template <class S>
  static ORTOPS_INLINE void read(const S* plane, const uint32_t* pixels, Vec<T>* values) {
    if constexpr (kInPairs) {
      const Pairs pairs = load_pairs(plane, pixels);
      values[0] = pairs.first;
      values[1] = pairs.second;
    } else {
      *values =
          from_lanes<T>([&](int lane) ORTOPS_LAMBDA { return load_one(plane + pixels[lane]); });
    }
  }

  Vec<T> row_weights_[kSide];
  Vec<T> column_weights_[kSide];
  uint32_t pixels_[kSide][kSide][kLanes<T>];
  xsimd::batch_bool<T> on_map_[kSide][kSide];
  bool is_square_;
};

// Calls `body` with whether a `PlaneSampler` can load pairs, as a constant.
template <class T, int kSide, class Body>
ORTOPS_INLINE void with_pairing(uint32_t width, const Body& body) {
  if constexpr (kIsFloat<T> && kSide > 1) {
    if (width >= 2 && width <= 1U << 23) return body(std::true_type{});
  }
  body(std::false_type{});
}

}  // namespace ortops::cpu::ORTOPS_ISA
