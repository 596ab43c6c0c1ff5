// Deformable attention. The value is pixel-major already, so nothing is packed.

#include <numeric>
#include <vector>

#include "cpu/cpu_backend.h"
#include "cpu/parallel.h"
#include "cpu/simd/attention/kernels.h"

namespace ortops::cpu {
namespace {

// What the threads share.
template <class S, class T = Compute<S>>
class Plan {
 public:
  explicit Plan(const AttentionJob& job)
      : heads_(
            lesser(job.attention.heads, 4 * greater<int64_t>(kMaxLanes / job.attention.points, 1))),
        levels_(size_t(ceil_div(heads_ * job.attention.points, kMaxLanes))),
        zeros_(size_t(job.attention.channels)),
        operands_{job.attention,         heads_,
                  levels_.data(),        job.value.as<S>(),
                  zeros_.data(),         reals<T>(job.locations),
                  reals<T>(job.weights), reals<T>(job.references)} {
    for (size_t index = 0, k = 0; index < size_t(heads_) * job.levels.size(); ++index) {
      const size_t level = index % job.levels.size();
      const auto [height, width, start, points] = job.levels[level];
      for (const size_t end = k + size_t(points); k < end; ++k) {
        PointLevels<T>& block = levels_[k / kMaxLanes];
        const size_t lane = k % kMaxLanes;
        block.width[lane] = T(width);
        block.height[lane] = T(height);
        block.last_x[lane] = last_pixel<T>(width);
        block.last_y[lane] = last_pixel<T>(height);
        block.points[lane] = T(points);
        block.level[lane] = T(level);
        block.row_step[lane] = uint32_t(width);
        block.start[lane] = uint32_t(start);
        block.channel[lane] = uint32_t(index / job.levels.size() * zeros_.size());
      }
    }
  }

  const AttentionOperands<S>& operands() const { return operands_; }
  int64_t blocks() const { return int64_t(levels_.size()); }

 private:
  int64_t heads_;  // Of a bundle: four, or as many as fill four vectors.
  std::vector<PointLevels<T>> levels_;
  std::vector<S> zeros_;
  AttentionOperands<S> operands_;
};

int threads_worth(const Attention& attention, const Context& context) {
  const double points =
      double(attention.images * attention.queries * attention.heads) * double(attention.points);
  const auto vectors = double(ceil_div(attention.channels, kMaxLanes));
  return threads_for(points * vectors * costs().attended_vector_cycles, context);
}

template <class S, class T = Compute<S>>
void attend_as(const AttentionJob& job, S* y, Context& context) {
  const Attention& attention = job.attention;
  const Plan<S> plan(job);
  const int64_t rows = attention.images * attention.queries;
  const int threads = threads_worth(attention, context);
  const int64_t run = ceil_div(rows, tasks_for(threads));
  const int64_t points = plan.blocks() * kMaxLanes;
  run_workers(context, threads, ceil_div(rows, run), [&] {
    return [&,
            references =
                Scratch<PointReferences<T>>(context, job.references.present() ? plan.blocks() : 0),
            shares = Scratch<T>(context, attention.softmax ? points + kMaxLanes : 0),
            addresses = Scratch<uint64_t>(context, 4 * points),
            weights = Scratch<T>(context, 4 * points)](int64_t task) {
      const AttentionPart part{task * run, lesser((task + 1) * run, rows), 0, attention.heads};
      const AttentionTables<T> tables{
          references.get(), shares.get(), {addresses.get(), weights.get(), points}};
      kernels<AttentionKernels<S>>().attend(plan.operands(), part, tables, y);
    };
  });
}

// A head of an image belongs to one thread, which takes the queries in order: there are no atomics,
// and the sums are the same for any thread count.
template <class S, class T = Compute<S>>
void differentiate_as(const AttentionJob& job, const S* dy, const AttentionGradients& gradients,
                      Context& context) {
  const Attention& attention = job.attention;
  const Plan<S> plan(job);
  const AttentionTargets<T> targets{gradients.value.as<T>(), gradients.locations.as<T>(),
                                    gradients.weights.as<T>()};
  const int threads = threads_worth(attention, context);
  const int64_t shares = threads / std::gcd(attention.images, int64_t{threads});
  const int64_t heads = ceil_div(attention.heads, shares);
  const int64_t parts = ceil_div(attention.heads, heads);
  run_workers(context, threads, attention.images * parts, [&] {
    return [&](int64_t task) {
      const int64_t row = task / parts * attention.queries;
      const int64_t head = task % parts * heads;
      const AttentionPart part{row, row + attention.queries, head,
                               lesser(head + heads, attention.heads)};
      kernels<AttentionKernels<S>>().differentiate(plan.operands(), part, dy, targets);
    };
  });
}

}  // namespace

void CpuBackend::attend(const AttentionJob& job, const Tensor& y, Context& context) const {
  if (y.size() == 0 || job.attention.reads_nothing()) return fill_with_zeros(y, context);
  with_float_type(y.dtype,
                  [&](auto element) { attend_as(job, y.as<decltype(element)>(), context); });
}

void CpuBackend::attend_backward(const AttentionJob& job, const Tensor& dy,
                                 const AttentionGradients& gradients, Context& context) const {
  fill_with_zeros(gradients.value, context);
  if (dy.size() == 0 || job.attention.reads_nothing()) {
    fill_with_zeros(gradients.locations, context);
    return fill_with_zeros(gradients.weights, context);
  }
  with_float_type(dy.dtype, [&](auto element) {
    differentiate_as(job, dy.as<decltype(element)>(), gradients, context);
  });
}

}  // namespace ortops::cpu
