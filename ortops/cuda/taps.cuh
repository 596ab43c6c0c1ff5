// Lists the taps of one bin, in one thread. `Sum` is the type in which weights and values add up.
#pragma once

#include "backend/jobs.h"
#include "cuda/pooling.cuh"

namespace ortops::cuda {

// A bin of more samples than this is summed in double.
constexpr int64_t kShortBin = kMostFloatTaps / 4;

// The four taps of a sample.
template <class T>
struct Corners {
  int32_t columns[2];
  int32_t rows[2];
  T weights[4];

  template <class Other>
  __device__ __forceinline__ bool shares_pixels(const Corners<Other>& other) const {
    return columns[0] == other.columns[0] && columns[1] == other.columns[1] &&
           rows[0] == other.rows[0] && rows[1] == other.rows[1];
  }

  // Takes the other's pixels, and adds its weights.
  template <class Other>
  __device__ __forceinline__ void join(const Corners<Other>& other) {
#pragma unroll
    for (int k = 0; k < 4; ++k) {
      columns[k % 2] = other.columns[k % 2];
      rows[k / 2] = other.rows[k / 2];
      weights[k] += other.weights[k];
    }
  }

  template <class Tap>
  __device__ __forceinline__ void emit(const Tap& tap) const {
#pragma unroll
    for (int k = 0; k < 4; ++k) tap(rows[k / 2], columns[k % 2], weights[k]);
  }
};

template <class T>
__device__ __forceinline__ Corners<T> corners_at(const MapAxes<T>& map, Point<T> point) {
  const AxisTaps<T> x = map.x.locate(point.x);
  const AxisTaps<T> y = map.y.locate(point.y);
  Corners<T> corners{{int32_t(x.low), int32_t(x.high)}, {int32_t(y.low), int32_t(y.high)}, {}};
  for_each_corner(
      y, x, [&](int row, int column, T weight) { corners.weights[2 * row + column] = weight; });
  return corners;
}

// Calls visit(point) for each sample of a bin that is on the map, and counts them.
template <class T, class Visit>
__device__ __forceinline__ int32_t for_each_sample(const RoiGrid<T>& grid, BinStart<T> start,
                                                   const MapAxes<T>& map, const Visit& visit) {
  int32_t kept = 0;
  for (int32_t p = 0; p < grid.v.count(); ++p) {
    const T v = start.v + grid.v.within(p);
    for (int32_t q = 0; q < grid.u.count(); ++q) {
      forget_loads();
      const T u = start.u + grid.u.within(q);
      const Point<T> point = grid.placement(u, v);
      if (!map.contain(point)) continue;
      visit(point);
      ++kept;
    }
  }
  return kept;
}

// Walks along one axis of an upright bin, and gives each pixel once, with the weight of all the
// samples that read it.
template <class T, class Sum>
class AxisWalk {
 public:
  __device__ __forceinline__ AxisWalk(const SampleAxis<T>& axis, T start, const MapAxis<T>& map)
      : axis_(axis), map_(map), start_(start), position_(start + axis.within(0)) {}

  __device__ __forceinline__ bool next() {
    bool found = owes_;
    ++pixel;
    weight = owed_;
    owed_ = 0;
    owes_ = false;
    for (; q_ < axis_.count(); position_ = start_ + axis_.within(++q_)) {
      forget_loads();
      if (!map_.contains(position_)) continue;
      const AxisTaps<T> taps = map_.locate(position_);
      if (found && int32_t(taps.low) != pixel) break;
      found = true;
      pixel = int32_t(taps.low);
      weight += taps.low_weight;
      owed_ += taps.high_weight;
      owes_ = owes_ || taps.high != taps.low;
    }
    return found;
  }

  int32_t pixel = 0;
  Sum weight = 0;

 private:
  const SampleAxis<T>& axis_;
  const MapAxis<T>& map_;
  T start_;
  T position_;  // Of sample q.
  int32_t q_ = 0;
  bool owes_ = false;  // Whether samples so far read the next pixel.
  Sum owed_ = 0;
};

// Calls tap(row, column, weight). `kScatters` says that each tap is added to a gradient by itself.
template <class Sum, bool kScatters, class T, class Tap>
__device__ __forceinline__ void for_each_tap(const RoiGrid<T>& grid, BinStart<T> start,
                                             const MapAxes<T>& map, bool rotated, const Tap& tap) {
  if (!rotated) {
    for (AxisWalk<T, Sum> rows(grid.v, start.v, map.y); rows.next();) {
      for (AxisWalk<T, Sum> columns(grid.u, start.u, map.x); columns.next();) {
        tap(rows.pixel, columns.pixel, rows.weight * columns.weight);
      }
    }
  } else if constexpr (!kScatters || std::is_same_v<Sum, T>) {
    for_each_sample(grid, start, map, [&](Point<T> point) { corners_at(map, point).emit(tap); });
  } else {
    // Adding many samples to one pixel of a gradient, one by one, would lose accuracy.
    Corners<Sum> run{};
    bool running = false;
    for_each_sample(grid, start, map, [&](Point<T> point) {
      const Corners<T> corners = corners_at(map, point);
      if (running && !corners.shares_pixels(run)) {
        run.emit(tap);
        run = {};
      }
      run.join(corners);
      running = true;
    });
    if (running) run.emit(tap);
  }
}

// How many taps `for_each_tap` can give for a bin.
template <class T>
__device__ __forceinline__ int64_t most_taps(const RoiGrid<T>& grid, const MapAxes<T>& map,
                                             bool rotated) {
  if (rotated || grid.samples() > kShortBin) return 4 * grid.samples();
  const auto along = [](const SampleAxis<T>& axis, const MapAxis<T>& pixels) {
    // In a box that is inside out, the walk can give a pixel again.
    const bool merges =
        axis.bin_size >= 0 && axis.bin_size + 2 < 2 * axis.steps && pixels.numbers_every_pixel();
    return merges ? rounded_up<int32_t>(axis.bin_size) + 2 : 2 * axis.count();
  };
  return along(grid.u, map.x) * along(grid.v, map.y);
}

}  // namespace ortops::cuda
