#include "ort/delegate.h"

namespace ortops::ort {
namespace {

Owned<OrtOpAttr> create_attribute(const OrtApi& api, const char* name,
                                  const AttributeValue& value) {
  OrtOpAttr* created = nullptr;
  if (const auto* list = std::get_if<std::vector<int64_t>>(&value)) {
    check(api,
          api.CreateOpAttr(name, list->data(), int(list->size()), OpAttrType::kInts, &created));
  } else {
    check(api, api.CreateOpAttr(name, &std::get<int64_t>(value), 1, OpAttrType::kInt, &created));
  }
  return {created, api.ReleaseOpAttr};
}

}  // namespace

Delegate::Delegate(const OrtApi& api, const OrtKernelInfo* info, const Delegation& delegation,
                   DType dtype)
    : api_(api), delegation_(delegation), op_(nullptr, api.ReleaseOp) {
  std::vector<Owned<OrtOpAttr>> owned;
  std::vector<const OrtOpAttr*> attributes;
  for (const auto& [name, value] : delegation.attributes) {
    owned.push_back(create_attribute(api, name, value));
    attributes.push_back(owned.back().get());
  }
  const char* type_name = "T";
  OrtOp* op = nullptr;
  const Owned<OrtStatus> status(
      api.CreateOp(info, delegation.op_type, "", delegation.opset, &type_name, &dtype, 1,
                   attributes.data(), int(attributes.size()), delegation.input_count, 1, &op),
      api.ReleaseStatus);
  op_.reset(op);
  if (status) {
    fail("it runs on the built-in ", delegation.op_type, ", which needs ONNX Runtime ",
         delegation.oldest_runtime, " or later (", api.GetErrorMessage(status.get()), ')');
  }
}

void Delegate::run(SessionContext& context, const Tensors& inputs, Tensor output) const {
  output.data = context.allocate_output(0, output);
  if (output.size() == 0) return;
  const OrtMemoryInfo* memory = nullptr;
  check(api_, api_.GetTensorMemoryInfo(context.input_value(0), &memory));
  for (const Tensors& tensors : delegation_.runs(inputs, output)) {
    std::vector<Owned<OrtValue>> owned;
    // A missing optional input is null, and still counts.
    std::vector<OrtValue*> values(tensors.size());
    for (size_t index = 0; index < tensors.size(); ++index) {
      const Tensor& tensor = tensors[index];
      if (!tensor.present()) continue;
      check(api_, api_.CreateTensorWithDataAsOrtValue(memory, tensor.data, tensor.bytes(),
                                                      tensor.shape.data(), tensor.shape.size(),
                                                      tensor.dtype, &values[index]));
      owned.emplace_back(values[index], api_.ReleaseValue);
    }
    check(api_, api_.InvokeOp(context.kernel_context(), op_.get(), values.data(),
                              delegation_.input_count, &values.back(), 1));
  }
}

}  // namespace ortops::ort
