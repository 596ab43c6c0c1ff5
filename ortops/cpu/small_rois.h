// A RoI with a few bins of a few channels takes longer to set up and plan than to sample. Jobs of
// such RoIs skip both steps: whole vectors of them go straight to the direct kernel.
#pragma once

#include <atomic>

#include "cpu/direct_samples.h"

namespace ortops::cpu {

template <class S>
bool has_small_rois(const SampleJob& job, const MapView& view) {
  const Sampling& sampling = job.sampling;
  const int64_t samples = sampling.samples;
  return job.maps.size() == 1 && sampling.classes == 1 && job.rois.shape[0] >= kMaxLanes &&
         sampling.bins() <= kMaxLanes / 2 && samples > 0 && samples <= kMostDirectSamples &&
         view.size() > 0 && can_sample_directly<S>(view) &&
         direct_cycles(sampling.bins(), samples * samples) * double(view.channels) <=
             kPlanningCycles;
}

// Returns false, with `y` unfinished, for other jobs and if a RoI may be invalid.
template <class S>
bool sample_small_rois(const SampleJob& job, const MapView& view, S* y, Context& context) {
  if (!has_small_rois<S>(job, view)) return false;
  const Sampling& sampling = job.sampling;
  const bool deformed = job.offsets.size() > 0;
  const BinPlacer<float> placer(sampling, deformed);
  BinPlaces spare;
  const RoiRows rois{sampling,
                     reals<float>(job.rois),
                     deformed ? reals<float>(job.offsets) : Reals<float>{},
                     job.scales[0],
                     &placer.of({}, spare),
                     view.layout.images,
                     uint32_t(view.layout.image_stride),
                     view.channels * sampling.bins()};
  const DirectJob<S> direct = direct_job(sampling, view, job.maps[0].as<S>(), y);

  const int64_t rows = job.rois.shape[0];
  const int64_t batch = round_up(BinQueue<float>::kFull / 2 / sampling.bins(), kMaxLanes);
  const double cycles =
      direct_cycles(sampling.bins(), int64_t{sampling.samples} * sampling.samples) *
      double(batch * (view.channels + 3));
  std::atomic<bool> valid{true};
  for_each_range(context, ceil_div(rows, batch), cycles, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin * batch; row < end * batch && valid; row += batch) {
      auto queue = empty_queue<Compute<S>>(sampling, view);
      if (kernels<S>().queue_rois(rois, row, int(lesser(batch, rows - row)), queue)) {
        kernels<S>().sample_queue(queue, direct);
      } else {
        valid = false;
      }
    }
  });
  return valid;
}

}  // namespace ortops::cpu
