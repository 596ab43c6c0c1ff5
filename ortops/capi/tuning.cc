#include "capi/tuning.h"

#include "core/error.h"

namespace ortops::capi {

std::vector<std::pair<const char*, double*>> named_costs(cpu::CostModel& model) {
  return {
#define ORTOPS_COST(name, value) {#name, &model.name},
#include "cpu/costs.def"
#undef ORTOPS_COST
  };
}

void tune(std::string_view name, double value) {
  for (size_t index = 0; index < kStrategyNames.size(); ++index) {
    if (name != kStrategyNames[index]) continue;
    cpu::biases[index] = int(value > 0) - int(value < 0);
    return;
  }
  for (const auto& [own, cost] : named_costs(cpu::cost_model)) {
    if (name != own) continue;
    // Sizes are divided by, and cast to integers.
    const bool is_fitted = name.rfind("_cycles") != std::string_view::npos ||
                           name.rfind("_factor") != std::string_view::npos;
    const double least = is_fitted ? 0x1p-10 : 1;
    if (!(value >= least && value <= 0x1p30))
      fail("it is ", value, ", but must be from ", least, " to 2^30");
    *cost = value;
    return;
  }
  fail("there is no such cost or strategy");
}

void restore_tuning() {
  cpu::cost_model = {};
  cpu::biases = {};
}

}  // namespace ortops::capi
