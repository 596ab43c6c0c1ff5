// Pools with tables of taps: forward gathers through them, and backward scatters through them.
#pragma once

#include <algorithm>
#include <array>

#include "cpu/piece_buffer.h"

namespace ortops::cpu {

// Where a table belongs. It holds whole bins of a piece, or one part of a bin with many taps.
struct TablePlace {
  int first_bin = 0;
  bool opens = true;
  bool closes = true;
};

// Removes the taps of samples that are off the map from a table that counts `taps` for each bin.
template <class T>
void remove_dropped(TapTable<T>& table, int taps) {
  for (int bin = 0; bin < table.bins; ++bin) {
    bool any = false;
    for (int tap = 0; tap < taps; tap += 4) {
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
template <class S, class Taps>
class Gatherer {
  using T = Compute<S>;

 public:
  Gatherer(Taps taps, bool takes_max, const PooledShape& shape, Context& context,
           int64_t output_bytes = 0)
      : taps_(std::move(taps)), takes_max_(takes_max), results_(context, shape, output_bytes) {}

  PieceBuffer<T>& gather(const Piece& piece, const Block<S>& block) {
    const Matrix<T> rows = results_.rows(block);
    taps_.for_each_table(piece, block.index, [&](const TapTable<T>& table, TablePlace place) {
      const Matrix<T> results{rows.data + place.first_bin * rows.stride, rows.stride};
      if (block.packed.data != nullptr) {
        kernels<S>().gather_packed(table, takes_max_, read_only(block.packed), results);
      } else {
        kernels<S>().gather_planar(table, takes_max_, read_only(block.planar), results);
      }
      if (!place.opens || !place.closes) join_part(place, results.data, size_t(block.channels));
    });
    return results_;
  }

 private:
  void join_part(TablePlace place, T* part, size_t channels) {
    if (place.opens) {
      std::copy_n(part, channels, totals_.begin());
    } else if (takes_max_) {
      for (size_t c = 0; c < channels; ++c) totals_[c] = greater<double>(totals_[c], part[c]);
    } else {
      for (size_t c = 0; c < channels; ++c) totals_[c] += part[c];
    }
    for (size_t c = 0; place.closes && c < channels; ++c) part[c] = T(totals_[c]);
  }

  Taps taps_;
  bool takes_max_;
  PieceBuffer<T> results_;
  std::array<double, kMaxBlockChannels> totals_{};
};

template <class S, class Taps, class Out = S>
class GatherWorker final : public PieceWorker<S> {
 public:
  GatherWorker(Taps taps, bool takes_max, const PooledShape& shape, Out* y, Context& context)
      : gatherer_(std::move(taps), takes_max, shape, context, sizeof(Out)), y_(y) {}

  void visit(const Piece& piece, const Block<S>& block) override {
    gatherer_.gather(piece, block).store(piece, block, y_);
  }

 private:
  Gatherer<S, Taps> gatherer_;
  Out* y_;
};

template <class S, class Taps>
class ScatterWorker final : public PieceWorker<Compute<S>> {
  using T = Compute<S>;

 public:
  ScatterWorker(Taps taps, const PooledShape& shape, const S* dy, Context& context)
      : taps_(std::move(taps)), dy_(dy), gradients_(context, shape) {}

  void visit(const Piece& piece, const Block<T>& block) override {
    const Matrix<T> rows = gradients_.rows(block);
    gradients_.load(piece, block, dy_);
    taps_.for_each_table(piece, block.index, [&](const TapTable<T>& table, TablePlace place) {
      kernels<T>().scatter(table, {rows.data + place.first_bin * rows.stride, rows.stride},
                           block.pixels());
    });
  }

 private:
  Taps taps_;
  const S* dy_;
  PieceBuffer<T> gradients_;
};

// Of a RoI with `bins` bins of `taps` taps each.
inline Costs tap_costs(double bins, double taps) {
  return {bins * (6 + taps), bins * (1 + 1.5 * taps)};
}

}  // namespace ortops::cpu
