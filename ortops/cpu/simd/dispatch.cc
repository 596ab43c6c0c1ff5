#include "cpu/simd/dispatch.h"

#include <cstdlib>
#include <string>
#include <xsimd/xsimd.hpp>

#include "core/error.h"
#include "schema/attributes.h"

namespace ortops::cpu {

namespace {

Isa widest_allowed() {
  const char* variable = std::getenv("ORTOPS_MAX_ISA");  // NOLINT(concurrency-mt-unsafe)
  const std::string name = variable != nullptr ? variable : "";
  if (name.empty() || name == "avx512") return Isa::kAvx512;
  if (name == "avx2") return Isa::kAvx2;
  if (name == "baseline" || name == "sse2" || name == "sse" || name == "neon") {
    return Isa::kBaseline;
  }
  fail("ORTOPS_MAX_ISA is ", to_string(AttributeValue(name)),
       ", but must be avx512, avx2 or baseline (also called sse, sse2 or neon)");
}

Isa choose() {
  [[maybe_unused]] const Isa allowed = widest_allowed();
#ifdef ORTOPS_X86_64
  const auto available = xsimd::available_architectures();
  // Every processor with these also has the other extensions that instruction_sets.cmake enables.
  if (allowed >= Isa::kAvx512 && available.avx512bw != 0) return Isa::kAvx512;
  if (allowed >= Isa::kAvx2 && available.fma3_avx2 != 0) return Isa::kAvx2;
#endif
  return Isa::kBaseline;
}

}  // namespace

Isa active_isa() {
  static const Isa chosen = choose();
  return chosen;
}

const char* name_of([[maybe_unused]] Isa isa) {
#ifdef ORTOPS_X86_64
  constexpr const char* kNames[] = {"sse2", "avx2", "avx512"};
  return kNames[int(isa)];
#else
  return "neon";
#endif
}

}  // namespace ortops::cpu
