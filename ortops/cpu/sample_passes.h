// Turns the regions of a sampling job into passes over its map, forward and backward alike.
#pragma once

#include <vector>

#include "cpu/cell_by_cell.h"
#include "cpu/grid_taps.h"

namespace ortops::cpu {

inline MapView view_for(const SampleJob& job, const Tensor& map) {
  return view_of(map, job.output_channels, job.sampling.cells(), job.sampling.classes);
}

// Regions of a map, and the pooled tensor that goes with them.
template <class M, class P, class MakeTaps>
struct Pass {
  using Taps = std::invoke_result_t<MakeTaps, SampledMap<Compute<M>>>;
  using Pooled = std::remove_const_t<P>;

  BlockSource<M> map;
  const std::vector<Region>& regions;
  PooledShape shape;
  P* pooled;
  MakeTaps make_taps;
  // Set if the pass goes cell by cell, with its bins and these slices in each other's places.
  const int64_t* slices;
};

template <class M, class P, class MakeTaps>
Pass(BlockSource<M>, std::vector<Region>, PooledShape, P*, MakeTaps, const int64_t*)
    -> Pass<M, P, MakeTaps>;

// Calls `run` with passes that cover the regions. They read `pooled` if it is const, or else write
// it.
template <class M, class P, class Run, class T = Compute<M>>
void for_each_pass(const RoiGrids<T>& grids, const BlockSource<M>& map,
                   const std::vector<Region>& regions, P* pooled, Context& context,
                   const Run& run) {
  std::vector<Region> others;
  for (const Region& region : regions) {
    if (!CellByCell<T>::pays(grids, map.view(), region, sizeof(P))) {
      others.push_back(region);
      continue;
    }
    const CellByCell<T> cells(grids, map.view(), region, context);
    const BlockSource<M> source = cells.cells_of(map);
    std::vector<Footprint> footprints = cells.footprints();
    const auto make_taps = [&](const SampledMap<T>& sampled) {
      return CrossTaps<T>(grids, cells.slices(), sampled, context);
    };
    if constexpr (std::is_const_v<P>) cells.load(pooled, context);
    run(Pass{source, source.plan(footprints), cells.shape(), cells.pooled(), make_taps,
             cells.slices().data()});
    if constexpr (!std::is_const_v<P>) cells.store(pooled, context);
  }
  const auto make_taps = [&](const SampledMap<T>& sampled) {
    return GridTaps<T>(grids, sampled, context);
  };
  const PooledShape shape{grids.slices(), map.view().channels, grids.sampling().bins()};
  run(Pass{map, others, shape, pooled, make_taps, nullptr});
}

}  // namespace ortops::cpu
