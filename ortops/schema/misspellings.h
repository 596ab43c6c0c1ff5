// ONNX Runtime cannot list a node's attributes, so a misspelt one would silently leave the default
// in force. It can only be asked for likely names.
#pragma once

#include <string_view>
#include <vector>

namespace ortops {

// All the names under which our nodes and the original frameworks take the setting `name`.
std::vector<const char*> misspellings(std::string_view name);

}  // namespace ortops
