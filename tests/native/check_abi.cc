// Compiles only if ort/abi.h agrees with ONNX Runtime's official header. The test that builds it
// lists every function that abi.h declares in "slots.inc".
#include <onnxruntime_c_api.h>

#include <cstddef>
#include <type_traits>

#include "ort/abi.h"

namespace ours = ortops::ort;

// Spells one of our types as the official header does.
template <class T>
struct Official {
  using Type = T;
};
template <class T>
using OfficialType = typename Official<T>::Type;
template <class T>
struct Official<T*> {
  using Type = OfficialType<T>*;
};
template <class T>
struct Official<const T> {
  using Type = const OfficialType<T>;
};
template <class Result, class... Parameters>
struct Official<Result(Parameters...)> {
  using Type = OfficialType<Result>(OfficialType<Parameters>...);
};

// Some of the official functions are noexcept.
template <class Result, class... Parameters>
auto plain(Result (*)(Parameters...)) -> Result (*)(Parameters...);

#define SPELLED(our, official) \
  template <>                  \
  struct Official<our> {       \
    using Type = official;     \
  };
#define SAME_NAME(name) SPELLED(ours::name, ::name)
#define ENUM(our, official) SPELLED(our, official) static_assert(sizeof(our) == sizeof(official));
#define VALUE(our, official) static_assert(int(our) == int(official));
#define FIELD(table, name) static_assert(offsetof(ours::table, name) == offsetof(::table, name));
#define SLOT(table, name) \
  FIELD(table, name)      \
  static_assert(          \
      std::is_same_v<OfficialType<decltype(ours::table::name)>, decltype(plain(::table{}.name))>);

// clang-format off
SAME_NAME(OrtAllocator) SAME_NAME(OrtApi) SAME_NAME(OrtCustomOp) SAME_NAME(OrtCustomOpDomain)
SAME_NAME(OrtKernelContext) SAME_NAME(OrtKernelInfo) SAME_NAME(OrtMemoryInfo) SAME_NAME(OrtOp)
SAME_NAME(OrtOpAttr) SAME_NAME(OrtSessionOptions) SAME_NAME(OrtStatus)
SAME_NAME(OrtTensorTypeAndShapeInfo) SAME_NAME(OrtValue)

ENUM(ortops::DType, ONNXTensorElementDataType)
VALUE(ortops::DType::kFloat16, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16)
VALUE(ortops::DType::kFloat32, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT)
VALUE(ortops::DType::kFloat64, ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE)
VALUE(ortops::DType::kInt32, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32)
VALUE(ortops::DType::kInt64, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64)
ENUM(ours::ErrorCode, OrtErrorCode)
VALUE(ours::ErrorCode::kFail, ORT_FAIL)
VALUE(ours::ErrorCode::kInvalidArgument, ORT_INVALID_ARGUMENT)
ENUM(ours::AllocatorType, OrtAllocatorType)
VALUE(ours::AllocatorType::kArena, OrtArenaAllocator)
ENUM(ours::MemType, OrtMemType)
VALUE(ours::MemType::kCpuInput, OrtMemTypeCPUInput)
VALUE(ours::MemType::kDefault, OrtMemTypeDefault)
ENUM(ours::Characteristic, OrtCustomOpInputOutputCharacteristic)
VALUE(ours::Characteristic::kRequired, INPUT_OUTPUT_REQUIRED)
VALUE(ours::Characteristic::kOptional, INPUT_OUTPUT_OPTIONAL)
VALUE(ours::Characteristic::kVariadic, INPUT_OUTPUT_VARIADIC)
ENUM(ours::OpAttrType, OrtOpAttrType)
VALUE(ours::OpAttrType::kInt, ORT_OP_ATTR_INT)
VALUE(ours::OpAttrType::kInts, ORT_OP_ATTR_INTS)

FIELD(OrtCustomOp, version) FIELD(OrtCustomOp, CreateKernel) FIELD(OrtCustomOp, KernelCompute)
FIELD(OrtCustomOp, InferOutputShapeFn)
// The next field belongs to version 18.
static_assert(sizeof(ours::OrtCustomOp) == offsetof(::OrtCustomOp, GetMayInplace));
#include "slots.inc"
// clang-format on
