// Drives the adapter's CUDA branch with a stand-in for ONNX Runtime, on the CUDA shim. The kernels
// must run on the run's stream, on the runtime's own buffers, with no allocator and no thread pool:
// those slots of the table are null.
#include <cuda_runtime.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>
#include <vector>

#include "ort/abi.h"

namespace ortops::ort {

struct OrtStatus {
  std::string message;
};
struct OrtCustomOpDomain {
  std::vector<const OrtCustomOp*> ops;
};
struct OrtSessionOptions {
  std::vector<OrtCustomOpDomain*> domains;
};
struct OrtKernelInfo {
  std::map<std::string, int64_t> attributes;
};
struct OrtTensorTypeAndShapeInfo {
  Shape shape;
};
struct OrtValue {
  Shape shape;
  std::vector<float> data;
  const void* borrowed = nullptr;
};

struct OrtKernelContext {
  std::vector<OrtValue> inputs;
  OrtValue output;
  void* stream;
  // The tensors of each run of a built-in operator.
  mutable std::vector<std::vector<OrtValue>> invoked = {};
};

extern "C" OrtStatus* RegisterCustomOps(OrtSessionOptions* options, const OrtApiBase* base);

namespace {

// Sets an output parameter, and reports success.
template <class T, class Value>
OrtStatus* give(T* result, Value value) {
  *result = value;
  return nullptr;
}

// They compute nothing.
void add_built_in_operators(OrtApi& api) {
  const auto succeed = [](auto... /*arguments*/) -> OrtStatus* { return nullptr; };
  api.CreateOpAttr = succeed;
  api.GetTensorMemoryInfo = succeed;
  api.CreateOp = succeed;
  api.CreateTensorWithDataAsOrtValue =
      [](const OrtMemoryInfo*, void* data, size_t, const int64_t* sizes, size_t rank, DType,
         OrtValue** out) { return give(out, new OrtValue{{sizes, sizes + rank}, {}, data}); };
  api.ReleaseValue = [](OrtValue* value) { delete value; };
  api.InvokeOp = [](const OrtKernelContext* run, const OrtOp*, const OrtValue* const* inputs,
                    int count, OrtValue* const* outputs, int) -> OrtStatus* {
    std::vector<OrtValue>& values = run->invoked.emplace_back();
    for (int k = 0; k < count; ++k)
      values.push_back(inputs[k] != nullptr ? *inputs[k] : OrtValue{});
    values.push_back(*outputs[0]);
    return nullptr;
  };
}

const OrtApi* get_api(uint32_t /*version*/) {
  static OrtApi api{};
  using Info = const OrtTensorTypeAndShapeInfo*;
  api.CreateStatus = [](ErrorCode, const char* text) { return new OrtStatus{text}; };
  api.GetErrorMessage = [](const OrtStatus* status) { return status->message.c_str(); };
  api.ReleaseStatus = [](OrtStatus* status) { delete status; };
  api.HasSessionConfigEntry = [](const OrtSessionOptions*, const char*, int* has) {
    return give(has, 0);
  };
  api.AddSessionConfigEntry = [](OrtSessionOptions*, const char*, const char*) -> OrtStatus* {
    return nullptr;
  };
  api.CreateCustomOpDomain = [](const char*, OrtCustomOpDomain** out) {
    return give(out, new OrtCustomOpDomain);
  };
  api.CustomOpDomain_Add = [](OrtCustomOpDomain* domain, const OrtCustomOp* op) {
    return give(&domain->ops.emplace_back(), op);
  };
  api.AddCustomOpDomain = [](OrtSessionOptions* options, OrtCustomOpDomain* domain) {
    return give(&options->domains.emplace_back(), domain);
  };
  api.KernelInfoGetAttribute_int64 = [](const OrtKernelInfo* info, const char* name, int64_t* out) {
    return info->attributes.count(name) != 0 ? give(out, info->attributes.at(name))
                                             : new OrtStatus{};
  };
  // No refusal has any words, on which the adapter must not depend.
  const auto refuse = [](auto... /*arguments*/) { return new OrtStatus{}; };
  api.KernelInfoGetAttribute_float = refuse;
  api.KernelInfoGetAttribute_string = refuse;
  api.KernelInfoGetAttributeArray_int64 = refuse;
  api.KernelInfoGetAttributeArray_float = refuse;
  api.KernelInfo_GetOutputCount = [](const OrtKernelInfo*, size_t* out) { return give(out, 1); };
  api.KernelInfo_GetOutputName = [](const OrtKernelInfo*, size_t, char* name, size_t* size) {
    if (name != nullptr) std::copy_n("Y", 2, name);
    return give(size, 2);
  };
  api.KernelContext_GetGPUComputeStream = [](const OrtKernelContext* run, void** out) {
    return give(out, run->stream);
  };
  api.KernelContext_GetInputCount = [](const OrtKernelContext* run, size_t* out) {
    return give(out, run->inputs.size());
  };
  api.KernelContext_GetInput = [](const OrtKernelContext* run, size_t index, const OrtValue** out) {
    return give(out, &run->inputs.at(index));
  };
  api.KernelContext_GetOutput = [](OrtKernelContext* run, size_t, const int64_t* sizes, size_t rank,
                                   OrtValue** out) {
    run->output.shape.assign(sizes, sizes + rank);
    run->output.data.resize(size_t(Tensor{nullptr, DType::kFloat32, run->output.shape}.size()));
    return give(out, &run->output);
  };
  api.GetTensorMutableData = [](OrtValue* value, void** out) {
    return give(out, value->data.data());
  };
  api.GetTensorTypeAndShape = [](const OrtValue* value, OrtTensorTypeAndShapeInfo** out) {
    return give(out, new OrtTensorTypeAndShapeInfo{value->shape});
  };
  api.ReleaseTensorTypeAndShapeInfo = [](OrtTensorTypeAndShapeInfo* info) { delete info; };
  api.GetTensorElementType = [](Info, DType* out) { return give(out, DType::kFloat32); };
  api.GetDimensionsCount = [](Info info, size_t* out) { return give(out, info->shape.size()); };
  api.GetDimensions = [](Info info, int64_t* out, size_t rank) -> OrtStatus* {
    std::copy_n(info->shape.begin(), rank, out);
    return nullptr;
  };
  add_built_in_operators(api);
  return &api;
}

void expect(bool holds, const char* what) {
  std::printf("%s: %s\n", holds ? "ok" : "FAILED", what);
  if (!holds) std::exit(1);
}

const OrtCustomOp* find_cuda_op(const OrtSessionOptions& options, const std::string& name) {
  for (const OrtCustomOpDomain* domain : options.domains) {
    for (const OrtCustomOp* op : domain->ops) {
      if (op->GetName(op) == name && op->GetInputType(op, 0) == DType::kFloat32 &&
          op->GetExecutionProviderType(op) == std::string("CUDAExecutionProvider")) {
        return op;
      }
    }
  }
  return nullptr;
}

void check_the_delegated_convolution(const OrtSessionOptions& options) {
  const OrtCustomOp* op = find_cuda_op(options, "MMCVModulatedDeformConv2d");
  const OrtKernelInfo info{
      {{"stride", 2}, {"padding", 0}, {"dilation", 1}, {"groups", 1}, {"deform_groups", 1}}};
  void* kernel = nullptr;
  expect(op->CreateKernelV2(op, get_api(kApiVersion), &info, &kernel) == nullptr,
         "creates a convolution");
  const auto zeros = [](Shape shape) {
    return OrtValue{shape,
                    std::vector<float>(size_t(Tensor{nullptr, DType::kFloat32, shape}.size()))};
  };
  const auto run_with = [&](int64_t side) {
    OrtKernelContext run{{zeros({2, 3, 4, 4}), zeros({2, 2, side, side}), zeros({2, 1, side, side}),
                          zeros({5, 3, 1, 1})},
                         {},
                         nullptr};
    expect(op->KernelComputeV2(kernel, &run) == nullptr, "runs it");
    return run;
  };
  expect(run_with(2).invoked.size() == 1, "hands over a whole batch");
  const OrtKernelContext run = run_with(4);
  expect(run.invoked.size() == 2, "hands over larger offsets image by image");
  const auto is_part = [&](size_t index, const OrtValue& whole, const Shape& shape, size_t first) {
    const OrtValue& part = run.invoked[1][index];
    return part.shape == shape && part.borrowed == &whole.data[first];
  };
  expect(
      is_part(0, run.inputs[0], {1, 3, 4, 4}, 48) && is_part(1, run.inputs[3], {5, 3, 1, 1}, 0) &&
          is_part(2, run.inputs[1], {1, 2, 2, 2}, 32) && run.invoked[1][3].borrowed == nullptr &&
          is_part(4, run.inputs[2], {1, 1, 2, 2}, 16) && is_part(5, run.output, {1, 5, 2, 2}, 20),
      "with the leading values of each");
  op->KernelDestroy(kernel);
}

void run_checks() {
  OrtSessionOptions options;
  const OrtApiBase base{get_api, nullptr};
  expect(RegisterCustomOps(&options, &base) == nullptr, "registers");
  expect(find_cuda_op(options, "NMSRotated") == nullptr, "leaves suppression to the CPU");
  check_the_delegated_convolution(options);
  const OrtCustomOp* attention = find_cuda_op(options, "DeformableAttention");
  expect(attention->GetInputMemoryType(attention, 1) == MemType::kCpuInput,
         "takes the levels on the CPU");
  const OrtCustomOp* op = find_cuda_op(options, "RoIPool");
  expect(op != nullptr, "offers RoIPool to the CUDA provider");
  expect(op->GetInputMemoryType(op, 1) == MemType::kDefault, "takes the boxes on the device");

  const OrtKernelInfo info{{{"pooled_w", 2}}};
  void* kernel = nullptr;
  expect(op->CreateKernelV2(op, get_api(kApiVersion), &info, &kernel) == nullptr, "creates it");
  int stream = 0;
  OrtKernelContext run{
      {{{1, 1, 2, 4}, {1, 7, 3, 4, 5, 6, 2, 0}}, {{2, 5}, {0, 0, 0, 3, 1, 9, 0, 0, 3, 1}}},
      {},
      &stream};
  cuda_shim::expected_stream = reinterpret_cast<cudaStream_t>(&stream);
  expect(op->KernelComputeV2(kernel, &run) == nullptr && cuda_shim::launches == 1,
         "launches on the run's stream");
  const std::vector<float>& y = run.output.data;
  expect(run.output.shape == Shape{2, 1, 1, 2} && y[0] == 7 && y[1] == 4, "pools the good row");
  expect(is_nan(y[2]) && is_nan(y[3]), "gives NaN for the bad row");

  cuda_shim::expected_stream = nullptr;
  const OrtStatus* failure = op->KernelComputeV2(kernel, &run);
  expect(failure != nullptr && failure->message.find("RoIPool: CUDA:") == 0,
         "reports a failed launch");
  delete failure;
  op->KernelDestroy(kernel);
}

}  // namespace
}  // namespace ortops::ort

int main() { ortops::ort::run_checks(); }
