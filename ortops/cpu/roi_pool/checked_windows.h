// The windows of a job's RoIs, none of which is refused.
#pragma once

#include <new>

#include "cpu/engine/map_view.h"
#include "cpu/parallel.h"
#include "cpu/roi_errors.h"

namespace ortops::cpu {

template <class T>
class CheckedWindows {
 public:
  CheckedWindows(const RoiPoolJob& job, Context& context)
      : pooling_(job.pooling),
        size_(job.rois.shape[0]),
        map_(map_layout(job.features)),
        rois_(context, size_) {
    for_each_index(context, size(), costs().roi_set_up_cycles, [&](int64_t row) {
      // Built in place: a copy would wait for each field's store.
      new (&rois_[row]) RoiWindows<T>(
          roi_windows(pooling_, reals<T>(job.rois), row, map_.images, map_.height, map_.width));
    });
    for (int64_t row = 0; row < size(); ++row) {
      if (rois_[row].fault == RoiFault::kNone) continue;
      reject_box(rois_[row].fault, "rois", job.rois, row, map_.images);
    }
  }

  int64_t size() const { return size_; }
  int64_t bins() const { return pooling_.bins(); }
  const RoiPooling& pooling() const { return pooling_; }
  const MapLayout& layout() const { return map_; }
  const RoiWindows<T>& operator[](int64_t row) const { return rois_[row]; }

  Rect rect_of(int64_t row) const {
    const RoiWindows<T>& roi = rois_[row];
    return {{roi.x.window(0).begin, roi.x.window(pooling_.pooled_w - 1).end},
            {roi.y.window(0).begin, roi.y.window(pooling_.pooled_h - 1).end}};
  }

  // Of pixels, or of squares with this side. Each window shares one with the next.
  double reads_of(const Rect& rect, double side) const {
    return (rect.x.size() / side + pooling_.pooled_w) * (rect.y.size() / side + pooling_.pooled_h);
  }

 private:
  RoiPooling pooling_;
  int64_t size_;
  MapLayout map_;
  Scratch<RoiWindows<T>> rois_;
};

}  // namespace ortops::cpu
