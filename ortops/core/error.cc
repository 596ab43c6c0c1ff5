#include "core/error.h"

#include <cstdio>

namespace ortops {

Failure describe_failure(Failure::Kind kind, const char* name, const char* cause) noexcept {
  thread_local char message[1024];
  static_cast<void>(std::snprintf(message, sizeof message, "%s: %s", name, cause));
  return {kind, message};
}

}  // namespace ortops
