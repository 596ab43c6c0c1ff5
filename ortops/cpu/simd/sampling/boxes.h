// Reads and turns boxes, and sets up their grids, with one in each lane.
#pragma once

#include "cpu/simd/base/access.h"
#include "cpu/simd/sampling/kernels.h"

namespace ortops::cpu::ORTOPS_ISA {

// In double, so that the results round to the nearest float.
template <class T>
ORTOPS_INLINE Placement<Vec<T>> placements(Vec<T> cx, Vec<T> cy, Vec<T> radians) {
  double angles[kLanes<T>];
  double sines[kLanes<T>];
  double cosines[kLanes<T>];
  radians.store_unaligned(angles);
  for (int at = 0; at < kLanes<T>; at += kLanes<double>) {
    // xsimd reduces a huge angle with code whose behaviour is undefined.
    const auto is_small = xsimd::abs(load(angles + at)) <= 60;
    const auto [sine, cosine] =
        xsimd::sincos(xsimd::select(is_small, load(angles + at), Vec<double>(0)));
    store(sines + at, sine);
    store(cosines + at, cosine);
    for (uint64_t lanes = (!is_small).mask(); lanes != 0; lanes &= lanes - 1) {
      const int lane = at + lowest_set_bit(lanes);
      sines[lane] = sin(angles[lane]);
      cosines[lane] = cos(angles[lane]);
    }
  }
  return {Vec<T>::load_unaligned(cosines), Vec<T>::load_unaligned(sines), cx, cy};
}

// Calls body(b, field) for each vector of boxes from `first` + b on, where field(k) is their column
// k. Lanes past the last box repeat it.
template <class T, class Body>
ORTOPS_INLINE void for_each_box(Reals<T> boxes, int columns, int64_t first, int count,
                                const Body& body) {
  specialise(boxes.is_half, [&](auto is_half) {
    for (int b = 0; b < count; b += kLanes<T>) {
      specialise(b + kLanes<T> <= count, [&](auto full) ORTOPS_LAMBDA {
        body(b, [&](int column) ORTOPS_LAMBDA {
          return from_lanes<T>([&](int lane) ORTOPS_LAMBDA {
            const int64_t row = first + b + (full ? lane : lesser(lane, count - 1 - b));
            return Reals<T>{boxes.data, is_half}[row * columns + column];
          });
        });
      });
    }
  });
}

// Turns a grid for each lane into a grid of vectors, or back. Vector `lane` of each tile is read
// from from(lane, first field), and written to to(lane, first field).
template <class T, class From, class To>
ORTOPS_INLINE void transpose_grids(const From& from, const To& to) {
  static_assert(sizeof(RoiGrid<T>) == kMaxLanes * sizeof(T));
  unroll<kMaxLanes / kLanes<T>>([&](auto part) ORTOPS_LAMBDA {
    Vec<T> tile[kLanes<T>];
    unroll<kLanes<T>>([&](auto lane) ORTOPS_LAMBDA {
      memcpy(&tile[lane].data, from(lane, part * kLanes<T>), sizeof tile[0]);
    });
    transpose<T>(tile);
    unroll<kLanes<T>>([&](auto lane) ORTOPS_LAMBDA {
      memcpy(to(lane, part * kLanes<T>), &tile[lane].data, sizeof tile[0]);
    });
  });
}

template <class T>
bool set_up_grids(const Sampling& shared_sampling, Reals<T> rois, int64_t first_row, int count,
                  const T* scales, int64_t images, RoiGrid<T>* grids) {
  const Sampling sampling = shared_sampling;
  xsimd::batch_bool<T> valid(true);
  for_each_box(rois, sampling.rotated() ? 6 : 5, first_row, count,
               [&](int b, const auto& field) ORTOPS_LAMBDA {
                 const Vec<T> box[] = {field(0), field(1), field(2), field(3), field(4)};
                 T turns[kLanes<T>] = {};
                 if (sampling.rotated()) {
                   store(turns, field(5));
                   for (T& turn : turns) turn = sampling.radians(turn);
                 }
                 const RoiGrid<Vec<T>> grid =
                     roi_grid(sampling, box + 1, load(turns), load(scales + b), placements<T>);
                 valid = valid && box[0] > -1 && box[0] < T(images) &&
                         (box[1] + box[2] + box[3] + box[4] + load(turns)) * 0 == 0 &&
                         grid.u.steps * grid.v.steps * T(sampling.bins()) < T(kMaxSamples) / 2;
                 transpose_grids<T>(
                     [&](int k, int first) ORTOPS_LAMBDA {
                       return reinterpret_cast<const Vec<T>*>(&grid) + first + k;
                     },
                     [&](int lane, int first)
                         ORTOPS_LAMBDA { return reinterpret_cast<T*>(grids + b + lane) + first; });
               });
  return xsimd::all(valid);
}

}  // namespace ortops::cpu::ORTOPS_ISA
