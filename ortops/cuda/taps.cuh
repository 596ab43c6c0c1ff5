// Lists the taps of one bin, in one thread. `Sum` is the type in which weights and values add up.
#pragma once

#include "backend/jobs.h"
#include "cuda/tasks.cuh"

namespace ortops::cuda {

// A bin of more samples than this is summed in double.
constexpr int64_t kShortBin = 64;

// The four taps of a sample.
template <class T, class Sum = T>
struct Corners {
  int32_t columns[2];
  int32_t rows[2];
  Sum weights[4];

  Corners() = default;
  __device__ __forceinline__ Corners(const MapAxes<T>& map, Point<T> point) {
    const AxisTaps<T> x = map.x.locate(point.x);
    const AxisTaps<T> y = map.y.locate(point.y);
    columns[0] = int32_t(x.low);
    columns[1] = int32_t(x.high);
    rows[0] = int32_t(y.low);
    rows[1] = int32_t(y.high);
    for_each_corner(y, x,
                    [&](int row, int column, T weight) { weights[2 * row + column] = weight; });
  }

  __device__ __forceinline__ bool shares_pixels(const Corners& other) const {
    return columns[0] == other.columns[0] && columns[1] == other.columns[1] &&
           rows[0] == other.rows[0] && rows[1] == other.rows[1];
  }

  template <class Tap>
  __device__ __forceinline__ void emit(const Tap& tap) const {
#pragma unroll
    for (int k = 0; k < 4; ++k) tap(rows[k / 2], columns[k % 2], weights[k]);
  }
};

// Calls visit(point) for each sample of a bin that is on the map, and counts them.
template <class T, class Visit>
__device__ __forceinline__ int32_t for_each_sample(const RoiGrid<T>& grid, BinStart<T> start,
                                                   const MapAxes<T>& map, const Visit& visit) {
  int32_t kept = 0;
  for (int32_t p = 0; p < grid.v.count(); ++p) {
    const T v = start.v + grid.v.within(p);
    for (int32_t q = 0; q < grid.u.count(); ++q) {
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
      : axis_(axis), map_(map), start_(start) {
    find_sample();
  }

  __device__ __forceinline__ bool next() {
    if (!owes_ && q_ == axis_.count()) return false;
    pixel = owes_ ? pixel + 1 : int32_t(taps_.low);
    weight = owed_;
    owed_ = 0;
    owes_ = false;
    for (; q_ < axis_.count() && int32_t(taps_.low) == pixel; ++q_, find_sample()) {
      weight += taps_.low_weight;
      owed_ += taps_.high_weight;
      owes_ = owes_ || taps_.high != taps_.low;
    }
    return true;
  }

  int32_t pixel = 0;
  Sum weight = 0;

 private:
  __device__ __forceinline__ void find_sample() {
    for (; q_ < axis_.count(); ++q_) {
      const T position = start_ + axis_.within(q_);
      if (!map_.contains(position)) continue;
      taps_ = map_.locate(position);
      return;
    }
  }

  const SampleAxis<T>& axis_;
  const MapAxis<T>& map_;
  T start_;
  int32_t q_ = 0;
  AxisTaps<T> taps_{};
  bool owes_ = false;  // Whether samples so far read the next pixel.
  Sum owed_ = 0;
};

// Calls tap(row, column, weight).
template <class Sum, bool kRotated, class T, class Tap>
__device__ __forceinline__ void for_each_tap(const RoiGrid<T>& grid, BinStart<T> start,
                                             const MapAxes<T>& map, const Tap& tap) {
  if constexpr (!kRotated) {
    for (AxisWalk<T, Sum> rows(grid.v, start.v, map.y); rows.next();) {
      for (AxisWalk<T, Sum> columns(grid.u, start.u, map.x); columns.next();) {
        tap(rows.pixel, columns.pixel, rows.weight * columns.weight);
      }
    }
  } else if constexpr (std::is_same_v<Sum, T>) {
    for_each_sample(grid, start, map, [&](Point<T> point) { Corners<T>(map, point).emit(tap); });
  } else {
    // Adding many samples to one pixel of a gradient, one by one, would lose accuracy.
    Corners<T, Sum> run{};
    bool running = false;
    for_each_sample(grid, start, map, [&](Point<T> point) {
      Corners<T, Sum> corners(map, point);
      if (running && corners.shares_pixels(run)) {
#pragma unroll
        for (int k = 0; k < 4; ++k) corners.weights[k] += run.weights[k];
      } else if (running) {
        run.emit(tap);
      }
      run = corners;
      running = true;
    });
    if (running) run.emit(tap);
  }
}

// A thread's channels of one map.
template <class E>
struct Planes {
  E* data;
  int64_t width;
  int64_t pixel_stride;
  int64_t channel_stride;

  __device__ __forceinline__ E* pixel(int32_t row, int32_t column) const {
    return data + (row * width + column) * pixel_stride;
  }
};

// Where each image counts as one RoI.
template <class E>
__device__ __forceinline__ Planes<E> planes_of(const MapLayout& layout, const Task& task, E* map) {
  return {map + layout.offset(task.roi, task.first_channel, 0), layout.width, layout.pixel_stride,
          layout.channel_stride};
}

// Adds a weighted pixel to each channel's sum. It is no closure, because nvcc 13.0 takes the map
// for local memory if one holds a pointer to it beside a reference to the sums.
template <class S, class Sum>
__device__ __forceinline__ void gather(Sum (&sums)[kChannels], Sum weight,
                                       const Planes<const S>& planes, int32_t row, int32_t column,
                                       const Task& task) {
  const S* values = planes.pixel(row, column);
  for_each_channel(task, [&](int k) {
    using std::fma;
    sums[k] = fma(weight, Sum(widen(values[k * planes.channel_stride])), sums[k]);
  });
}

// Its transpose, which adds each channel's weighted share to a pixel.
template <class T>
__device__ __forceinline__ void scatter(const T (&shares)[kChannels], T weight,
                                        const Planes<T>& planes, int32_t row, int32_t column,
                                        const Task& task) {
  T* pixel = planes.pixel(row, column);
  for_each_channel(
      task, [&](int k) { atomicAdd(pixel + k * planes.channel_stride, weight * shares[k]); });
}

}  // namespace ortops::cuda
