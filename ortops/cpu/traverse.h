// Visits every piece of every RoI with every block of channels, on the context's threads.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "core/context.h"
#include "cpu/blocks.h"

namespace ortops::cpu {

// Up to kPieceBins bins of one RoI, in row-major order.
struct Piece {
  int64_t roi;
  int64_t first_bin;
  int bins;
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

// Calls visit(number of the RoI, first bin, bins) for a range of pieces, which are numbered through
// RoIs of `bins` bins each.
template <class Visit>
void for_each_piece(int64_t bins, int64_t begin, int64_t end, const Visit& visit) {
  const int64_t per_roi = ceil_div(bins, kPieceBins);
  int64_t roi = begin / per_roi;
  int64_t first_bin = begin % per_roi * kPieceBins;
  for (int64_t piece = begin; piece < end; ++piece) {
    visit(roi, first_bin, int(lesser<int64_t>(kPieceBins, bins - first_bin)));
    first_bin += kPieceBins;
    if (first_bin >= bins) {
      first_bin = 0;
      ++roi;
    }
  }
}

// Each thread has its own, with its own buffers.
template <class S>
class PieceWorker {
 public:
  PieceWorker() = default;
  PieceWorker(const PieceWorker&) = delete;
  PieceWorker& operator=(const PieceWorker&) = delete;
  virtual ~PieceWorker() = default;

  // Comes before the pieces of each footprint, where the worker has the block to itself.
  virtual void enter(const Region& /*region*/, const Footprint& /*footprint*/,
                     const Block<S>& /*block*/) {}
  virtual void visit(const Piece& piece, const Block<S>& block) = 0;
};

// What is done with each footprint.
template <class S>
struct Visits {
  int64_t bins;
  // Finding taps costs as much as reading dozens of channels, so they gain from wider blocks.
  bool costly_geometry;
  std::function<std::unique_ptr<PieceWorker<S>>()> make_worker;
};

// The workers read the blocks.
template <class S>
void read_map(const BlockSource<S>& map, const std::vector<Region>& regions,
              const Visits<S>& visits, Context& context);

// The same, but a piece meets its blocks one after the other, and they are the same blocks for any
// thread count: the workers can sum over channels.
template <class S>
void read_map_in_order(const BlockSource<S>& map, const std::vector<Region>& regions,
                       const Visits<S>& visits, Context& context);

// The workers add to the blocks, and so to the map. A channel belongs to one thread, which takes
// the RoIs in a fixed order: there are no atomics, and the sums are the same for any thread count.
template <class T>
void add_to_map(const BlockSource<T>& map, const std::vector<Region>& regions,
                const Visits<T>& visits, Context& context);

// The shape of a pooled tensor.
struct PooledShape {
  int64_t rois;
  int64_t channels;
  int64_t bins;
  bool channels_last = false;  // Only for tensors of the type that is computed in.
};

// A piece's values for a block's channels, as [bins, channels], on their way to or from a pooled
// tensor.
template <class T>
class PieceBuffer {
 public:
  PieceBuffer(Context& context, const PooledShape& shape)
      : shape_(shape),
        values_(context,
                kPieceBins * round_up(lesser(shape.channels, kMaxBlockChannels), kMaxLanes)) {}
  PieceBuffer(const PieceBuffer&) = delete;
  PieceBuffer& operator=(const PieceBuffer&) = delete;
  ~PieceBuffer() { active_kernels().finish_streaming(); }

  template <class S>
  Matrix<T> rows(const Block<S>& block) const {
    return {values_.get(), round_up(block.channels, kMaxLanes)};
  }

  template <class Out, class S>
  void store(const Piece& piece, const Block<S>& block, Out* tensor) const {
    const Matrix<const T> from{values_.get(), rows(block).stride};
    Out* const to = tensor + offset(piece, block);
    if (shape_.channels_last) {
      if constexpr (std::is_same_v<Out, T>)
        kernels<T>().copy(from, {to, shape_.channels}, block.channels, piece.bins);
    } else if (streams(sizeof(Out), block.channels)) {
      kernels<Out>().unpack_streaming(from, to, block.channels, piece.bins);
    } else {
      kernels<Out>().unpack(from, {to, shape_.bins}, block.channels, piece.bins);
    }
  }

  template <class In, class S>
  void load(const Piece& piece, const Block<S>& block, const In* tensor) const {
    const In* const from = tensor + offset(piece, block);
    if (shape_.channels_last) {
      kernels<In>().copy({from, shape_.channels}, rows(block), block.channels, piece.bins);
    } else {
      kernels<In>().pack({from, shape_.bins}, rows(block), block.channels, piece.bins);
    }
  }

 private:
  // A smaller output stays in the cache for the next operator, and a shorter run has few whole
  // lines.
  bool streams(int64_t element_bytes, int64_t channels) const {
    return shape_.bins <= kPieceBins && channels * shape_.bins * element_bytes >= 1024 &&
           shape_.rois * shape_.channels * shape_.bins * element_bytes > 8 << 20;
  }

  template <class S>
  int64_t offset(const Piece& piece, const Block<S>& block) const {
    if (shape_.channels_last)
      return (piece.roi * shape_.bins + piece.first_bin) * shape_.channels + block.first_channel;
    return (piece.roi * shape_.channels + block.first_channel) * shape_.bins + piece.first_bin;
  }

  PooledShape shape_;
  Scratch<T> values_;
};

}  // namespace ortops::cpu
