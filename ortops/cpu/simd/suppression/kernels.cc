// The broad phase of suppression: which boxes are near enough to be worth an exact IoU.
#include "cpu/simd/suppression/kernels.h"

#include "cpu/simd/base/access.h"

namespace ortops::cpu {
using namespace ORTOPS_ISA;
namespace {

int64_t find_overlapping(const Envelopes& envelopes, int64_t query, float fraction, int64_t begin,
                         int64_t end, int64_t* found) {
  constexpr int kWidth = kLanes<float>;
  const Vec<float> left(envelopes.left[query]);
  const Vec<float> top(envelopes.top[query]);
  const Vec<float> right(envelopes.right[query]);
  const Vec<float> bottom(envelopes.bottom[query]);
  const Vec<float> area(envelopes.area[query]);
  int64_t count = 0;
  for (int64_t first = begin - begin % kWidth; first < end; first += kWidth) {
    const Vec<float> width =
        lesser(right, load(envelopes.right + first)) - greater(left, load(envelopes.left + first));
    const Vec<float> height =
        lesser(bottom, load(envelopes.bottom + first)) - greater(top, load(envelopes.top + first));
    const auto overlaps =
        lesser(height, width) >= 0 &&
        width * height >= load(envelopes.area + first) * fraction + area * fraction;
    for (uint64_t lanes = overlaps.mask(); lanes != 0; lanes &= lanes - 1) {
      const int64_t index = first + lowest_set_bit(lanes);
      found[count] = index;
      count += index >= begin && index < end ? 1 : 0;
    }
  }
  return count;
}

}  // namespace

template <Isa>
SuppressionKernels SuppressionKernels::compiled_for() {
  return {cpu::find_overlapping};
}

template SuppressionKernels SuppressionKernels::compiled_for<ORTOPS_ISA_ID>();

}  // namespace ortops::cpu
