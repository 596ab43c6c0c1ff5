// Pools with tables of taps: forward gathers through them, and backward scatters through them.
#pragma once

#include <algorithm>
#include <array>

#include "cpu/engine/piece_buffer.h"
#include "cpu/simd/sampling/kernels.h"

namespace ortops::cpu {

// Where a table belongs. It holds whole bins of a piece, or one part of a bin with many taps.
struct TablePlace {
  int first_bin = 0;
  bool opens = true;
  bool closes = true;
};

// Removes those that are off the map from a table that counts `taps` for each bin. They are dropped
// `together` at a time.
template <class T>
void remove_dropped(TapTable<T>& table, int taps, int together = 4) {
  for (int bin = 0; bin < table.bins; ++bin) {
    bool any = false;
    for (int tap = 0; tap < taps; tap += together) {
      any |= table.pixels[tap * table.stride + bin] == kDropped;
    }
    if (!any) continue;
    int kept = 0;
    for (int tap = 0; tap < taps; ++tap) {
      const uint32_t pixel = table.pixels[tap * table.stride + bin];
      table.pixels[kept * table.stride + bin] = pixel;
      table.weights[kept * table.stride + bin] = table.weights[tap * table.stride + bin];
      kept += pixel != kDropped ? 1 : 0;
    }
    table.counts[bin] = kept;
  }
}

// `Taps` has for_each_table(piece, index, consume), which calls consume(table, place).
template <class Out, class Taps, class T = Compute<Out>>
class GatherWorker final : public PieceWorker<T> {
 public:
  // Without `y`, it can only `gather`.
  GatherWorker(Taps taps, Reduction reduction, const PooledShape& shape, Out* y, Context& context)
      : taps_(std::move(taps)),
        reduction_(reduction),
        results_(context, shape, y ? sizeof(Out) : 0),
        y_(y) {}

  void visit(const Piece& piece, const Block<T>& block) override {
    gather(piece, block);
    results_.store(piece, block, y_);
  }

  const T* gather(const Piece& piece, const Block<T>& block) {
    const Matrix<T> rows = results_.rows(block.channels);
    taps_.for_each_table(piece, block.index, [&](const TapTable<T>& table, TablePlace place) {
      const Matrix<T> results{rows.data + place.first_bin * rows.stride, rows.stride};
      sampling_kernels<T>().gather(table, reduction_, block.pixels, results);
      if (!place.opens || !place.closes) join_part(place, results.data, size_t(block.channels));
    });
    return rows.data;
  }

 private:
  void join_part(TablePlace place, T* part, size_t channels) {
    if (place.opens) {
      std::copy_n(part, channels, totals_.begin());
    } else if (reduction_ == Reduction::kMax) {
      for (size_t c = 0; c < channels; ++c) totals_[c] = greater<double>(totals_[c], part[c]);
    } else {
      for (size_t c = 0; c < channels; ++c) totals_[c] += part[c];
    }
    for (size_t c = 0; place.closes && c < channels; ++c) part[c] = T(totals_[c]);
  }

  Taps taps_;
  Reduction reduction_;
  PieceBuffer<T> results_;
  Out* y_;
  std::array<double, kMaxBlockChannels> totals_{};
};

template <class S, class Taps, class T = Compute<S>>
class ScatterWorker final : public PieceWorker<T> {
 public:
  ScatterWorker(Taps taps, const PooledShape& shape, const S* dy, Context& context)
      : taps_(std::move(taps)), dy_(dy), gradients_(context, shape) {}

  void visit(const Piece& piece, const Block<T>& block) override {
    const Matrix<T> rows = gradients_.rows(block.channels);
    gradients_.load(piece, block, dy_);
    taps_.for_each_table(piece, block.index, [&](const TapTable<T>& table, TablePlace place) {
      sampling_kernels<T>().scatter(table, {rows.data + place.first_bin * rows.stride, rows.stride},
                                    block.pixels);
    });
  }

 private:
  Taps taps_;
  const S* dy_;
  PieceBuffer<T> gradients_;
};

// To pool an item with `bins` bins of `taps` taps each, from a packed block.
inline double tap_cycles(double bins, double taps) {
  return bins * (costs().packed_bin_cycles + taps);
}

}  // namespace ortops::cpu
