// Lets tests and benchmarks change the CPU's costs, and force or forbid its strategies, by name.
#pragma once

#include <array>
#include <string_view>
#include <utility>
#include <vector>

#include "cpu/cost_model.h"

namespace ortops::capi {

constexpr std::array kStrategyNames = {"threads",    "shared_block", "divided_regions", "ring",
                                       "streaming",  "in_place",     "merged_taps",     "long_bins",
                                       "bin_by_bin", "squares",      "few_kept"};
static_assert(kStrategyNames.size() == size_t(cpu::Strategy::kCount));

std::vector<std::pair<const char*, double*>> named_costs(cpu::CostModel& model);

void tune(std::string_view name, double value);
void restore_tuning();

}  // namespace ortops::capi
