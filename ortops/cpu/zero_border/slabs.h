// Divides a convolution's input channels into slabs, which share their offsets and fill a vector.
#pragma once

#include <algorithm>

#include "backend/jobs.h"
#include "cpu/parallel.h"
#include "cpu/simd/base/kernels.h"

namespace ortops::cpu {

// Packed, a slab is its pixels in order, and then a vector of zeros for the taps off the map.
template <class S>
class Slabs {
 public:
  Slabs(const ConvolutionJob& job, int64_t samples, Context& context)
      : map_(map_layout(job.features)),
        x_(job.features.as<S>()),
        group_channels_(job.features.shape[1] / job.convolution.offset_groups),
        per_group_(ceil_div(group_channels_, moves<S>().lanes)),
        count_(per_group_ * job.convolution.offset_groups),
        width_(ceil_div(group_channels_, per_group_)),
        size_(round_up(pixels() * width_ + kMaxLanes, 2 * kMaxLanes)),
        packs_(size_ <= UINT32_MAX && !prefers(Strategy::kInPlace, pays_in_place(samples))),
        batch_(packs_ ? clamped<int64_t>(int64_t(costs().l2_bytes) / (count_ * size_ * sizeof(S)) *
                                             context.threads(),
                                         1, map_.images)
                      : map_.images),
        packed_(context, packs_ ? batch_ * count_ * size_ : 0) {}

  int64_t count() const { return count_; }  // Of one image.
  int64_t width() const { return width_; }
  int64_t offset_group(int64_t slab) const { return slab / per_group_; }
  // `slab` may be the count.
  int64_t first_channel(int64_t slab) const {
    return offset_group(slab) * group_channels_ +
           lesser(slab % per_group_ * width_, group_channels_);
  }
  int channels(int64_t slab) const { return int(first_channel(slab + 1) - first_channel(slab)); }

  Matrix<const S> planes(int64_t image, int64_t slab) const {
    return {x_ + map_.offset(image, first_channel(slab), 0), map_.channel_stride};
  }

  bool packs() const { return packs_; }
  int64_t batch() const { return batch_; }  // How many images are packed at a time.
  int64_t zeros() const { return pixels() * width_; }
  S* packed(int64_t image, int64_t slab) const {
    return packed_.get() + (image % batch_ * count_ + slab) * size_;
  }

  void pack(int64_t first_image, int64_t images, Context& context) const {
    if (!packs_) return note(Strategy::kInPlace);
    constexpr int64_t kRun = 4096;
    const int64_t runs = ceil_div(pixels(), kRun);
    const double cycles = double(lesser(pixels(), kRun) * width_) * costs().moved_value_cycles;
    for_each_index(context, images * count_ * runs, cycles, [&](int64_t index) {
      const int64_t image = first_image + index / runs / count_;
      const int64_t slab = index / runs % count_;
      const int64_t first = index % runs * kRun;
      const Matrix<const S> from = planes(image, slab);
      S* const to = packed(image, slab);
      moves<S>().pack_unwidened({from.data + first, from.stride}, {to + first * width_, width_},
                                channels(slab), lesser(kRun, pixels() - first));
      if (first == 0) std::fill_n(to + zeros(), kMaxLanes, S{});
    });
  }

 private:
  int64_t pixels() const { return map_.height * map_.width; }

  bool pays_in_place(int64_t samples) const {
    const double packed = double(pixels()) * costs().packed_vector_cycles +
                          double(samples) * costs().slab_sample_cycles;
    return double(samples * width_) * costs().plane_sample_cycles < packed;
  }

  MapLayout map_;
  const S* x_;
  int64_t group_channels_;
  int64_t per_group_;
  int64_t count_;
  int64_t width_;
  int64_t size_;
  bool packs_;
  int64_t batch_;
  Scratch<S> packed_;
};

}  // namespace ortops::cpu
