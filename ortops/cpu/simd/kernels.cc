// Compiled once per instruction set, with ORTOPS_ISA naming it.
#include "cpu/simd/bin_queue.h"
#include "cpu/simd/cell_points.h"
#include "cpu/simd/direct_max.h"
#include "cpu/simd/direct_samples.h"
#include "cpu/simd/gather.h"
#include "cpu/simd/merged_taps.h"
#include "cpu/simd/overlapping.h"
#include "cpu/simd/scan.h"
#include "cpu/simd/taps.h"
#include "cpu/simd/transpose.h"
#include "cpu/simd/window_max.h"

namespace ortops::cpu::ORTOPS_ISA {
namespace {

template <class S, class T = Compute<S>>
constexpr Kernels<S> kernels_for() {
  Kernels<S> table{};
  table.lanes = kLanes<T>;
  table.pack = pack<S>;
  table.unpack = unpack<S, false>;
  table.unpack_add = unpack<T, true>;
  table.unpack_streaming = unpack_streaming<S>;
  table.copy = copy<S>;
  table.sincos = sincos;
  table.bound_cell_points = bound_cell_points<T>;
  table.place_cell_points = place_cell_points<T>;
  table.place_bins = place_bins<T>;
  if constexpr (kIsFloat<T>) {
    table.queue_bins = queue_bins;
    table.queue_rois = queue_rois;
    table.sample_queue = sample_queue<S>;
  }
  table.point_taps = point_taps<T>;
  table.folded_taps = folded_taps<T>;
  table.merged_taps = merged_taps<T>;
  table.gather_packed = gather_packed<T>;
  table.gather_planar = gather_planar<S>;
  table.scatter = scatter<T>;
  table.dot = dot<T>;
  table.max_packed = max_packed<T>;
  table.double_squares = double_squares<T>;
  table.scatter_to_argmaxes = scatter_to_argmaxes<T>;
  table.max_direct = max_direct<S>;
  table.scan_columns = scan_columns<S>;
  table.scan_rows = scan_rows<S>;
  table.scan_columns_backward = scan_columns_backward<S>;
  table.scan_rows_backward = scan_rows_backward<S>;
  return table;
}

constexpr KernelSet kKernelSet = {ORTOPS_ISA_NAME,       kernels_for<Half>(), kernels_for<float>(),
                                  kernels_for<double>(), finish_streaming,    find_overlapping};

}  // namespace

const KernelSet& kernel_set() { return kKernelSet; }  // NOLINT(misc-use-internal-linkage)

}  // namespace ortops::cpu::ORTOPS_ISA
