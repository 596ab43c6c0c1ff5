#include "cpu/cpu_backend.h"
#include "cpu/suppression/groupings.h"

namespace ortops::cpu {

Selection CpuBackend::suppress(const SuppressionJob& job, Context& context) const {
  if (job.scores.size() == 0) return {};
  if (job.outcome == SuppressionJob::Outcome::kLowered) return suppress_softly(job, context);
  return job.scores.shape.size() == 1 ? suppress_by_label(job, context)
                                      : suppress_by_class(job, context);
}

}  // namespace ortops::cpu
