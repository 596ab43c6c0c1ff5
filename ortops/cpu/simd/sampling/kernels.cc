#include "cpu/simd/sampling/kernels.h"
#include "cpu/simd/sampling/bin_starts.h"
#include "cpu/simd/sampling/gather.h"
#include "cpu/simd/sampling/merged_taps.h"
#include "cpu/simd/sampling/pixel_points.h"
#include "cpu/simd/sampling/queue_sampler.h"

namespace ortops::cpu {

template <class S, class T>
template <Isa>
SamplingKernels<S, T> SamplingKernels<S, T>::compiled_for() {
  namespace own = ORTOPS_ISA;
  SamplingKernels table{};
  table.sincos = own::sincos;
  table.place_bins = own::place_bins<T>;
  table.bound_pixel_points = own::bound_pixel_points<T>;
  table.place_pixel_points = own::place_pixel_points<T>;
  table.point_taps = own::point_taps<T>;
  table.folded_taps = own::folded_taps<T>;
  table.merged_taps = own::merged_taps<T>;
  table.gather = own::gather<T>;
  table.scatter = own::scatter<T>;
  table.dot = own::dot<T>;
  if constexpr (own::kIsFloat<T>) {
    table.queue_bins = own::queue_bins;
    table.sample_queue = own::sample_queue<S>;
  }
  return table;
}

ORTOPS_COMPILE_FOR_EACH_TYPE(SamplingKernels);

}  // namespace ortops::cpu
