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
  bool continues;  // Whether the next piece that this thread visits is the next of this RoI.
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

// Visits a range of pieces, which are numbered through RoIs of `bins` bins. The k-th is roi_at(k).
template <class RoiAt, class Visit>
void for_each_piece(int64_t bins, int64_t begin, int64_t end, const RoiAt& roi_at,
                    const Visit& visit) {
  const int64_t per_roi = ceil_div(bins, kPieceBins);
  int64_t index = begin / per_roi;
  int64_t first_bin = begin % per_roi * kPieceBins;
  for (int64_t piece = begin; piece < end; ++piece) {
    const bool ends_roi = first_bin + kPieceBins >= bins;
    visit(Piece{roi_at(index), first_bin, int(lesser<int64_t>(kPieceBins, bins - first_bin)),
                !ends_roi && piece + 1 < end});
    first_bin = ends_roi ? 0 : first_bin + kPieceBins;
    index += ends_roi ? 1 : 0;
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

  // Where the worker has a block to itself, these come before it, and before each of its
  // footprints.
  virtual void open(const Region& /*region*/, int64_t /*first_channel*/, int64_t /*width*/) {}
  virtual void enter(const Footprint& /*footprint*/, const Block<S>& /*block*/) {}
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

}  // namespace ortops::cpu
