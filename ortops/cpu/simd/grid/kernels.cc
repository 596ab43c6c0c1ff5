// Grid sampling, with a point in each lane.
#include "cpu/simd/grid/kernels.h"

#include "cpu/simd/base/reals.h"
#include "cpu/simd/sampling/plane_sampler.h"

namespace ortops::cpu {
using namespace ORTOPS_ISA;
namespace {

constexpr int64_t kAheadPoints = 256;
constexpr int64_t kAheadRows = 12;

// Calls visit(index, values) for each vector of points. Lanes past the end repeat its first.
template <class T, class Visit>
ORTOPS_INLINE void for_each_vector(const GridRun<T>& run, const Visit& visit) {
  for (int64_t k = 0; k < run.count; k += kLanes<T>) {
    Point<Vec<T>> values = load_points(run.grid, run.first + k, run.count - k);
    const int64_t ahead = (run.first + k + kAheadPoints) * 2 * run.grid.element_bytes();
    prefetch(run.grid.data, ahead);
    prefetch(run.grid.data, ahead + sizeof(Vec<T>));
    if (run.count - k < kLanes<T>) {
      const auto real = first_lanes<T>(int(run.count - k));
      values = {xsimd::select(real, values.x, Vec<T>(run.grid[2 * (run.first + k)])),
                xsimd::select(real, values.y, Vec<T>(run.grid[2 * (run.first + k) + 1]))};
    }
    visit(k, values);
  }
}

template <int kSide, class T>
Extent<T> bound_rows(const GridRun<T>& shared) {
  const GridRun<T> run = shared;
  Extent<Vec<T>> rows{Vec<T>(-lowest_finite<T>()), Vec<T>(-1)};
  for_each_vector(run, [&](int64_t /*index*/, Point<Vec<T>> values) ORTOPS_LAMBDA {
    for (const Vec<T> row : run.y.template stencil<kSide>(values.y).pixels) {
      const auto on_map = is_pixel(row, Vec<T>(run.y.last()));
      rows = {xsimd::select(on_map, lesser(rows.low, row), rows.low),
              xsimd::select(on_map, greater(rows.high, row), rows.high)};
    }
  });
  return {xsimd::reduce_min(rows.low), xsimd::reduce_max(rows.high)};
}

template <int kSide, class T>
bool find_taps(const GridRun<T>& shared, const PixelIndex& shared_index, TapTable<T>& table) {
  // Copies, which the stores below cannot alias.
  const GridRun<T> run = shared;
  const PixelIndex index = shared_index;
  xsimd::batch_bool<T> all_on_map(true);
  for_each_vector(run, [&](int64_t bin, Point<Vec<T>> values) ORTOPS_LAMBDA {
    const auto rows = run.y.template stencil<kSide>(values.y);
    const auto columns = run.x.template stencil<kSide>(values.x);
    store(table.seeds + bin, nan_or_zero(values));
    unroll<kSide * kSide>([&](auto tap) ORTOPS_LAMBDA {
      constexpr int kRow = tap / kSide;
      constexpr int kColumn = tap % kSide;
      const Line<T> row = line_at<T>(rows.pixels[kRow], Vec<T>(run.y.last()), index.row_step);
      const Line<T> column =
          line_at<T>(columns.pixels[kColumn], Vec<T>(run.x.last()), index.column_step);
      const auto on_map = row.on_map && column.on_map;
      all_on_map = all_on_map && on_map;
      const int64_t at = tap * kPieceBins + bin;
      select_index(on_map, wrapped<T>(index, row.offset + column.offset + index.origin),
                   Offsets<T>(kDropped))
          .store_unaligned(table.pixels + at);
      store(table.weights + at, rows.weights[kRow] * columns.weights[kColumn]);
    });
  });
  return !xsimd::all(all_on_map);
}

template <int kSide, bool kInPairs, class S, class T = Compute<S>>
void sample_piece(const GridRun<T>& run, uint32_t width, Planes<S> planes) {
  // All the geometry comes first, so that no read has to wait for it.
  PlaneSampler<T, kSide, kInPairs> samplers[kPieceBins / kLanes<T>];
  Vec<T> seeds[kPieceBins / kLanes<T>];
  bool is_far[kPieceBins / kLanes<T>];
  for_each_vector(run, [&](int64_t index, Point<Vec<T>> values) ORTOPS_LAMBDA {
    const int64_t k = index / kLanes<T>;
    seeds[k] = nan_or_zero(values);
    // Where a mask is pasted into an image, that is most points.
    is_far[k] = xsimd::all(run.x.is_far(values.x) || run.y.is_far(values.y));
    if (is_far[k]) return;
    samplers[k].place(run.y.template stencil<kSide>(values.y),
                      run.x.template stencil<kSide>(values.x), {run.x.last(), run.y.last()}, width);
  });
  for (int64_t c = 0; c < planes.channels; ++c) {
    const S* const plane = planes.x.data + c * planes.x.stride;
    S* to = planes.y.data + c * planes.y.stride;
    for (int64_t k = 0, left = run.count; left > 0; ++k, left -= kLanes<T>, to += kLanes<T>) {
      const Vec<T> values = is_far[k] ? seeds[k] : samplers[k].sample(plane, width, seeds[k]);
      // A warp moves down the map. The hardware does not see that if its points are jittered.
      if (!is_far[k])
        prefetch(plane + samplers[k].first_pixel(), kAheadRows * width * int64_t{sizeof(S)});
      left >= kLanes<T> ? store(to, values) : store_first(to, values, int(left));
      prefetch(to, kAheadPoints * sizeof(S));
    }
  }
}

template <int kSide, class S, class T = Compute<S>>
void sample_in_place(const GridRun<T>& shared, uint32_t width, Planes<S> planes) {
  GridRun<T> run = shared;
  with_pairing<T, kSide>(width, [&](auto in_pairs) ORTOPS_LAMBDA {
    for (int64_t left = shared.count; left > 0; left -= kPieceBins) {
      run.count = lesser<int64_t>(left, kPieceBins);
      sample_piece<kSide, in_pairs>(run, width, planes);
      run.first += run.count;
      planes.y.data += run.count;
    }
  });
}

template <int kSide, class S, class T = Compute<S>>
StencilKernels<S> with_side() {
  return {bound_rows<kSide, T>, find_taps<kSide, T>, sample_in_place<kSide, S>, kSide * kSide};
}

}  // namespace

template <class S>
template <Isa>
GridKernels<S> GridKernels<S>::compiled_for() {
  return {{with_side<2, S>(), with_side<1, S>(), with_side<4, S>()}};
}

ORTOPS_COMPILE_FOR_EACH_TYPE(GridKernels);

}  // namespace ortops::cpu
