#include "cpu/simd/roi_pool/row_max.h"
#include "cpu/simd/roi_pool/window_mean.h"

namespace ortops::cpu {

template <class S, class T>
template <Isa>
RoiPoolKernels<S, T> RoiPoolKernels<S, T>::compiled_for() {
  namespace own = ORTOPS_ISA;
  return {own::max_packed<T>,   own::double_squares<T>, own::scatter_to_argmaxes<T>,
          own::max_in_place<S>, own::find_means<T>,     own::spread_means<T>};
}

ORTOPS_COMPILE_FOR_EACH_TYPE(RoiPoolKernels);

}  // namespace ortops::cpu
