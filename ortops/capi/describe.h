#pragma once

#include <string>

namespace ortops::capi {

// The library and its schemas, as JSON. python/ortops/_schema.py reads it.
std::string describe();

}  // namespace ortops::capi
