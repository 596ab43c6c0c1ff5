#pragma once

#include <vector>

#include "ort/abi.h"
#include "schema/operator.h"

namespace ortops::ort {

// One schema, for one device and one combination of types, as ONNX Runtime wants it described.
struct CustomOp : OrtCustomOp {
  const Schema* schema;
  Device device;
  DType feature_type;
  std::vector<DType> input_types;
};

// Every combination that `schema` allows. Each needs its own entry: the runtime cannot infer the
// output types of an operator that leaves several input types open.
std::vector<CustomOp> custom_ops(const Schema& schema, Device device);

}  // namespace ortops::ort
