// Works out where the samples of bins start, with one bin in each lane.
#pragma once

#include "cpu/simd/sampling/boxes.h"
#include "cpu/simd/sampling/taps.h"

namespace ortops::cpu::ORTOPS_ISA {

// G is a number if the bins belong to one RoI, and otherwise a vector.
template <class T, class G>
ORTOPS_INLINE void put_bins(const RoiGrid<G>& grid, const BinStart<Vec<T>>& start, int at,
                            PlacedBins<T>& bins) {
  const auto put = [&](auto& to, const SampleAxis<G>& axis, Vec<T> starts) ORTOPS_LAMBDA {
    store(to.starts + at, starts);
    store(to.step + at, Vec<T>(axis.step));
    store(to.steps + at, Vec<T>(axis.steps));
  };
  put(bins.u, grid.u, start.u);
  put(bins.v, grid.v, start.v);
  store(bins.cos + at, Vec<T>(grid.placement.cos));
  store(bins.sin + at, Vec<T>(grid.placement.sin));
  store(bins.cx + at, Vec<T>(grid.placement.cx));
  store(bins.cy + at, Vec<T>(grid.placement.cy));
}

template <class T>
void place_piece(const GridSource<T>& source, int64_t roi, const BinPlaces& places, uint32_t origin,
                 uint32_t plane_step, PlacedBins<T>& bins, T* seeds) {
  // Copies, which the stores below cannot alias.
  const RoiGrid<T> grid = source.grids[source.row_of(roi)];
  const RoiOffsets<T> offsets(source.offsets, source.sampling, roi);
  for (int b = 0, first = bins.bins, count = places.bins; b < count; b += kLanes<T>) {
    BinStart<Vec<T>> start{grid.u.start(Vec<T>::load_unaligned(places.columns + b)),
                           grid.v.start(Vec<T>::load_unaligned(places.rows + b))};
    if (offsets.values.data != nullptr) {
      const auto offsets_along = [&](int axis) ORTOPS_LAMBDA {
        if (places.part_for_each_bin && !offsets.values.is_half) {
          const T* run =
              static_cast<const T*>(offsets.values.data) + offsets.index(axis, places.parts[b]);
          const int lanes = lesser(count - b, kLanes<T>);
          return xsimd::select(first_lanes<T>(lanes), load_first(run, lanes), Vec<T>(*run));
        }
        return from_lanes<T>([&](int lane) ORTOPS_LAMBDA {
          return offsets.values[offsets.index(axis, places.parts[b + lane])];
        });
      };
      start = start.moved(grid, {offsets_along(0), offsets_along(1)}, source.sampling.offset_scale);
    }
    put_bins(grid, start, first + b, bins);
    store(seeds + b, start.seed);
    (Offsets<T>::load_unaligned(places.groups + b) * plane_step + origin)
        .store_unaligned(bins.origins + first + b);
  }
}

template <class T>
void place_across(const GridSource<T>& shared_source, const int64_t* rois, int count, int32_t i,
                  int32_t j, PlacedBins<T>& bins, T* seeds) {
  const GridSource<T> source = shared_source;
  const int64_t part = source.sampling.template part<T>(i, j);
  for (int b = 0; b < count; b += kLanes<T>) {
    const auto roi_in = [&](int lane) ORTOPS_LAMBDA { return rois[lesser(b + lane, count - 1)]; };
    RoiGrid<Vec<T>> grid;
    transpose_grids<T>(
        [&](int lane, int first) ORTOPS_LAMBDA {
          return reinterpret_cast<const T*>(source.grids + source.row_of(roi_in(lane))) + first;
        },
        [&](int k, int first) ORTOPS_LAMBDA {
          return static_cast<void*>(reinterpret_cast<Vec<T>*>(&grid) + first + k);
        });
    BinStart<Vec<T>> start{grid.u.start(Vec<T>(T(j))), grid.v.start(Vec<T>(T(i)))};
    if (source.offsets.data != nullptr) {
      const auto offsets_along = [&](int axis) ORTOPS_LAMBDA {
        return from_lanes<T>([&](int lane) ORTOPS_LAMBDA {
          return source.offsets[RoiOffsets<T>(source.offsets, source.sampling, roi_in(lane))
                                    .index(axis, part)];
        });
      };
      start = start.moved(grid, {offsets_along(0), offsets_along(1)}, source.sampling.offset_scale);
    }
    put_bins(grid, start, bins.bins + b, bins);
    store(seeds + b, start.seed);
  }
}

}  // namespace ortops::cpu::ORTOPS_ISA
