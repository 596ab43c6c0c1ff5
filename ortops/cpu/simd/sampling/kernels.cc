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
  SamplingKernels table{own::set_up_grids<T>,
                        own::place_piece<T>,
                        own::place_across<T>,
                        own::bound_pixel_points<T>,
                        own::place_pixel_points<T>,
                        own::point_taps<T>,
                        own::folded_taps<T>,
                        own::merged_taps<T>,
                        own::gather<T>,
                        own::scatter<T>,
                        own::dot<T>,
                        nullptr};
  if constexpr (own::kIsFloat<T>) table.sample_queue = own::sample_queue<S>;
  return table;
}

ORTOPS_COMPILE_FOR_EACH_TYPE(SamplingKernels);

}  // namespace ortops::cpu
