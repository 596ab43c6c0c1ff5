#include <cstdlib>
#include <string>
#include <xsimd/xsimd.hpp>

#include "core/attributes.h"
#include "core/error.h"
#include "cpu/kernels.h"

namespace ortops::cpu {

namespace baseline {
const KernelSet& kernel_set();
}
namespace avx2 {
const KernelSet& kernel_set();
}
namespace avx512 {
const KernelSet& kernel_set();
}

namespace {

enum class Isa { kBaseline, kAvx2, kAvx512 };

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

const KernelSet& choose() {
  [[maybe_unused]] const Isa allowed = widest_allowed();
#ifdef ORTOPS_X86_64
  const auto available = xsimd::available_architectures();
  // Every processor with these also has the other extensions that CMakeLists.txt enables.
  if (allowed >= Isa::kAvx512 && available.avx512bw != 0) return avx512::kernel_set();
  if (allowed >= Isa::kAvx2 && available.fma3_avx2 != 0) return avx2::kernel_set();
#endif
  return baseline::kernel_set();
}

}  // namespace

const KernelSet& active_kernels() {
  static const KernelSet& chosen = choose();
  return chosen;
}

}  // namespace ortops::cpu
