// Visits every piece of every item with every block of channels, on the context's threads.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "core/context.h"
#include "cpu/engine/blocks.h"
#include "cpu/engine/pieces.h"

namespace ortops::cpu {

// Each thread has its own, with its own buffers.
template <class T>
class PieceWorker {
 public:
  PieceWorker() = default;
  PieceWorker(const PieceWorker&) = delete;
  PieceWorker& operator=(const PieceWorker&) = delete;
  virtual ~PieceWorker() = default;

  // Where the worker has a block to itself, these come before it, and before each of its
  // footprints.
  virtual void open(const Region& /*region*/, int64_t /*first_channel*/, int64_t /*width*/) {}
  virtual void enter(const Footprint& /*footprint*/, const Block<T>& /*block*/) {}
  virtual void visit(const Piece& piece, const Block<T>& block) = 0;
};

// What is done with each footprint.
template <class T>
struct Visits {
  int64_t bins;
  // Where finding what to read costs as much as dozens of channels, wider blocks gain.
  bool costly_geometry;
  std::function<std::unique_ptr<PieceWorker<T>>()> make_worker;
};

// The workers read the blocks. A map that needs widening must have only packed regions.
template <class S>
void read_map(const BlockSource<S>& map, const std::vector<Region>& regions,
              const Visits<Compute<S>>& visits, Context& context);

// The same, but a piece meets its blocks one after the other, and they are the same blocks for any
// thread count: the workers can sum over channels.
template <class S>
void read_map_in_order(const BlockSource<S>& map, const std::vector<Region>& regions,
                       const Visits<Compute<S>>& visits, Context& context);

// The workers add to the blocks, and so to the map. A channel belongs to one thread, which takes
// the items in a fixed order: there are no atomics, and the sums are the same for any thread count.
template <class T>
void add_to_map(const BlockSource<T>& map, const std::vector<Region>& regions,
                const Visits<T>& visits, Context& context);

}  // namespace ortops::cpu
