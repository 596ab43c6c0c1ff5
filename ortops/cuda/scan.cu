#include "cuda/cuda_backend.h"
#include "cuda/launch.cuh"

namespace ortops::cuda {
namespace {

template <class S>
struct ScanArguments {
  Scan scan;
  const S* x;
  S* y;
  int64_t* indices;
  const S* dy;
  Compute<S>* dx;
};

// One line, counted in the order of the scan.
struct Line {
  int64_t first;
  int64_t stride;

  __device__ __forceinline__ int64_t at(int64_t step) const { return first + step * stride; }
};

__device__ __forceinline__ Line line_of(const Scan& scan, int64_t index) {
  const int64_t start = index / scan.inner * scan.length * scan.inner + index % scan.inner;
  return scan.reverse ? Line{start + (scan.length - 1) * scan.inner, -scan.inner}
                      : Line{start, scan.inner};
}

// Loads do not depend on the scan, so this many are issued ahead of it to cover their latency.
constexpr int kAhead = 8;

// Calls visit(step, value) for the steps `first`, `first + spacing` and so on, while `step - lag`
// is in the line. Past its end the value is 0.
template <class S, class Visit>
__device__ __forceinline__ void for_each_step(const S* x, Line line, int64_t length, int lag,
                                              int spacing, const Visit& visit) {
  for (int64_t first = lag; first - lag < length; first += int64_t{kAhead} * spacing) {
    Compute<S> values[kAhead];
#pragma unroll
    for (int k = 0; k < kAhead; ++k) {
      const int64_t step = first + k * spacing;
      values[k] = step < length ? widen(x[line.at(step)]) : 0;
    }
#pragma unroll
    for (int k = 0; k < kAhead; ++k) {
      if (first - lag + k * spacing < length) visit(first + k * spacing, values[k]);
    }
  }
}

template <class T>
struct Best {
  T value;
  int64_t step;
};

// One thread for each line; neighbours read neighbouring elements.
template <class S, bool kMinimum>
__global__ void __launch_bounds__(kBlock) scan_columns(ScanArguments<S> job) {
  using T = Compute<S>;
  if (global_thread() >= job.scan.outer * job.scan.inner) return;
  const Line line = line_of(job.scan, global_thread());
  Best<T> best{scan_seed<T>(kMinimum), 0};
  for_each_step(job.x, line, job.scan.length, 0, 1, [&](int64_t step, T value) {
    if (takes_over<kMinimum>(value, best.value)) best = {value, step};
    job.y[line.at(step)] = narrow<S>(best.value);
    if (job.indices != nullptr) job.indices[line.at(step)] = best.step;
  });
}

// The element that holds the maximum gets its gradient when another takes over, or at the end.
template <class S>
__global__ void __launch_bounds__(kBlock) scan_columns_backward(ScanArguments<S> job) {
  using T = Compute<S>;
  if (global_thread() >= job.scan.outer * job.scan.inner) return;
  const Line line = line_of(job.scan, global_thread());
  Best<T> best{scan_seed<T>(false), 0};
  T gathered = 0;
  for_each_step(job.x, line, job.scan.length, 0, 1, [&](int64_t step, T value) {
    const bool takes = takes_over<false>(value, best.value);
    job.dx[line.at(takes ? best.step : step)] = takes ? gathered : T(0);
    if (takes) best = {value, step};
    gathered = (takes ? T(0) : gathered) + widen(job.dy[line.at(step)]);
  });
  job.dx[line.at(best.step)] = gathered;
}

constexpr unsigned kAllLanes = 0xffffffffU;

// Scans a warp's values, and moves `carry`, the best of all before them, on past them.
template <bool kMinimum, bool kSteps, class T>
__device__ __forceinline__ Best<T> scan_warp(T value, int64_t step, int lane, Best<T>& carry) {
  int source = lane;
#pragma unroll
  for (int distance = 1; distance < kWarp; distance *= 2) {
    // A lane with no such neighbour gets its own value, and keeps it.
    const T earlier = __shfl_up_sync(kAllLanes, value, distance);
    const int earlier_source = kSteps ? __shfl_up_sync(kAllLanes, source, distance) : 0;
    if (!takes_over<kMinimum>(value, earlier)) {
      value = earlier;
      source = earlier_source;
    }
  }
  const Best<T> best =
      takes_over<kMinimum>(value, carry.value) ? Best<T>{value, step - lane + source} : carry;
  carry = {__shfl_sync(kAllLanes, best.value, kWarp - 1),
           kSteps ? __shfl_sync(kAllLanes, best.step, kWarp - 1) : 0};
  return best;
}

// One warp for each line.
template <class S, bool kMinimum, bool kIndices>
__global__ void __launch_bounds__(kBlock) scan_rows(ScanArguments<S> job) {
  using T = Compute<S>;
  if (global_thread() / kWarp >= job.scan.outer) return;
  const Line line = line_of(job.scan, global_thread() / kWarp);
  const int lane = int(threadIdx.x % kWarp);
  Best<T> carry{scan_seed<T>(kMinimum), 0};
  for_each_step(job.x, line, job.scan.length, lane, kWarp, [&](int64_t step, T value) {
    const Best<T> best = scan_warp<kMinimum, kIndices>(value, step, lane, carry);
    if (step >= job.scan.length) return;
    job.y[line.at(step)] = narrow<S>(best.value);
    if (kIndices) job.indices[line.at(step)] = best.step;
  });
}

template <class S>
__global__ void __launch_bounds__(kBlock) scan_rows_backward(ScanArguments<S> job) {
  using T = Compute<S>;
  if (global_thread() / kWarp >= job.scan.outer) return;
  const Line line = line_of(job.scan, global_thread() / kWarp);
  const int lane = int(threadIdx.x % kWarp);
  const int64_t length = job.scan.length;
  Best<T> carry{scan_seed<T>(false), 0};
  T carried = 0;
  for_each_step(job.x, line, length, lane, kWarp, [&](int64_t step, T value) {
    const int64_t carried_holder = carry.step;
    const int64_t holder = scan_warp<false, true>(value, step, lane, carry).step;
    // The sum of the gradients from `holder` to this step.
    T gathered = step < length ? widen(job.dy[line.at(step)]) : T(0);
#pragma unroll
    for (int distance = 1; distance < kWarp; distance *= 2) {
      const T earlier = __shfl_up_sync(kAllLanes, gathered, distance);
      if (lane >= distance && step - distance >= holder) gathered += earlier;
    }
    if (holder < step - lane) gathered += carried;

    const int64_t last_holder = __shfl_up_sync(kAllLanes, holder, 1);
    const T last_gathered = __shfl_up_sync(kAllLanes, gathered, 1);
    if (step < length && holder != step) job.dx[line.at(step)] = 0;
    if (step < length && holder == step && step > 0) {
      job.dx[line.at(lane > 0 ? last_holder : carried_holder)] = lane > 0 ? last_gathered : carried;
    }
    if (step == length - 1) job.dx[line.at(holder)] = gathered;
    carried = __shfl_sync(kAllLanes, gathered, kWarp - 1);
  });
}

template <class S>
void launch_scan(void (*columns)(ScanArguments<S>), void (*rows)(ScanArguments<S>),
                 const ScanArguments<S>& job, const Context& context) {
  const bool along_rows = job.scan.inner == 1;
  const int64_t threads = job.scan.outer * (along_rows ? kWarp : job.scan.inner);
  launch(along_rows ? rows : columns, ceil_div(threads, kBlock), kBlock, job, context);
}

template <class S, bool kMinimum>
void launch_forward(const ScanArguments<S>& job, const Context& context) {
  launch_scan(scan_columns<S, kMinimum>,
              job.indices != nullptr ? scan_rows<S, kMinimum, true> : scan_rows<S, kMinimum, false>,
              job, context);
}

}  // namespace

void CudaBackend::scan(const Scan& scan, const Tensor& x, const Tensor& y, const Tensor& indices,
                       Context& context) const {
  if (x.size() == 0) return;
  with_float_type(x.dtype, [&](auto element) {
    using S = decltype(element);
    const ScanArguments<S> job{scan, x.as<S>(), y.as<S>(), indices.as<int64_t>(), nullptr, nullptr};
    scan.minimum ? launch_forward<S, true>(job, context) : launch_forward<S, false>(job, context);
  });
}

void CudaBackend::scan_backward(const Scan& scan, const Tensor& x, const Tensor& dy,
                                const Tensor& dx, Context& context) const {
  if (dx.size() == 0) return;
  with_float_type(x.dtype, [&](auto element) {
    using S = decltype(element);
    const ScanArguments<S> job{scan, x.as<S>(), nullptr, nullptr, dy.as<S>(), dx.as<Compute<S>>()};
    launch_scan(scan_columns_backward<S>, scan_rows_backward<S>, job, context);
  });
}

}  // namespace ortops::cuda
