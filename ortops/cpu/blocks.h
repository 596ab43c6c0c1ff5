// A block is some channels of a region, in the form in which the kernels read or write them.
#pragma once

#include <algorithm>

#include "core/context.h"
#include "cpu/kernels.h"
#include "cpu/regions.h"

namespace ortops::cpu {

// The most channels in a block. It bounds each worker's buffers.
constexpr int64_t kMaxBlockChannels = 256;

// A block up to this size stays in a thread's L2 cache, which came to 1 MB along with AVX-512.
inline int64_t private_bytes() { return kernels<float>().lanes == kMaxLanes ? 1 << 20 : 1 << 19; }

// One of `packed` and `planar` has data.
template <class S>
struct Block {
  PixelIndex index;
  int64_t first_channel;
  int64_t channels;
  Pixels<Compute<S>> packed;
  Pixels<S> planar;

  // Only for S = Compute<S>.
  Pixels<S> pixels() const { return packed.data != nullptr ? packed : planar; }
};

template <class E>
Pixels<const E> read_only(const Pixels<E>& pixels) {
  return {pixels.data, pixels.pixel_stride, pixels.channel_stride, pixels.channels};
}

// Numbers the pixels of a rectangle row by row. Its cells follow each other whole, or else each
// pixel's `interleaved_cells` do.
inline PixelIndex index_of(const Rect& rect, int64_t interleaved_cells = 1) {
  const auto step = uint32_t(interleaved_cells);
  PixelIndex index{0, step > 1 ? 1 : uint32_t(rect.area()), uint32_t(rect.x.size()) * step, step};
  index.origin -= index.at(rect.y.begin, rect.x.begin);
  return index;
}

// A map and its data. It makes blocks, and copies between itself and the packed ones.
template <class S>
class BlockSource {
 public:
  using T = Compute<S>;

  // A map that `accumulates` is a gradient, to which blocks are added.
  BlockSource(const MapView& view, S* data, bool accumulates = false)
      : view_(view), data_(data), accumulates_(accumulates) {}

  const MapView& view() const { return view_; }
  std::vector<Region> plan(std::vector<Footprint>& footprints) const {
    return plan_regions(footprints, view_, kernels<S>().lanes);
  }
  S* data() const { return data_; }
  bool accumulates() const { return accumulates_; }

  // Whether blocks of this region need scratch. Channels-last data is packed already.
  bool needs_copy(const Region& region) const {
    return region.packed && region.rect.area() > 0 && !is_packed();
  }

  // Those that a block holds at a time.
  int64_t pixels(const Region& region) const {
    return view_.cells * region.held_rows * region.rect.x.size();
  }

  // Padding aligns each pixel's vectors, and is left out where it would cost much memory. It is
  // worth more to sums, since a load has to wait for a partial store that it overlaps.
  int64_t pixel_stride(const Region& region, int64_t channels) const {
    const int64_t padded = round_up(channels, kernels<S>().lanes);
    if (accumulates_ && padded <= 2 * channels) return padded;
    return (padded - channels) * pixels(region) * int64_t{sizeof(T)} <= 2 << 20 ? padded : channels;
  }

  int64_t scratch_size(const Region& region, int64_t channels) const {
    return needs_copy(region) ? pixels(region) * pixel_stride(region, channels) : 0;
  }

  Block<S> block(const Region& region, int64_t first, int64_t channels, T* scratch) const {
    Block<S> block{{}, first, channels, {}, {}};
    if (region.rect.area() == 0) {
      // Nothing is read, and an empty map has no address to count from.
      block.planar = {data_, 0, 0, channels};
      return block;
    }
    if (needs_copy(region)) {
      block.index = index_of(region.rect, view_.channels_last ? view_.cells : 1);
      const int64_t stride = pixel_stride(region, channels);
      block.packed = {scratch, stride, 1, accumulates_ ? stride : channels};
      return block;
    }
    const MapLayout& layout = view_.layout;
    // A pixel's cells are neighbours in channels-last data, so its pixels are numbered by element.
    const int64_t step = view_.cells > 1 ? layout.pixel_stride : 1;
    block.index = {0, uint32_t(layout.channel_stride), uint32_t(layout.width * step),
                   uint32_t(step)};
    const Pixels<S> in_place{data_ + view_.offset(region.slice, first), layout.pixel_stride / step,
                             view_.channel_stride(), channels};
    if constexpr (std::is_same_v<S, T>) {
      if (is_packed()) {
        block.packed = in_place;
        return block;
      }
    }
    block.planar = in_place;
    return block;
  }

  // A region is copied in lines: its rows, cell after cell.
  int64_t lines_per_row() const { return view_.channels_last ? 1 : view_.cells; }

  void pack(const Region& region, const Block<S>& block, int64_t begin, int64_t end) const {
    const Kernels<S>& simd = kernels<S>();
    for_each_run(region, block, begin, end, [&](Matrix<S> map, Matrix<T> packed, int64_t pixels) {
      (is_pixel_major() ? simd.copy : simd.pack)({map.data, map.stride}, packed, block.channels,
                                                 pixels);
    });
  }

  // Only for S = T. Channels-last data then needs no copy unless it has cells.
  void add_to_map(const Region& region, const Block<S>& block, int64_t begin, int64_t end) const {
    for_each_run(region, block, begin, end, [&](Matrix<S> map, Matrix<T> packed, int64_t pixels) {
      kernels<S>().unpack_add({packed.data, packed.stride}, map, block.channels, pixels);
      std::fill_n(packed.data, pixels * packed.stride, T(0));
    });
  }

 private:
  bool is_pixel_major() const { return view_.channels_last && view_.cells == 1; }
  bool is_packed() const { return std::is_same_v<S, T> && is_pixel_major(); }

  // Calls copy(part of the map, part of the block, pixels) for runs that cover the lines.
  template <class Copy>
  void for_each_run(const Region& region, const Block<S>& block, int64_t begin, int64_t end,
                    const Copy& copy) const {
    const MapLayout& layout = view_.layout;
    const Rect& rect = region.rect;
    const int64_t width = rect.x.size();
    const int64_t stride = block.packed.pixel_stride;
    S* const planes = data_ + view_.offset(region.slice, block.first_channel);
    for (int64_t line = begin, rows = 1; line < end; line += rows) {
      const int64_t row = line % rect.y.size();
      S* const map = planes + layout.offset(0, line / rect.y.size(),
                                            (rect.y.begin + row) * layout.width + rect.x.begin);
      const int64_t held_row = row % region.held_rows;
      T* const packed = block.packed.data + (line - row + held_row) * block.index.row_step * stride;
      if (is_pixel_major()) {
        copy({map, layout.pixel_stride}, {packed, stride}, width);
      } else if (view_.channels_last) {
        for (int64_t x = 0; x < width; ++x) {
          copy({map + x * layout.pixel_stride, view_.cells},
               {packed + x * view_.cells * stride, stride}, view_.cells);
        }
      } else {
        if (width == layout.width) rows = lesser(end - line, region.held_rows - held_row);
        // The kernel goes over a run once for each vector of channels, so it has to stay in cache.
        constexpr int64_t kRun = 4096;
        for (int64_t p = 0; p < rows * width; p += kRun) {
          copy({map + p, view_.channel_stride()}, {packed + p * stride, stride},
               lesser(kRun, rows * width - p));
        }
      }
    }
  }

  MapView view_;
  S* data_;
  bool accumulates_;
};

// One thread's block, which it moves down a region. Its scratch grows when a region needs more.
template <class S>
class OwnBlock {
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
      scratch_ = Scratch<Compute<S>>(context_, 0);
      scratch_ = Scratch<Compute<S>>(context_, size);
      capacity_ = size;
    }
    region_ = &region;
    block_ = map_.block(region, first_channel, channels, scratch_.get());
    rows_ = 0;
    if (map_.accumulates()) std::fill_n(scratch_.get(), size, Compute<S>(0));
    return true;
  }

  // Footprints come in the order of their region. Rows that enter the ring are packed; those of a
  // gradient are added to the map when they leave it.
  const Block<S>& cover(const Footprint& footprint) {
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
    if constexpr (std::is_same_v<S, Compute<S>>) {
      map_.add_to_map(*region_, block_, begin, end * map_.lines_per_row());
    }
  }

  BlockSource<S> map_;
  Context& context_;
  Scratch<Compute<S>> scratch_;
  int64_t capacity_ = 0;
  const Region* region_ = nullptr;
  Block<S> block_{};
  int32_t rows_ = 0;  // How many of the region's rows have entered the block.
};

}  // namespace ortops::cpu
