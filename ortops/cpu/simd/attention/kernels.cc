// Deformable attention. Taps are found with a point in each lane, and summed with a channel in
// each.
#include "cpu/simd/attention/kernels.h"

#include "cpu/simd/base/channel_sets.h"
#include "cpu/simd/base/reals.h"
#include "cpu/simd/sampling/zero_border.h"

namespace ortops::cpu {
using namespace ORTOPS_ISA;
namespace {

// A head usually has 32 channels.
constexpr int kSetVectors = kLanes<float> < 16 ? 4 : 2;

// Eight independent sums hide the latency of the multiply-add.
constexpr int kHeadsTogether = 8 / kSetVectors;

// A vector of a bundle's points, which start at `lane` of their `block` of the tables.
struct PointRun {
  int64_t first;  // Among all the points of the tensor.
  int count;
  int64_t block;
  int lane;

  ORTOPS_INLINE int64_t in_bundle() const { return block * kMaxLanes + lane; }
};

template <class T, class Visit>
ORTOPS_INLINE void for_each_run(const Attention& attention, int64_t row, int64_t head,
                                int64_t heads, const Visit& visit) {
  const int64_t first = (row * attention.heads + head) * attention.points;
  const int64_t points = heads * attention.points;
  for (int64_t k = 0; k < points; k += kLanes<T>) {
    visit(PointRun{first + k, int(lesser<int64_t>(points - k, kLanes<T>)), k / kMaxLanes,
                   int(k % kMaxLanes)});
  }
}

// The samples of a run of points.
template <class T>
class Samples {
 public:
  template <class S>
  ORTOPS_INLINE Samples(const AttentionOperands<S>& job, PointRun run,
                        const PointReferences<T>* references)
      : levels_(job.levels[run.block]),
        lane_(run.lane),
        size_{load(levels_.width + lane_), load(levels_.height + lane_)} {
    // The same points of the next query.
    const int64_t next = run.first + job.attention.heads * job.attention.points;
    prefetch(job.weights.data, next * job.weights.element_bytes());
    prefetch(job.locations.data, 2 * next * job.locations.element_bytes());
    prefetch(job.locations.data, (2 * next + kLanes<T>)*job.locations.element_bytes());
    Point<Vec<T>> at = load_points(job.locations, run.first, run.count);
    if (references != nullptr) {
      const auto placed = [&](int axis, Vec<T> offset, Vec<T> size) ORTOPS_LAMBDA {
        const PointReferences<T>& own = references[run.block];
        return job.attention.location(
            offset, {load(own.centre[axis] + lane_), load(own.side[axis] + lane_)}, size,
            load(levels_.points + lane_));
      };
      at = {placed(0, at.x, size_.x), placed(1, at.y, size_.y)};
    }
    row_ = attention_taps(at.y, size_.y);
    column_ = attention_taps(at.x, size_.x);
  }

  // Calls tap(corner, pixels, weight). A pixel that is off the map is kDropped.
  template <class Tap>
  ORTOPS_INLINE void for_each_tap(const Tap& tap) const {
    const auto start = Offsets<T>::load_unaligned(levels_.start + lane_);
    for_each_bordered_tap<T>(
        row_, column_, {load(levels_.last_x + lane_), load(levels_.last_y + lane_)},
        Offsets<T>::load_unaligned(levels_.row_step + lane_),
        [&](int corner, auto on_map, Offsets<T> pixel, Vec<T> weight) ORTOPS_LAMBDA {
          uint32_t pixels[kLanes<T>];
          select_index(on_map, pixel + start, Offsets<T>(kDropped)).store_unaligned(pixels);
          tap(corner, pixels, weight);
        });
  }

  ORTOPS_INLINE PointGradient<Vec<T>> gradient(const Vec<T> (&dots)[4], Vec<T> weight) const {
    return point_gradient(dots, row_, column_, weight, size_);
  }

 private:
  const PointLevels<T>& levels_;
  int lane_;
  Point<Vec<T>> size_;
  AxisTaps<Vec<T>> row_;
  AxisTaps<Vec<T>> column_;
};

template <class S, class T>
void spread_references(const AttentionOperands<S>& job, int64_t row, PointReferences<T>* to) {
  const int64_t points = job.bundle_heads * job.attention.points;
  for (int64_t k = 0; k < points; k += kLanes<T>) {
    const auto lane = int(k % kMaxLanes);
    const Vec<T> levels = load(job.levels[k / kMaxLanes].level + lane);
    Reference<Vec<T>> along[2] = {{0, 0}, {0, 0}};
    for (int64_t level = 0; level < job.attention.reference_levels; ++level) {
      const auto is_on = levels >= T(level);
      for (int axis = 0; axis < 2; ++axis) {
        const Reference<T> own = job.attention.reference(job.references, row, level, axis);
        along[axis] = {xsimd::select(is_on, Vec<T>(own.centre), along[axis].centre),
                       xsimd::select(is_on, Vec<T>(own.side), along[axis].side)};
      }
    }
    for (int axis = 0; axis < 2; ++axis) {
      store(to[k / kMaxLanes].centre[axis] + lane, along[axis].centre);
      store(to[k / kMaxLanes].side[axis] + lane, along[axis].side);
    }
  }
}

// With these, the sums need neither a branch nor a multiplication.
template <class T, class S>
ORTOPS_INLINE void store_addresses(uint64_t* to, const uint32_t* pixels, const uint32_t* channels,
                                   const S* first, int64_t stride, const S* zeros) {
  using Addresses = Vec<uint64_t>;
  unroll<kLanes<T> / kLanes<uint64_t>>([&](auto part) ORTOPS_LAMBDA {
    const Addresses numbers = load_widened(pixels + part * kLanes<uint64_t>);
    store(to + part * kLanes<uint64_t>,
          xsimd::select(numbers == kDropped, Addresses(reinterpret_cast<uintptr_t>(zeros)),
                        ((numbers * stride + load_widened(channels + part * kLanes<uint64_t>))
                         << bit_width(sizeof(S) / 2)) +
                            reinterpret_cast<uintptr_t>(first)));
  });
}

// It writes whole vectors.
template <class S, class T>
void take_softmax(const AttentionOperands<S>& job, int64_t row, int64_t head, T* shares) {
  const auto for_each_logits = [&](const auto& visit) ORTOPS_LAMBDA {
    for_each_run<T>(job.attention, row, head, 1, [&](PointRun run) ORTOPS_LAMBDA {
      visit(shares + run.in_bundle(),
            xsimd::select(first_lanes<T>(run.count), load_reals(job.weights, run.first, run.count),
                          Vec<T>(-T(INFINITY))));
    });
  };
  Vec<T> largest(lowest_finite<T>());
  for_each_logits([&](T* /*to*/, Vec<T> logits)
                      ORTOPS_LAMBDA { largest = greater(largest, logits); });
  largest = xsimd::reduce_max(largest);
  Vec<T> total(0);
  for_each_logits([&](T* to, Vec<T> logits) ORTOPS_LAMBDA {
    const Vec<T> power = xsimd::exp(logits - largest);
    total += power;
    store(to, power);
  });
  const T factor = 1 / xsimd::reduce_add(total);
  for_each_logits([&](T* to, Vec<T> /*logits*/) ORTOPS_LAMBDA { store(to, load(to) * factor); });
}

template <class S, class T = Compute<S>>
void find_taps(const AttentionOperands<S>& job, int64_t row, int64_t head, int64_t heads,
               const S* pixels, AttentionTables<T> tables) {
  const Attention& attention = job.attention;
  for (int64_t k = 0; attention.softmax && k < heads; ++k) {
    take_softmax(job, row, head + k, tables.shares + k * attention.points);
  }
  for_each_run<T>(attention, row, head, heads, [&](PointRun run) ORTOPS_LAMBDA {
    const Vec<T> share = attention.softmax ? load_first(tables.shares + run.in_bundle(), run.count)
                                           : load_reals(job.weights, run.first, run.count);

    Samples<T>(job, run, tables.references)
        .for_each_tap([&](int corner, const uint32_t* numbers, Vec<T> weight) ORTOPS_LAMBDA {
          const int64_t at = corner * tables.taps.stride + run.in_bundle();
          store(tables.taps.weights + at, weight * share);
          store_addresses<T>(tables.taps.addresses + at, numbers,
                             job.levels[run.block].channel + run.lane, pixels,
                             attention.heads * attention.channels, job.zeros);
        });
  });
}

// The pixels of one head fall into a few sets of the L1 cache, so several heads take turns. `first`
// counts within the bundle, whose output is `y`.
template <int kHeads, class Set, class S, class T = Compute<S>>
void sum_taps(Set set, int64_t channel, const Attention& attention, int64_t first,
              PointTaps<T> taps, S* y) {
  constexpr int kCount = Set::kCount;
  Vec<T> sums[kHeads][kCount];
  unroll<kHeads * kCount>([&](auto k) ORTOPS_LAMBDA { sums[k / kCount][k % kCount] = Vec<T>(0); });
  const int64_t points = attention.points;
  for (int64_t point = first * points; point < (first + 1) * points; ++point) {
    const uint64_t* addresses = taps.addresses + point;
    const T* weights = taps.weights + point;
    unroll<4>([&](auto corner) ORTOPS_LAMBDA {
      if (corner > 0) advance(addresses, taps.stride), advance(weights, taps.stride);
      unroll<kHeads>([&](auto head) ORTOPS_LAMBDA {
        // NOLINTNEXTLINE(performance-no-int-to-ptr)
        const S* const pixel = reinterpret_cast<const S*>(addresses[head * points]) + channel;
        const Vec<T> weight(weights[head * points]);
        unroll<kCount>([&](auto k) ORTOPS_LAMBDA {
          sums[head][k] = xsimd::fma(weight, set.read(pixel, k), sums[head][k]);
        });
      });
    });
  }
  unroll<kHeads * kCount>([&](auto k) ORTOPS_LAMBDA {
    S* const to = y + (first + k / kCount) * attention.channels + channel;
    prefetch(to, (attention.heads * attention.channels + k % kCount * kLanes<T>)*sizeof(S));
    set.write(to, k % kCount, sums[k / kCount][k % kCount]);
  });
}

template <class S, class T = Compute<S>>
void attend(const AttentionOperands<S>& operands, AttentionPart part, AttentionTables<T> tables,
            S* y) {
  const AttentionOperands<S> job = operands;  // A copy, which the stores below cannot alias.
  const Attention& attention = job.attention;
  const int64_t stride = attention.heads * attention.channels;
  for (int64_t row = part.first_row; row < part.end_row; ++row) {
    if (tables.references != nullptr) spread_references(job, row, tables.references);
    const S* const image = job.value + row / attention.queries * attention.pixels * stride;
    for (int64_t head = part.first_head; head < part.end_head; head += job.bundle_heads) {
      const int64_t heads = lesser(job.bundle_heads, part.end_head - head);
      find_taps(job, row, head, heads, image + head * attention.channels, tables);
      S* const to = y + row * stride + head * attention.channels;
      for_each_packed_set<T, kSetVectors>(
          attention.channels, [&](auto set, int64_t channel) ORTOPS_LAMBDA {
            int64_t k = 0;
            for (; k + kHeadsTogether <= heads; k += kHeadsTogether) {
              sum_taps<kHeadsTogether>(set, channel, attention, k, tables.taps, to);
            }
            for (; k < heads; ++k) sum_taps<1>(set, channel, attention, k, tables.taps, to);
          });
    }
  }
}

// One head's channels of the value, of its gradient, and of the output's.
template <class S, class T = Compute<S>>
struct HeadGradient {
  const S* value;
  T* value_gradient;  // May be null.
  const S* dy;
  int64_t stride;
  int64_t channels;

  // Asking for all of a run's pixels at once lets their misses overlap.
  ORTOPS_INLINE void fetch(const uint32_t* pixels, int count) const {
    for (int lane = 0; lane < count; ++lane) {
      const int64_t at = (pixels[lane] == kDropped ? 0 : pixels[lane]) * stride;
      unroll<2>([&](auto line) ORTOPS_LAMBDA {
        prefetch(value + at, line * 64);
        prefetch(value_gradient, at * sizeof(T) + line * 64);
      });
    }
  }

  // Adds to the gradients of the pixels. Returns the product of each with the output's gradient.
  Vec<T> visit(const uint32_t* pixels, const T* weights, int count) const {
    Vec<T> products[kLanes<T>];
    for (Vec<T>& product : products) product = Vec<T>(0);
    for_each_packed_set<T, kSetVectors>(channels, [&](auto set, int64_t channel) ORTOPS_LAMBDA {
      constexpr int kCount = decltype(set)::kCount;
      Vec<T> shares[kCount];
      unroll<kCount>([&](auto k) ORTOPS_LAMBDA { shares[k] = set.read(dy + channel, k); });
      for (int lane = 0; lane < count; ++lane) {
        if (pixels[lane] == kDropped) continue;
        const int64_t at = pixels[lane] * stride + channel;
        unroll<kCount>([&](auto k) ORTOPS_LAMBDA {
          products[lane] = xsimd::fma(shares[k], set.read(value + at, k), products[lane]);
        });
        if (value_gradient == nullptr) continue;
        T* const to = value_gradient + at;
        const Vec<T> weight(weights[lane]);
        unroll<kCount>([&](auto k) ORTOPS_LAMBDA {
          set.write(to, k, xsimd::fma(weight, shares[k], set.read(to, k)));
        });
      }
    });
    // xsimd's haddp gives another order with AVX-512.
    transpose<T>(products);
    unroll<kLanes<T> - 1>([&](auto k) ORTOPS_LAMBDA { products[0] += products[k + 1]; });
    return products[0];
  }
};

template <class S, class T = Compute<S>>
ORTOPS_INLINE void differentiate_run(const AttentionOperands<S>& job, PointRun run,
                                     const HeadGradient<S>& head, AttentionTargets<T> targets) {
  const Samples<T> samples(job, run, nullptr);
  const Vec<T> share = load_reals(job.weights, run.first, run.count);
  uint32_t pixels[4][kLanes<T>];
  T weights[4][kLanes<T>];
  samples.for_each_tap([&](int corner, const uint32_t* numbers, Vec<T> weight) ORTOPS_LAMBDA {
    memcpy(pixels[corner], numbers, sizeof pixels[corner]);
    store(weights[corner], weight * share);
    head.fetch(pixels[corner], run.count);
  });
  Vec<T> dots[4];
  for (int corner = 0; corner < 4; ++corner) {
    dots[corner] = head.visit(pixels[corner], weights[corner], run.count);
  }
  const PointGradient<Vec<T>> gradient = samples.gradient(dots, share);
  if (targets.weights != nullptr)
    store_first(targets.weights + run.first, gradient.weight, run.count);
  if (targets.locations == nullptr) return;
  T* const to = targets.locations + 2 * run.first;
  const auto [x, y] = gradient.location;
  store_first(to, xsimd::zip_lo(x, y), lesser(2 * run.count, kLanes<T>));
  const int rest = 2 * run.count - kLanes<T>;
  if (rest > 0) store_first(to + kLanes<T>, xsimd::zip_hi(x, y), rest);
}

template <class S, class T = Compute<S>>
void differentiate(const AttentionOperands<S>& operands, AttentionPart part, const S* dy,
                   AttentionTargets<T> targets) {
  const AttentionOperands<S> job = operands;
  const Attention& attention = job.attention;
  const int64_t stride = attention.heads * attention.channels;
  for (int64_t row = part.first_row; row < part.end_row; ++row) {
    const int64_t image = row / attention.queries * attention.pixels * stride;
    for (int64_t head = part.first_head; head < part.end_head; ++head) {
      const int64_t channel = head * attention.channels;
      const HeadGradient<S> own{
          job.value + image + channel,
          targets.value != nullptr ? targets.value + image + channel : nullptr,
          dy + row * stride + channel, stride, attention.channels};
      for_each_run<T>(attention, row, head, 1, [&](PointRun run) ORTOPS_LAMBDA {
        differentiate_run(job, run, own, targets);
      });
    }
  }
}

}  // namespace

template <class S, class T>
template <Isa>
AttentionKernels<S, T> AttentionKernels<S, T>::compiled_for() {
  return {cpu::attend<S>, cpu::differentiate<S>};
}

ORTOPS_COMPILE_FOR_EACH_TYPE(AttentionKernels);

}  // namespace ortops::cpu
