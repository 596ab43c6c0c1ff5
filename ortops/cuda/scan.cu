// A team of threads takes each line, a stretch at a time, and each of them a run of that stretch.
// A thread sums up its run, learns from the team what came before it, and then scans it.
#include "cuda/channels.cuh"
#include "cuda/cuda_backend.h"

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
  bool packed = false;
  int team_bits = 0;  // A team has 2^team_bits threads.
};

// Lines that lie along memory. A team is neighbouring lanes.
template <class S>
struct RowTeam {
  static constexpr int kRun = kPackWidth<S>;
  static constexpr int kMostBits = 5;

  int bits;

  __device__ __forceinline__ int member() const { return int(threadIdx.x) & ((1 << bits) - 1); }
  __device__ __forceinline__ int64_t line() const { return global_thread() >> bits; }
  __device__ __forceinline__ void wait() const { __syncwarp(); }

  // Joins `carry` and what the earlier members own, and moves `carry` on past the whole team.
  template <class V>
  __device__ __forceinline__ V before(V own, V& carry) const {
    const int lane = int(threadIdx.x % kWarp);
    if (member() == 0) own = carry.then(own);
    for (int distance = 1; distance < 1 << bits; distance *= 2) {
      const V earlier = own.in_lane(lane - distance);
      if (member() >= distance) own = earlier.then(own);
    }
    const V previous = own.in_lane(lane - 1);
    const V found = member() == 0 ? carry : previous;
    carry = own.in_lane(lane | ((1 << bits) - 1));
    return found;
  }
};

// Lines that lie across memory. Neighbouring lanes take neighbouring lines, so a team spans warps.
template <class S>
struct ColumnTeam {
  static constexpr int kRun = 8;
  static constexpr int kMostBits = 3;

  int bits;

  __device__ __forceinline__ int lines() const { return kBlock >> bits; }
  __device__ __forceinline__ int member() const { return int(threadIdx.x << bits) / kBlock; }
  __device__ __forceinline__ int place() const { return int(threadIdx.x) & (lines() - 1); }
  __device__ __forceinline__ int64_t line() const {
    return int64_t{blockIdx.x} * lines() + place();
  }
  __device__ __forceinline__ void wait() const { __syncthreads(); }

  template <class V>
  __device__ __forceinline__ V before(V own, V& carry) const {
    __shared__ V owned[kBlock];
    wait();
    owned[threadIdx.x] = own;
    wait();
    V found = carry;
    for (int other = 0; other < 1 << bits; ++other) {
      if (other == member()) found = carry;
      carry = carry.then(owned[other * lines() + place()]);
    }
    return found;
  }
};

template <class T, bool kMinimum, bool kSteps>
struct Best {
  T value;
  std::conditional_t<kSteps, int64_t, int32_t> step;  // Meaningless without `kSteps`.

  __device__ __forceinline__ Best then(Best later) const {
    const bool takes = takes_over<kMinimum>(later.value, value);
    return {takes ? later.value : value, kSteps ? takes ? later.step : step : 0};
  }
  __device__ __forceinline__ Best in_lane(int lane) const {
    return {from_lane(value, lane), kSteps ? from_lane(step, lane) : 0};
  }
};

// The sum of the output's gradients since the maximum last changed hands.
template <class T>
struct Gathered {
  T sum;
  int restarts;

  __device__ __forceinline__ Gathered then(Gathered later) const {
    return {later.restarts != 0 ? later.sum : sum + later.sum, restarts | later.restarts};
  }
  __device__ __forceinline__ Gathered in_lane(int lane) const {
    return {from_lane(sum, lane), from_lane(restarts, lane)};
  }
};

// A thread's steps, counted in the order of the scan.
template <int kRun>
struct Run {
  int64_t origin;  // Of the line.
  int64_t stride;
  int64_t first;
  int count;  // Less than `kRun` at the end of the line.
  bool packed;

  __device__ __forceinline__ int64_t at(int64_t step) const { return origin + step * stride; }

  template <class S>
  __device__ __forceinline__ void load(const S* tensor, Compute<S> (&values)[kRun]) const {
    if (packed && count > 0) {
      load_pack(tensor + at(stride > 0 ? first : first + kRun - 1), values);
      return orient(values);
    }
#pragma unroll
    for (int k = 0; k < kRun; ++k)
      values[k] = k < count ? widen(tensor[at(first) + k * stride]) : 0;
  }

  template <class S>
  __device__ __forceinline__ void store(S* tensor, Compute<S> (&values)[kRun]) const {
    if (packed && count > 0) {
      orient(values);
      return store_pack(tensor + at(stride > 0 ? first : first + kRun - 1), values);
    }
#pragma unroll
    for (int k = 0; k < kRun; ++k) {
      if (k < count) tensor[at(first) + k * stride] = narrow<S>(values[k]);
    }
  }

  template <class T>
  __device__ __forceinline__ void orient(T (&values)[kRun]) const {
#pragma unroll
    for (int k = 0; k < kRun / 2; ++k) {
      const T early = values[k];
      const T late = values[kRun - 1 - k];
      values[k] = stride > 0 ? early : late;
      values[kRun - 1 - k] = stride > 0 ? late : early;
    }
  }
};

// Calls visit(run, its values, the best before it) for each of a thread's runs. A thread past the
// last line has empty runs, since its team waits for it.
template <class Found, class Team, class S, class Visit>
__device__ __forceinline__ void for_each_run(const ScanArguments<S>& job, Team team,
                                             const Visit& visit) {
  using T = Compute<S>;
  constexpr bool kRows = std::is_same_v<Team, RowTeam<S>>;
  const Scan& scan = job.scan;
  const int64_t inner = kRows ? 1 : scan.inner;
  const int64_t outer = team.line() / inner;
  const int64_t start = team.line() + outer * (scan.length - 1) * inner;
  if (kRows && (global_thread() & -kWarp) >> team.bits >= scan.outer) return;
  const int64_t length = outer < scan.outer ? scan.length : 0;
  Found carry{scan_seed<T>(scan.minimum), 0};
  for (int64_t stretch = 0; stretch < scan.length; stretch += Team::kRun << team.bits) {
    const int64_t first = stretch + team.member() * Team::kRun;
    const Run<Team::kRun> run{
        scan.reverse ? start + (scan.length - 1) * inner : start, scan.reverse ? -inner : inner,
        first, int(clamped<int64_t>(length - first, 0, Team::kRun)), kRows && job.packed};
    T values[Team::kRun];
    run.load(job.x, values);
    Found own{values[0], 0};
#pragma unroll
    for (int k = 1; k < Team::kRun; ++k) own = own.then({values[k], k});
    own.step += decltype(own.step)(first);
    visit(run, values, team.before(own, carry));
  }
}

template <class S, class Team, bool kMinimum, bool kIndices>
__global__ void __launch_bounds__(kBlock, kLeastBlocks<S>)
    scan_lines(const __grid_constant__ ScanArguments<S> job) {
  using Found = Best<Compute<S>, kMinimum, kIndices>;
  for_each_run<Found>(job, Team{job.team_bits}, [&](const auto& run, auto& values, Found best) {
#pragma unroll
    for (int k = 0; k < Team::kRun; ++k) {
      best = best.then({values[k], decltype(best.step)(run.first + k)});
      values[k] = best.value;
      if (kIndices && k < run.count) job.indices[run.at(run.first + k)] = best.step;
    }
    run.store(job.y, values);
  });
}

// An element that takes over first gets the gradients from its own run. If it holds the maximum for
// longer, the run in which it loses it, or the line ends, puts the whole sum there.
template <class S, class Team>
__global__ void __launch_bounds__(kBlock, kLeastBlocks<S>)
    scan_lines_backward(const __grid_constant__ ScanArguments<S> job) {
  using T = Compute<S>;
  using Found = Best<T, false, true>;
  const Team team{job.team_bits};
  Gathered<T> carry{0, 0};
  for_each_run<Found>(job, team, [&](const auto& run, auto& values, Found before) {
    uint32_t takeovers = 0;
#pragma unroll
    for (int k = 0; k < Team::kRun; ++k) {
      if (k >= run.count || !takes_over<false>(values[k], before.value)) continue;
      before.value = values[k];
      takeovers |= 1U << k;
    }
    run.load(job.dy, values);
    Gathered<T> own{0, 0};
    T leading = 0;
#pragma unroll
    for (int k = Team::kRun - 1; k >= 0; --k) {
      const bool takes = (takeovers >> k & 1) != 0;
      leading += values[k];
      values[k] = takes ? leading : T(0);
      if (own.restarts == 0) own = {leading, int(takes)};
      if (takes) leading = 0;
    }
    run.store(job.dx, values);
    const T earlier = team.before(own, carry).sum;
    team.wait();
    const bool ends = run.count > 0 && run.first + run.count == job.scan.length;
    if (run.first > 0 && (takeovers != 0 || ends)) job.dx[run.at(before.step)] = earlier + leading;
  });
}

// kernel_for(a team) is launched.
template <class S, class KernelFor>
void launch_scan(ScanArguments<S> job, const Context& context, const KernelFor& kernel_for) {
  const Scan& scan = job.scan;
  const auto launch_teams = [&](auto team) {
    const auto runs = uint64_t(ceil_div(scan.length, team.kRun));
    job.team_bits = lesser(bit_width(runs - 1), int{team.kMostBits});
    launch(kernel_for(team), ceil_div(scan.outer * scan.inner << job.team_bits, kBlock), kBlock,
           job, context);
  };
  job.packed = holds_packs(job.x, scan.length) && holds_packs(job.y, scan.length) &&
               holds_packs(job.dy, scan.length) && holds_packs(job.dx, scan.length);
  scan.inner == 1 ? launch_teams(RowTeam<S>{}) : launch_teams(ColumnTeam<S>{});
}

template <class S, bool kMinimum>
void launch_forward(const ScanArguments<S>& job, const Context& context) {
  launch_scan(job, context, [&](auto team) {
    using Team = decltype(team);
    return job.indices != nullptr ? scan_lines<S, Team, kMinimum, true>
                                  : scan_lines<S, Team, kMinimum, false>;
  });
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
    launch_scan(job, context, [](auto team) { return &scan_lines_backward<S, decltype(team)>; });
  });
}

}  // namespace ortops::cuda
