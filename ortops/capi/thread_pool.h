#pragma once

#include <cstddef>

#include "core/context.h"

namespace ortops::capi {

// Calls `task` for each index below `count`, on up to `count` threads, the caller's among them.
// Any thread may call it, in a forked child too.
void run_on_pool(size_t count, Context::Task task, void* state);

}  // namespace ortops::capi
