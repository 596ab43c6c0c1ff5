#include "ort/delegate.h"

#include <string>

namespace ortops::ort {
namespace {

Owned<OrtOpAttr> create_attribute(const OrtApi& api, const char* name,
                                  const AttributeValue& value) {
  OrtOpAttr* created = nullptr;
  if (const auto* text = std::get_if<std::string>(&value)) {
    check(api,
          api.CreateOpAttr(name, text->c_str(), int(text->size()), OpAttrType::kString, &created));
  } else if (const auto* list = std::get_if<std::vector<int64_t>>(&value)) {
    check(api,
          api.CreateOpAttr(name, list->data(), int(list->size()), OpAttrType::kInts, &created));
  } else {
    check(api, api.CreateOpAttr(name, &std::get<int64_t>(value), 1, OpAttrType::kInt, &created));
  }
  return {created, api.ReleaseOpAttr};
}

}  // namespace

Delegate::Delegate(const OrtApi& api, const OrtKernelInfo* info, const Delegation& delegation)
    : api_(api), inputs_(delegation.inputs), op_(nullptr, api.ReleaseOp) {
  std::vector<Owned<OrtOpAttr>> owned;
  std::vector<const OrtOpAttr*> attributes;
  for (const auto& [name, value] : delegation.attributes) {
    owned.push_back(create_attribute(api, name, value));
    attributes.push_back(owned.back().get());
  }
  std::vector<const char*> type_names = delegation.type_names;
  const std::vector<DType> types(type_names.size(), DType::kFloat32);
  OrtOp* op = nullptr;
  const Owned<OrtStatus> status(
      api.CreateOp(info, delegation.op_type, "", delegation.opset, type_names.data(), types.data(),
                   int(types.size()), attributes.data(), int(attributes.size()),
                   int(inputs_.size()), 1, &op),
      api.ReleaseStatus);
  op_.reset(op);
  if (status) {
    fail("it runs on the built-in ", delegation.op_type, ", which needs ONNX Runtime ",
         delegation.oldest_runtime, " or later (", api.GetErrorMessage(status.get()), ')');
  }
}

void Delegate::run(const SessionContext& context, const Shape& output_shape) const {
  // A missing optional input is null, and still counts.
  std::vector<const OrtValue*> inputs;
  inputs.reserve(inputs_.size());
  for (const int index : inputs_) {
    inputs.push_back(index < 0 ? nullptr : context.input_value(size_t(index)));
  }
  OrtValue* const output = context.output_value(0, output_shape);
  check(api_, api_.InvokeOp(context.kernel_context(), op_.get(), inputs.data(), int(inputs.size()),
                            &output, 1));
}

}  // namespace ortops::ort
