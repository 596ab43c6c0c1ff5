// The three ways to run a suppression that has at least one score.
#pragma once

#include "backend/jobs.h"
#include "core/context.h"

namespace ortops::cpu {

Selection suppress_by_class(const SuppressionJob& job, Context& context);
Selection suppress_by_label(const SuppressionJob& job, Context& context);
Selection suppress_softly(const SuppressionJob& job, Context& context);

}  // namespace ortops::cpu
