// An item's bins are pooled in pieces.
#pragma once

#include "cpu/simd/base/kernels.h"

namespace ortops::cpu {

// Up to kPieceBins bins of one item, in row-major order.
struct Piece {
  int64_t item;
  int64_t first_bin;
  int bins;
  bool continues;  // Whether the next piece that this thread visits is the next of this item.
};

// Calls visit(bin of the piece, i, j, count) for each run of its bins that lies in one row.
template <class Visit>
void for_each_row_of(const Piece& piece, int64_t width, const Visit& visit) {
  int64_t i = piece.first_bin / width;
  int64_t j = piece.first_bin % width;
  for (int bin = 0; bin < piece.bins; ++i, j = 0) {
    const auto count = int(lesser<int64_t>(piece.bins - bin, width - j));
    visit(bin, int32_t(i), int32_t(j), count);
    bin += count;
  }
}

// Visits a range of pieces, which are numbered through items of `bins` bins. The k-th is
// item_at(k).
template <class ItemAt, class Visit>
void for_each_piece(int64_t bins, int64_t begin, int64_t end, const ItemAt& item_at,
                    const Visit& visit) {
  const int64_t per_item = ceil_div(bins, kPieceBins);
  int64_t index = begin / per_item;
  int64_t first_bin = begin % per_item * kPieceBins;
  for (int64_t piece = begin; piece < end; ++piece) {
    const bool ends_item = first_bin + kPieceBins >= bins;
    visit(Piece{item_at(index), first_bin, int(lesser<int64_t>(kPieceBins, bins - first_bin)),
                !ends_item && piece + 1 < end});
    first_bin = ends_item ? 0 : first_bin + kPieceBins;
    index += ends_item ? 1 : 0;
  }
}

}  // namespace ortops::cpu
