// Lists the row, column, group and part of each bin of a piece. They are the same for every RoI.
#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

#include "cpu/engine/pieces.h"
#include "cpu/simd/sampling/operands.h"

namespace ortops::cpu {

template <class T>
class BinPlacer {
 public:
  BinPlacer(const Sampling& sampling, bool deformed) : sampling_(sampling) {
    for (int32_t j = 0; (deformed || sampling.groups() > 1) && j < sampling.pooled_w; ++j) {
      first_row_.push_back({uint32_t(sampling.group(0, j)), int32_t(sampling.part<T>(0, j))});
    }
    listed_.resize(size_t(lesser(ceil_div(sampling.bins(), kPieceBins), kListedPieces)));
    for (size_t index = 0; index < listed_.size(); ++index) {
      const int64_t first_bin = int64_t(index) * kPieceBins;
      const auto bins = int(lesser<int64_t>(kPieceBins, sampling.bins() - first_bin));
      list({0, first_bin, bins, false}, listed_[index]);
    }
  }

  // Those far into a large output are listed anew each time, in `spare`.
  const BinPlaces& of(const Piece& piece, BinPlaces& spare) const {
    const auto index = size_t(piece.first_bin / kPieceBins);
    if (index < listed_.size()) return listed_[index];
    list(piece, spare);
    return spare;
  }

 private:
  static constexpr int64_t kListedPieces = 16;

  // A bin's group and part are those of its row's first bin, plus those of its column's.
  struct Column {
    uint32_t group;
    int32_t part;
  };

  void list(const Piece& piece, BinPlaces& places) const {
    places.bins = piece.bins;
    places.part_for_each_bin = true;
    for_each_row_of(piece, sampling_.pooled_w, [&](int bin, int32_t i, int32_t j, int count) {
      std::fill_n(places.rows + bin, count, i);
      std::iota(places.columns + bin, places.columns + bin + count, j);
      if (first_row_.empty()) return;
      const auto group = uint32_t(sampling_.group(i, 0));
      const int64_t part = sampling_.part<T>(i, 0);
      const Column* column = &first_row_[size_t(j)];
      for (int at = bin; at < bin + count; ++at, ++column) {
        places.groups[at] = group + column->group;
        places.parts[at] = part + column->part;
        places.part_for_each_bin &= places.parts[at] == places.parts[0] + at;
      }
    });
    const auto pad = [&](auto& values) {
      std::fill(values + piece.bins, std::end(values), values[0]);
    };
    pad(places.rows);
    pad(places.columns);
    pad(places.groups);
    pad(places.parts);
  }

  Sampling sampling_;
  std::vector<Column> first_row_;  // Empty if groups and parts do not matter.
  std::vector<BinPlaces> listed_;
};

}  // namespace ortops::cpu
