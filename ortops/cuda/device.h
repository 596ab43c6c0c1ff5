// What the kernels were built for, and whether the machine can run them.
#pragma once

#include <string>
#include <vector>

namespace ortops::cuda {

struct Build {
  std::string toolkit;                     // Such as "13.0".
  std::vector<std::string> architectures;  // Such as "sm_90".
};

// This does not start CUDA.
Build build();

// Throws for a `cudaError_t`. If the build does not suit the machine, it says how to mend that.
[[noreturn]] void report(int status);

}  // namespace ortops::cuda
