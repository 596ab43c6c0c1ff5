// RoIPool in place, with vectors along the map's rows: for few channels, or boxes far apart.
#pragma once

#include "cpu/roi_pool/roi_windows.h"

namespace ortops::cpu {

// Pools up to kPieceBins rows of a RoI's bins, for up to `width` channels.
template <class S>
void pool_rows(const WindowedRois<S>& rois, int64_t roi, Interval rows, int64_t first_channel,
               int64_t width, Matrix<S> maxima, int32_t* argmaxes) {
  const MapLayout& map = rois.layout();
  const S* x = rois.features().template as<S>() + map.offset(rois[roi].image, first_channel, 0);
  kernels<RoiPoolKernels<S>>().max_in_place(
      {rois[roi], rois.pooling().pooled_w, rows},
      {{x, map.channel_stride}, maxima, lesser(width, rois.channels() - first_channel)}, argmaxes);
}

template <class S>
void pool_in_place(const WindowedRois<S>& rois, const InPlaceItems& chosen, S* y, int32_t* argmaxes,
                   Context& context) {
  const int32_t height = rois.pooling().pooled_h;
  chosen.run(height, context, [&](int64_t begin, int64_t end, int64_t channel, int64_t width) {
    for (int64_t index = begin / height, i = begin % height; begin < end;) {
      const int64_t rows = std::min({end - begin, height - i, int64_t{kPieceBins}});
      const int64_t at =
          (chosen[index] * rois.channels() + channel) * rois.bins() + i * rois.pooling().pooled_w;
      pool_rows(rois, chosen[index], {int32_t(i), int32_t(i + rows)}, channel, width,
                {y + at, rois.bins()}, argmaxes != nullptr ? argmaxes + at : nullptr);
      begin += rows;
      i += rows;
      if (i == height) {
        i = 0;
        ++index;
      }
    }
  });
}

// A channel belongs to one thread, as in `add_to_map`.
template <class S, class T>
void add_in_place(const WindowedRois<S>& rois, const InPlaceItems& chosen, const S* dy, T* dx,
                  Context& context) {
  if (chosen.size() == 0) return;
  note(Strategy::kInPlace);
  // So few bins and channels at a time that their argmaxes stay in L1.
  constexpr int kBins = 256;
  const int32_t height = rois.pooling().pooled_h;
  const int32_t columns = rois.pooling().pooled_w;
  const int32_t step = clamped(kBins / columns, 1, kPieceBins);
  const int64_t stride = int64_t{step} * columns;
  const int threads = threads_for(2 * chosen.cycles(), context);
  const int64_t width = lesser<int64_t>(ceil_div(rois.channels(), threads),
                                        clamped(kMaxLanes * kBins / columns, 1, kMaxLanes));

  const auto add = [&](int64_t roi, Interval rows, int64_t first, S* maxima, int32_t* argmaxes) {
    pool_rows(rois, roi, rows, first, width, {maxima, stride}, argmaxes);
    const int64_t bins = int64_t{rows.size()} * columns;
    for (int64_t c = first; c < lesser(first + width, rois.channels()); ++c, argmaxes += stride) {
      const S* gradients = dy + rois.shape().offset(roi, c, int64_t{rows.begin} * columns);
      T* plane = dx + rois.layout().offset(rois[roi].image, c, 0);
      for (int64_t bin = 0; bin < bins; ++bin) {
        if (argmaxes[bin] >= 0) plane[argmaxes[bin]] += widen(gradients[bin]);
      }
    }
  };
  run_workers(context, threads, ceil_div(rois.channels(), width), [&] {
    return [&, maxima = Scratch<S>(context, width * stride),
            argmaxes = Scratch<int32_t>(context, width * stride)](int64_t task) {
      for (int64_t index = 0; index < chosen.size(); ++index) {
        for (int32_t i = 0; i < height; i += step) {
          add(chosen[index], {i, lesser(i + step, height)}, task * width, maxima.get(),
              argmaxes.get());
        }
      }
    };
  });
}

}  // namespace ortops::cpu
