// What ONNX Runtime knows about a node when it creates the kernel.
#pragma once

#include "ort/abi.h"
#include "schema/attributes.h"

namespace ortops::ort {

AttributeValue read_attribute(const OrtApi& api, const OrtKernelInfo* info, const char* name);

// Leaves out trailing outputs that are named "", which is how ONNX omits them.
size_t count_outputs(const OrtApi& api, const OrtKernelInfo* info);

}  // namespace ortops::ort
