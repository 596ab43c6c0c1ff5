// A thread packs a large region from the top down, into a ring of rows that stays in its cache.
#pragma once

#include "core/context.h"
#include "cpu/engine/blocks.h"

namespace ortops::cpu {

// One thread's block, which it moves down a region. Its scratch grows when a region needs more.
template <class S>
class OwnBlock {
  using T = Compute<S>;

 public:
  OwnBlock(const BlockSource<S>& map, Context& context)
      : map_(map), context_(context), scratch_(context, 0) {}

  // Of up to `width` channels. Returns false, and keeps what it holds, if they are the same as
  // before.
  bool open(const Region& region, int64_t first_channel, int64_t width) {
    if (&region == region_ && first_channel == block_.first_channel) return false;
    const int64_t channels = lesser(width, map_.view().channels - first_channel);
    const int64_t size = map_.scratch_size(region, channels);
    if (size > capacity_) {
      scratch_ = Scratch<T>(context_, 0);
      scratch_ = Scratch<T>(context_, size);
      capacity_ = size;
    }
    region_ = &region;
    block_ = map_.block(region, first_channel, channels, scratch_.get());
    rows_ = 0;
    if (map_.accumulates()) std::fill_n(scratch_.get(), size, T(0));
    return true;
  }

  // Footprints come in the order of their region. Rows that enter the ring are packed; those of a
  // gradient are added to the map when they leave it.
  const Block<T>& cover(const Footprint& footprint) {
    if (!map_.needs_copy(*region_)) return block_;
    const int32_t rows = region_->rows_needed(footprint);
    if (rows == rows_) return block_;
    const int32_t top = top_row(rows);
    if (map_.accumulates()) {
      add_rows(top_row(rows_), lesser(top, rows_));
    } else {
      map_.pack(*region_, block_, greater(top, rows_), rows * map_.lines_per_row());
    }
    rows_ = rows;
    if (top > 0) {
      note(Strategy::kRing);
      Rect lap = region_->rect;
      lap.y.begin += top - top % region_->held_rows;
      block_.index = index_of(lap);
      block_.index.ring_size = uint32_t(map_.pixels(*region_));
    }
    return block_;
  }

  // Adds what is left of a gradient to the map.
  void close() {
    if (map_.accumulates()) add_rows(top_row(rows_), rows_);
  }

 private:
  int32_t top_row(int32_t rows) const { return greater(rows - region_->held_rows, 0); }

  void add_rows(int64_t begin, int64_t end) {
    if constexpr (std::is_same_v<S, T>) {
      map_.add_to_map(*region_, block_, begin, end * map_.lines_per_row());
    }
  }

  BlockSource<S> map_;
  Context& context_;
  Scratch<T> scratch_;
  int64_t capacity_ = 0;
  const Region* region_ = nullptr;
  Block<T> block_{};
  int32_t rows_ = 0;  // How many of the region's rows have entered the block.
};

}  // namespace ortops::cpu
