// Deformable attention. The value is pixel-major already, so nothing is packed.
#include <algorithm>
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
      : levels_(size_t(ceil_div(job.attention.points, kMaxLanes))),
        zeros_(size_t(job.attention.channels)),
        operands_{job.attention,           levels_.data(),          job.value.as<S>(),
                  zeros_.data(),           reals<T>(job.locations), reals<T>(job.weights),
                  reals<T>(job.references)} {
    for (int64_t level = 0, k = 0; k < job.attention.points; ++level) {
      const auto [height, width, start, points] = job.levels[size_t(level)];
      for (const int64_t end = k + points; k < end; ++k) {
        PointLevels<T>& block = levels_[size_t(k / kMaxLanes)];
        const int64_t lane = k % kMaxLanes;
        block.width[lane] = T(width);
        block.height[lane] = T(height);
        block.last_x[lane] = last_pixel<T>(width);
        block.last_y[lane] = last_pixel<T>(height);
        block.points[lane] = T(points);
        block.row_step[lane] = uint32_t(width);
        block.start[lane] = uint32_t(start);
        block.level[lane] = level;
      }
    }
  }

  const AttentionOperands<S>& operands() const { return operands_; }
  int64_t blocks() const { return int64_t(levels_.size()); }

 private:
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

// Calls visit(first, end, step) for runs that cover the queries from `begin` to `end`. In an
// encoder, each pixel is a query that looks around itself. Down the columns of a band of rows,
// those find most of their pixels in the cache.
template <class Visit>
void in_cache_order(const AttentionJob& job, int64_t begin, int64_t end, const Visit& visit) {
  const Attention& attention = job.attention;
  if (attention.queries != attention.pixels) return visit(begin, end, 1);
  for (int64_t image = begin - begin % attention.queries; image < end; image += attention.queries) {
    for (const AttentionLevel& level : job.levels) {
      const int64_t width = level.width;
      const int64_t stop = lesser(image + level.start + level.height * width, end);
      const int64_t band = width * int64_t(costs().query_band_rows);
      for (int64_t top = greater(image + level.start, begin); top < stop; top += band) {
        const int64_t bottom = lesser(top + band, stop);
        for (int64_t row = top; row < lesser(top + width, bottom); ++row) visit(row, bottom, width);
      }
    }
  }
}

template <class S, class T = Compute<S>>
void attend_as(const AttentionJob& job, S* y, Context& context) {
  const Attention& attention = job.attention;
  const Plan<S> plan(job);
  const int64_t rows = attention.images * attention.queries;
  const int threads = threads_worth(attention, context);
  const int64_t run = ceil_div(rows, tasks_for(threads));
  const int64_t heads = greater<int64_t>(kMostTabledHeads / plan.blocks(), 1);
  run_workers(context, threads, ceil_div(rows, run), [&] {
    Scratch<PointReferences<T>> references(context, job.references.present() ? plan.blocks() : 0);
    // The lanes past the last point are computed with too.
    if (references.get()) std::fill_n(references.get(), plan.blocks(), PointReferences<T>{});
    return [&, references = std::move(references),
            taps = Scratch<PointTaps<S>>(context, heads * plan.blocks())](int64_t task) {
      in_cache_order(job, task * run, lesser((task + 1) * run, rows),
                     [&](int64_t first, int64_t end, int64_t step) {
                       kernels<AttentionKernels<S>>().attend(
                           plan.operands(), {first, end, 0, attention.heads, step},
                           {references.get(), taps.get(), heads}, y);
                     });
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
      in_cache_order(
          job, row, row + attention.queries, [&](int64_t first, int64_t end, int64_t step) {
            const AttentionPart part{first, end, head, lesser(head + heads, attention.heads), step};
            kernels<AttentionKernels<S>>().differentiate(plan.operands(), part, dy, targets);
          });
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
