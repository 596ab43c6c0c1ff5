// The part of ONNX Runtime's stable C ABI that the library uses, under the runtime's own names.
// No package on PyPI ships the official header; tests/native/check_abi.cc compares this with it.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/tensor.h"

namespace ortops::ort {

struct OrtAllocator;
struct OrtCustomOpDomain;
struct OrtKernelContext;
struct OrtKernelInfo;
struct OrtMemoryInfo;
struct OrtOp;
struct OrtOpAttr;
struct OrtSessionOptions;
struct OrtStatus;
struct OrtTensorTypeAndShapeInfo;
struct OrtValue;
struct OrtCustomOp;

enum class ErrorCode : int32_t { kFail = 1, kInvalidArgument = 2 };
enum class AllocatorType : int32_t { kArena = 1 };
enum class MemType : int32_t { kCpuInput = -2, kDefault = 0 };
enum class Characteristic : int32_t { kRequired = 0, kOptional = 1, kVariadic = 2 };
enum class OpAttrType : int32_t { kInt = 1, kInts = 2 };

// A table of functions that only ever grows. The number in each gap's name is its first slot.
struct OrtApi {
  OrtStatus* (*CreateStatus)(ErrorCode, const char*);
  void* slots_1[1];
  const char* (*GetErrorMessage)(const OrtStatus*);
  void* slots_3[23];
  OrtStatus* (*CreateCustomOpDomain)(const char*, OrtCustomOpDomain**);
  OrtStatus* (*CustomOpDomain_Add)(OrtCustomOpDomain*, const OrtCustomOp*);
  OrtStatus* (*AddCustomOpDomain)(OrtSessionOptions*, OrtCustomOpDomain*);
  void* slots_29[20];
  OrtStatus* (*CreateTensorWithDataAsOrtValue)(const OrtMemoryInfo*, void*, size_t, const int64_t*,
                                               size_t, DType, OrtValue**);
  void* slots_50[1];
  OrtStatus* (*GetTensorMutableData)(OrtValue*, void**);
  void* slots_52[8];
  OrtStatus* (*GetTensorElementType)(const OrtTensorTypeAndShapeInfo*, DType*);
  OrtStatus* (*GetDimensionsCount)(const OrtTensorTypeAndShapeInfo*, size_t*);
  OrtStatus* (*GetDimensions)(const OrtTensorTypeAndShapeInfo*, int64_t*, size_t);
  void* slots_63[2];
  OrtStatus* (*GetTensorTypeAndShape)(const OrtValue*, OrtTensorTypeAndShapeInfo**);
  void* slots_66[3];
  OrtStatus* (*CreateCpuMemoryInfo)(AllocatorType, MemType, OrtMemoryInfo**);
  void* slots_70[5];
  OrtStatus* (*AllocatorAlloc)(OrtAllocator*, size_t, void**);
  OrtStatus* (*AllocatorFree)(OrtAllocator*, void*);
  void* slots_77[8];
  OrtStatus* (*KernelInfoGetAttribute_float)(const OrtKernelInfo*, const char*, float*);
  OrtStatus* (*KernelInfoGetAttribute_int64)(const OrtKernelInfo*, const char*, int64_t*);
  OrtStatus* (*KernelInfoGetAttribute_string)(const OrtKernelInfo*, const char*, char*, size_t*);
  OrtStatus* (*KernelContext_GetInputCount)(const OrtKernelContext*, size_t*);
  void* slots_89[1];
  OrtStatus* (*KernelContext_GetInput)(const OrtKernelContext*, size_t, const OrtValue**);
  OrtStatus* (*KernelContext_GetOutput)(OrtKernelContext*, size_t, const int64_t*, size_t,
                                        OrtValue**);
  void* slots_92[1];
  void (*ReleaseStatus)(OrtStatus*);
  void* slots_94[2];
  void (*ReleaseValue)(OrtValue*);
  void* slots_97[2];
  void (*ReleaseTensorTypeAndShapeInfo)(OrtTensorTypeAndShapeInfo*);
  void* slots_100[30];
  OrtStatus* (*AddSessionConfigEntry)(OrtSessionOptions*, const char*, const char*);
  void* slots_131[1];
  void (*ReleaseAllocator)(OrtAllocator*);
  void* slots_133[29];
  OrtStatus* (*KernelInfoGetAttributeArray_float)(const OrtKernelInfo*, const char*, float*,
                                                  size_t*);
  OrtStatus* (*KernelInfoGetAttributeArray_int64)(const OrtKernelInfo*, const char*, int64_t*,
                                                  size_t*);
  void* slots_164[29];
  OrtStatus* (*KernelContext_GetGPUComputeStream)(const OrtKernelContext*, void**);
  OrtStatus* (*GetTensorMemoryInfo)(const OrtValue*, const OrtMemoryInfo**);
  void* slots_195[16];
  OrtStatus* (*CreateOpAttr)(const char*, const void*, int, OpAttrType, OrtOpAttr**);
  void (*ReleaseOpAttr)(OrtOpAttr*);
  OrtStatus* (*CreateOp)(const OrtKernelInfo*, const char*, const char*, int, const char**,
                         const DType*, int, const OrtOpAttr* const*, int, int, int, OrtOp**);
  OrtStatus* (*InvokeOp)(const OrtKernelContext*, const OrtOp*, const OrtValue* const*, int,
                         OrtValue* const*, int);
  void (*ReleaseOp)(OrtOp*);
  void* slots_216[15];
  OrtStatus* (*KernelInfo_GetOutputCount)(const OrtKernelInfo*, size_t*);
  void* slots_232[1];
  OrtStatus* (*KernelInfo_GetOutputName)(const OrtKernelInfo*, size_t, char*, size_t*);
  void* slots_234[3];
  OrtStatus* (*HasSessionConfigEntry)(const OrtSessionOptions*, const char*, int*);
  OrtStatus* (*GetSessionConfigEntry)(const OrtSessionOptions*, const char*, char*, size_t*);
  void* slots_239[14];
  OrtStatus* (*KernelContext_GetAllocator)(const OrtKernelContext*, const OrtMemoryInfo*,
                                           OrtAllocator**);
  void* slots_254[20];
  OrtStatus* (*KernelContext_ParallelFor)(const OrtKernelContext*, void (*)(void*, size_t), size_t,
                                          size_t, void*);
};

struct OrtApiBase {
  const OrtApi* (*GetApi)(uint32_t);
  const char* (*GetVersionString)();
};

// The version whose fields OrtCustomOp has.
constexpr uint32_t kApiVersion = 17;

struct OrtCustomOp {
  uint32_t version;
  void* CreateKernel;
  const char* (*GetName)(const OrtCustomOp*);
  const char* (*GetExecutionProviderType)(const OrtCustomOp*);
  DType (*GetInputType)(const OrtCustomOp*, size_t);
  size_t (*GetInputTypeCount)(const OrtCustomOp*);
  DType (*GetOutputType)(const OrtCustomOp*, size_t);
  size_t (*GetOutputTypeCount)(const OrtCustomOp*);
  void* KernelCompute;
  void (*KernelDestroy)(void*);
  Characteristic (*GetInputCharacteristic)(const OrtCustomOp*, size_t);
  Characteristic (*GetOutputCharacteristic)(const OrtCustomOp*, size_t);
  MemType (*GetInputMemoryType)(const OrtCustomOp*, size_t);
  int (*GetVariadicInputMinArity)(const OrtCustomOp*);
  int (*GetVariadicInputHomogeneity)(const OrtCustomOp*);
  int (*GetVariadicOutputMinArity)(const OrtCustomOp*);
  int (*GetVariadicOutputHomogeneity)(const OrtCustomOp*);
  OrtStatus* (*CreateKernelV2)(const OrtCustomOp*, const OrtApi*, const OrtKernelInfo*, void**);
  OrtStatus* (*KernelComputeV2)(void*, OrtKernelContext*);
  // Left null: through it, an unknown size becomes a literal -1, and older runtimes crash on
  // omitted inputs and outputs. Exporters write the shapes anyway.
  void* InferOutputShapeFn;
  int (*GetStartVersion)(const OrtCustomOp*);
  int (*GetEndVersion)(const OrtCustomOp*);
};

}  // namespace ortops::ort
