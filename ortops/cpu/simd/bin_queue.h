// Fills a queue of bins: with a vector of one RoI's bins at a time, or with one bin of a vector of
// RoIs.
#pragma once

#include "cpu/simd/bins.h"
#include "cpu/simd/boxes.h"
#include "cpu/simd/taps.h"

namespace ortops::cpu::ORTOPS_ISA {

// G is a number if the bins belong to one RoI, and otherwise a vector.
template <class G>
ORTOPS_INLINE void enqueue(BinQueue<float>& queue, int at, const RoiGrid<G>& grid,
                           Point<Vec<float>> start, xsimd::batch_bool<float> has_nan,
                           Vec<uint32_t> planes) {
  using V = Vec<float>;
  const auto put = [&](auto& to, const SampleAxis<G>& axis, V starts) ORTOPS_LAMBDA {
    store(to.starts + at, starts);
    store(to.numerators + at, V(axis.step_numerator));
    store(to.denominators + at, V(axis.step_denominator));
    store(to.counts + at, V(float(axis.count)));
  };
  put(queue.u, grid.u, start.x);
  put(queue.v, grid.v, start.y);
  store(queue.cos + at, V(grid.placement.cos));
  store(queue.sin + at, V(grid.placement.sin));
  store(queue.cx + at, V(grid.placement.cx));
  store(queue.cy + at, V(grid.placement.cy));
  store(queue.seeds + at, xsimd::select(has_nan, V(NAN), V(queue.seed)));
  store(queue.planes + at, planes);
}

inline void queue_bins(const GridPiece<float>& piece, uint32_t plane, BinQueue<float>& queue) {
  const RoiGrid<float> grid = *piece.grid;
  const int first = queue.bins;
  for_each_start(piece, [&](int b, Vec<float> u, Vec<float> v, auto has_nan) ORTOPS_LAMBDA {
    enqueue(queue, first + b, grid, {u, v}, has_nan,
            load(piece.places->cells + b) * queue.cell_stride + plane);
  });
  queue.bins += piece.places->bins;
}

// The lanes past `count` repeat the last RoI.
inline void queue_grids(const RoiRows& rois, const RoiGrid<Vec<float>>& grid, Vec<uint32_t> planes,
                        int64_t first_row, int count, BinQueue<float>& queue) {
  using V = Vec<float>;
  const BinPlaces& places = *rois.places;
  const auto row_in = [&](int lane) ORTOPS_LAMBDA { return first_row + lesser(lane, count - 1); };
  for (int bin = 0; bin < places.bins; ++bin, queue.bins += kLanes<float>) {
    Point<V> start{grid.u.start(places.columns[bin]), grid.v.start(places.rows[bin])};
    xsimd::batch_bool<float> has_nan(false);
    if (rois.offsets.data != nullptr) {
      const auto offsets_along = [&](int axis) ORTOPS_LAMBDA {
        return from_lanes<float>([&](int lane) ORTOPS_LAMBDA {
          const SliceOffsets<float> offsets(rois.offsets, rois.sampling, row_in(lane));
          return offsets.values[offsets.index(axis, places.parts[bin])];
        });
      };
      has_nan = deform(start, grid.u, grid.v, {offsets_along(0), offsets_along(1)},
                       rois.sampling.offset_scale);
    }
    enqueue(queue, queue.bins, grid, start, has_nan,
            planes + places.cells[bin] * queue.cell_stride);
    for (int lane = 0; lane < kLanes<float>; ++lane) {
      queue.runs[queue.bins + lane] = {row_in(lane) * rois.roi_stride + bin, 1};
    }
  }
  queue.run_count = queue.bins;
}

inline bool queue_rois(const RoiRows& rois, int64_t first_row, int count, BinQueue<float>& queue) {
  using V = Vec<float>;
  const Sampling& sampling = rois.sampling;
  const V scale(rois.scale);
  bool valid = true;
  const auto add = [&](int b, const auto& field) ORTOPS_LAMBDA {
    const V box[] = {field(0), field(1), field(2), field(3), field(4)};
    const V angle = sampling.rotated() ? field(5) : V(0);
    // Rounding moves each corner by up to a pixel.
    V sum(4);
    for (int column = 1; column < 5; ++column) sum += xsimd::abs(box[column]);
    valid = valid && xsimd::all(box[0] > -1 && box[0] < float(rois.images) &&
                                sum * scale + xsimd::abs(angle) <= float(kMaxCoordinate) / 2);
    if (!valid) return;
    RoiGrid<V> grid;
    grid.u = sample_axis(sampling, box[1], box[3], scale, sampling.pooled_w);
    grid.v = sample_axis(sampling, box[2], box[4], scale, sampling.pooled_h);
    if (sampling.rotated()) {
      float turns[kLanes<float>];
      store(turns, angle);
      for (float& turn : turns) turn = sampling.radians(turn);
      grid.placement = placements(sampling.position(box[1], scale),
                                  sampling.position(box[2], scale), load(turns));
    }
    queue_grids(rois, grid, offsets_of(box[0], rois.image_stride), first_row + b, count - b, queue);
  };
  for_each_box(rois.boxes, sampling.rotated() ? 6 : 5, first_row, count, add);
  return valid;
}

}  // namespace ortops::cpu::ORTOPS_ISA
