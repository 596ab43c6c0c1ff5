// The numbers in costs.def, and the strategies that they choose between. Tests and benchmarks can
// change the first, and force, forbid or watch the second.
#pragma once

#include <array>
#include <atomic>
#include <cfloat>
#include <cstdint>

#if __has_include(<unistd.h>)
#include <unistd.h>
#endif

namespace ortops::cpu {

inline double system_l2_bytes() noexcept {
#ifdef _SC_LEVEL2_CACHE_SIZE
  if (const long bytes = sysconf(_SC_LEVEL2_CACHE_SIZE); bytes > 0) return double(bytes);
#endif
  return 1 << 19;  // Few processors have less.
}

struct CostModel {
#define ORTOPS_COST(name, value) double name = value;
#include "cpu/costs.def"
#undef ORTOPS_COST
};

// Each departs from the plain way: one thread, on whole blocks that are packed for all the RoIs.
enum class Strategy {
  kThreads,
  kSharedBlock,
  kDividedRegions,
  kRing,
  kStreaming,
  kInPlace,
  kMergedTaps,
  kLongBins,
  kBinByBin,
  kSquares,
  kFewKept,
  kCount
};

// capi/tuning.cc changes these two, while no node runs. A bias of 1 takes a strategy wherever it is
// possible, and -1 only where nothing else is.
inline CostModel cost_model;
inline std::array<int, size_t(Strategy::kCount)> biases{};

inline const CostModel& costs() { return cost_model; }

// Whether to take a strategy that is possible.
inline bool prefers(Strategy strategy, bool pays) {
  const int bias = biases[size_t(strategy)];
  return bias == 0 ? pays : bias > 0;
}

// The cycles of what is not possible. Sums of it stay finite.
constexpr double kNever = FLT_MAX;

// What a strategy of so many cycles counts as, where it competes with others.
inline double price(Strategy strategy, double cycles) {
  const int bias = biases[size_t(strategy)];
  if (bias == 0) return cycles;
  return bias > 0 ? 0 : kNever;
}

// One bit for each strategy that has run.
inline std::atomic<uint32_t> strategies_taken{0};

inline void note(Strategy strategy) {
  const uint32_t bit = 1U << int(strategy);
  // Reading first keeps the cache line shared between the threads.
  if ((strategies_taken.load(std::memory_order_relaxed) & bit) == 0) strategies_taken |= bit;
}

}  // namespace ortops::cpu
