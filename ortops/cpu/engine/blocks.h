// A block is some channels of a region, in the form in which the kernels read or write them.
#pragma once

#include <algorithm>

#include "cpu/engine/regions.h"
#include "cpu/simd/base/kernels.h"

namespace ortops::cpu {

// The most channels in a block. It bounds each worker's buffers.
constexpr int64_t kMaxBlockChannels = 256;
constexpr int64_t kMostPaddingBytes = 2 << 20;

// It is packed, with a `channel_stride` of 1, unless its region is read in place.
template <class T>
struct Block {
  PixelIndex index;
  int64_t first_channel;
  int64_t channels;
  Pixels<T> pixels;
};

// Numbers the pixels of a rectangle row by row. Its planes follow each other whole, or else each
// pixel's `interleaved_planes` do.
inline PixelIndex index_of(const Rect& rect, int64_t interleaved_planes = 1) {
  const auto step = uint32_t(interleaved_planes);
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
    return plan_regions(footprints, view_, moves<S>().lanes);
  }
  S* data() const { return data_; }
  bool accumulates() const { return accumulates_; }

  // Whether blocks of this region need scratch. Channels-last data is packed already.
  bool needs_copy(const Region& region) const {
    return region.packed && region.rect.area() > 0 && !is_packed();
  }

  // Those that a block holds at a time.
  int64_t pixels(const Region& region) const {
    return view_.depth * region.held_rows * region.rect.x.size();
  }

  // Padding aligns each pixel's vectors, and is left out where it would cost much memory. It is
  // worth more to sums, since a load has to wait for a partial store that it overlaps.
  int64_t pixel_stride(const Region& region, int64_t channels) const {
    const int64_t padded = round_up(channels, moves<S>().lanes);
    if (accumulates_ && padded <= 2 * channels) return padded;
    const int64_t padding = (padded - channels) * pixels(region) * int64_t{sizeof(T)};
    return padding <= kMostPaddingBytes ? padded : channels;
  }

  int64_t scratch_size(const Region& region, int64_t channels) const {
    return needs_copy(region) ? pixels(region) * pixel_stride(region, channels) : 0;
  }

  Block<T> block(const Region& region, int64_t first, int64_t channels, T* scratch) const {
    if (needs_copy(region)) {
      const int64_t stride = pixel_stride(region, channels);
      const PixelIndex index = index_of(region.rect, view_.channels_last ? view_.depth : 1);
      return {index, first, channels, {scratch, stride, 1, accumulates_ ? stride : channels}};
    }
    if constexpr (std::is_same_v<S, T>) {
      if (region.rect.area() > 0) return block_in_place(region, first, channels);
    }
    // Nothing is read, but the kernels need an address to count from.
    static T nothing[kMaxBlockChannels];
    return {{}, first, channels, {nothing, 0, 1, channels}};
  }

  // A region is copied in lines: its rows, plane after plane.
  int64_t lines_per_row() const { return view_.channels_last ? 1 : view_.depth; }

  void pack(const Region& region, const Block<T>& block, int64_t begin, int64_t end) const {
    const auto move = is_pixel_major() ? moves<S>().copy_in : moves<S>().pack;
    for_each_run(region, block, begin, end, [&](Matrix<S> map, Matrix<T> packed, int64_t pixels) {
      move(map, packed, block.channels, pixels);
    });
  }

  // Only for S = T. Channels-last data then needs no copy unless its depth is above 1.
  void add_to_map(const Region& region, const Block<T>& block, int64_t begin, int64_t end) const {
    for_each_run(region, block, begin, end, [&](Matrix<S> map, Matrix<T> packed, int64_t pixels) {
      moves<S>().unpack_add(packed, map, block.channels, pixels);
      std::fill_n(packed.data, pixels * packed.stride, T(0));
    });
  }

 private:
  bool is_pixel_major() const { return view_.channels_last && view_.depth == 1; }
  bool is_packed() const { return std::is_same_v<S, T> && is_pixel_major(); }

  Block<T> block_in_place(const Region& region, int64_t first, int64_t channels) const {
    const MapLayout& layout = view_.layout;
    // A pixel's planes are neighbours in channels-last data, so its pixels are numbered by element.
    const int64_t step = view_.depth > 1 ? layout.pixel_stride : 1;
    if (!region.packed) note(Strategy::kInPlace);
    S* const data = data_ + view_.offset(region.slice, first);
    const PixelIndex index{0, uint32_t(layout.channel_stride), uint32_t(layout.width * step),
                           uint32_t(step)};
    return {index,
            first,
            channels,
            {data, layout.pixel_stride / step, view_.channel_stride(), channels}};
  }

  // Calls copy(part of the map, part of the block, pixels) for runs that cover the lines.
  template <class Copy>
  void for_each_run(const Region& region, const Block<T>& block, int64_t begin, int64_t end,
                    const Copy& copy) const {
    const MapLayout& layout = view_.layout;
    const Rect& rect = region.rect;
    const int64_t width = rect.x.size();
    const int64_t stride = block.pixels.pixel_stride;
    S* const planes = data_ + view_.offset(region.slice, block.first_channel);
    for (int64_t line = begin, rows = 1; line < end; line += rows) {
      const int64_t row = line % rect.y.size();
      S* const map = planes + layout.offset(0, line / rect.y.size(),
                                            (rect.y.begin + row) * layout.width + rect.x.begin);
      const int64_t held_row = row % region.held_rows;
      T* const packed = block.pixels.data + (line - row + held_row) * block.index.row_step * stride;
      if (is_pixel_major()) {
        copy({map, layout.pixel_stride}, {packed, stride}, width);
      } else if (view_.channels_last) {
        for (int64_t x = 0; x < width; ++x) {
          copy({map + x * layout.pixel_stride, view_.depth},
               {packed + x * view_.depth * stride, stride}, view_.depth);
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

}  // namespace ortops::cpu
