#include "cpu/cpu.h"
#include "cpu/direct_samples.h"
#include "cpu/sample_passes.h"
#include "cpu/small_rois.h"

namespace ortops::cpu {
namespace {

template <class S, class T = Compute<S>>
void gather(const SampleJob& job, const RoiGrids<T>& grids, size_t level, S* y, Context& context) {
  const BlockSource<S> map(view_for(job, job.maps[level]), job.maps[level].as<S>());
  const LevelSamples<S> samples(grids, level, map.view());
  ReadPlan plan(map, samples);
  samples.sample(plan.direct, map.data(), y, context);
  for_each_pass(grids, map, plan.regions, y, context, [&](auto pass) {
    using Worker = GatherWorker<S, typename decltype(pass)::Taps, typename decltype(pass)::Pooled>;
    const auto make_worker = [&] {
      return std::make_unique<Worker>(pass.make_taps(grids.map(level)), job.sampling.takes_max,
                                      pass.shape, pass.pooled, context);
    };
    read_map<S>(pass.map, pass.regions, {pass.shape.bins, true, make_worker}, context);
  });
}

template <class S, class T = Compute<S>>
void count_samples(const SampleJob& job, const RoiGrids<T>& grids, S* counts, Context& context) {
  const Sampling& sampling = job.sampling;
  const SampledMap<T> map = grids.map(0);
  const int64_t channels = job.output_channels / sampling.classes;
  const int64_t bins = sampling.bins();
  const double cycles = double(bins) * (40 + double(channels) / 4);
  for_each_range(context, grids.slices(), cycles, [&](int64_t begin, int64_t end) {
    for (int64_t slice = begin; slice < end; ++slice) {
      S* const first = counts + slice * channels * bins;
      for (int32_t i = 0, bin = 0; i < sampling.pooled_h; ++i) {
        for (int32_t j = 0; j < sampling.pooled_w; ++j, ++bin) {
          first[bin] = narrow<S>(T(count_kept(
              grids.grid(slice), grids.start(slice, i, j, sampling.part<T>(i, j)), map)));
        }
      }
      for (int64_t c = 1; c < channels; ++c) std::copy_n(first, bins, first + c * bins);
    }
  });
}

}  // namespace

void sample(const SampleJob& job, const Tensor& y, const Tensor& counts, Context& context) {
  with_float_type(y.dtype, [&](auto element) {
    using S = decltype(element);
    if (y.size() > 0 && !counts.present() &&
        sample_small_rois(job, view_for(job, job.maps[0]), y.as<S>(), context)) {
      return;
    }
    const RoiGrids<Compute<S>> grids(job, context);
    if (y.size() == 0) return;
    for (size_t level = 0; level < job.maps.size(); ++level) {
      gather(job, grids, level, y.as<S>(), context);
    }
    if (counts.present()) count_samples(job, grids, counts.as<S>(), context);
  });
}

}  // namespace ortops::cpu
