// A map as the engine sees it.
#pragma once

#include "core/error.h"
#include "core/tensor.h"
#include "geometry/roi.h"

namespace ortops::cpu {

struct Rect {
  Interval x;
  Interval y;

  int64_t area() const { return int64_t{x.size()} * y.size(); }
};

inline Rect joined(const Rect& a, const Rect& b) {
  if (a.area() == 0) return b;
  if (b.area() == 0) return a;
  return {{lesser(a.x.begin, b.x.begin), greater(a.x.end, b.x.end)},
          {lesser(a.y.begin, b.y.begin), greater(a.y.end, b.y.end)}};
}

// An item reads one slice: `channels` channels of an image, which has `slices` of them. Behind each
// channel lie `depth` planes, which count as one taller plane.
struct MapView {
  MapLayout layout;
  int64_t channels;
  int64_t depth = 1;
  int64_t slices = 1;
  bool channels_last = false;

  int64_t size() const {
    return layout.images * slices * channels * depth * layout.height * layout.width;
  }
  int64_t channel_stride() const { return depth * layout.channel_stride; }

  // Slices are numbered through the images.
  int64_t offset(int64_t slice, int64_t channel) const {
    const int64_t image = slices > 1 ? slice / slices : slice;
    return layout.offset(image, ((slice - image * slices) * channels + channel) * depth, 0);
  }
};

// `channels` are those of all the slices. Fails if the kernels could not number the pixels.
inline MapView view_of(const Tensor& map, int64_t channels, int64_t depth = 1, int64_t slices = 1) {
  const MapLayout layout = map_layout(map);
  const int64_t planes = map.channels_last && depth > 1 ? map.shape[1] : depth;
  if (double(planes) * double(layout.height * layout.width) >= 0x1p32) {
    fail("X has shape ", to_string(map.shape),
         ", but the planes behind one output channel are limited to 2^32 - 1 pixels");
  }
  return {layout, channels / slices, depth, slices, map.channels_last};
}

}  // namespace ortops::cpu
