// The C interface through which Python runs the operators outside ONNX Runtime. It serves the
// Python package of the same version, and may change with it.
#pragma once

// NOLINTBEGIN(modernize-*)
#include <stdint.h>

#include "core/inline.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum OrtopsStatus {
  ORTOPS_OK = 0,
  ORTOPS_INVALID_ARGUMENT = 1,
  ORTOPS_OUT_OF_MEMORY = 2,
  ORTOPS_FAILURE = 3,
} OrtopsStatus;

// Dense memory. For ortops_infer, a size may be -1 (unknown) or less (a symbol).
typedef struct OrtopsTensor {
  void* data;
  const int64_t* shape;
  int32_t rank;
  int32_t dtype;  // ONNX's code; 0 is an absent input.
  int32_t channels_last;
} OrtopsTensor;

typedef struct OrtopsAttribute {
  const char* name;
  int32_t type;   // ONNX's code.
  int32_t count;  // Of the int64s, floats or bytes in `values`.
  const void* values;
} OrtopsAttribute;

// Allocates an output and sets its `data`. Returns 0 on failure.
typedef int32_t (*OrtopsAllocate)(void* state, int32_t index, OrtopsTensor* output);

typedef struct OrtopsHost {
  int32_t device;  // 0 is the CPU; 1 is the calling thread's current CUDA device.
  int32_t threads;
  void* stream;
  OrtopsAllocate allocate;
  void* state;
} OrtopsHost;

typedef struct OrtopsNode OrtopsNode;

// Explains the calling thread's last failure.
ORTOPS_EXPORT const char* ortops_last_error(void);

// JSON with the version, the instruction set, the tuning and every schema. It stays valid.
ORTOPS_EXPORT OrtopsStatus ortops_describe(const char** json);

// A node is immutable: any number of threads may use it at once.
ORTOPS_EXPORT OrtopsStatus ortops_create(const char* name, const OrtopsAttribute* attributes,
                                         int32_t attribute_count, int32_t output_count,
                                         OrtopsNode** node);
ORTOPS_EXPORT void ortops_destroy(OrtopsNode* node);

// Passes the description of each output to `allocate`, and computes nothing.
ORTOPS_EXPORT OrtopsStatus ortops_infer(const OrtopsNode* node, const OrtopsTensor* inputs,
                                        int32_t input_count, const OrtopsHost* host);

ORTOPS_EXPORT OrtopsStatus ortops_forward(const OrtopsNode* node, const OrtopsTensor* inputs,
                                          int32_t input_count, const OrtopsHost* host);

// `output_gradient` is that of the first output. If bit i of `wanted` is set, output i is the
// gradient of input i; that of a float16 input is float32.
ORTOPS_EXPORT OrtopsStatus ortops_backward(const OrtopsNode* node, const OrtopsTensor* inputs,
                                           int32_t input_count, const OrtopsTensor* output_gradient,
                                           uint64_t wanted, const OrtopsHost* host);

// For tests and benchmarks, and only while no node runs. Sets one of the costs that the description
// lists, or forces (1) or forbids (-1) one of its strategies. A null name restores the defaults.
ORTOPS_EXPORT OrtopsStatus ortops_tune(const char* name, double value);

// Bit i is set if strategy i has run since the last call.
ORTOPS_EXPORT uint32_t ortops_strategies_taken(void);

#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-*)
