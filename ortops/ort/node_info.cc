#include "ort/node_info.h"

#include <optional>
#include <vector>

#include "ort/runtime.h"

namespace ortops::ort {
namespace {

bool succeeded(const OrtApi& api, OrtStatus* status) {
  return Owned<OrtStatus>(status, api.ReleaseStatus) == nullptr;
}

// Empty if the attribute is of another type, or nothing if the getter refuses it.
template <class T, class Get>
std::optional<std::vector<T>> read_list(const OrtApi& api, const OrtKernelInfo* info,
                                        const char* name, Get get) {
  size_t size = 0;
  if (!succeeded(api, get(info, name, nullptr, &size))) return std::nullopt;
  std::vector<T> values(size);
  if (size > 0) check(api, get(info, name, values.data(), &size));
  return values;
}

}  // namespace

// A missing attribute and one of another type get the same error code. So one is missing if every
// getter refuses it; those for lists accept any that exists.
AttributeValue read_attribute(const OrtApi& api, const OrtKernelInfo* info, const char* name) {
  int64_t integer = 0;
  if (succeeded(api, api.KernelInfoGetAttribute_int64(info, name, &integer))) return integer;
  float real = 0;
  if (succeeded(api, api.KernelInfoGetAttribute_float(info, name, &real))) return real;
  const auto get_text = [&](char* text, size_t* size) {
    return api.KernelInfoGetAttribute_string(info, name, text, size);
  };
  size_t size = 0;
  if (succeeded(api, get_text(nullptr, &size))) return read_text(api, get_text);
  auto integers = read_list<int64_t>(api, info, name, api.KernelInfoGetAttributeArray_int64);
  if (integers && !integers->empty()) return *integers;
  auto reals = read_list<float>(api, info, name, api.KernelInfoGetAttributeArray_float);
  if (reals && !reals->empty()) return *reals;
  return integers || reals ? AttributeValue(ForeignValue{}) : AttributeValue();
}

size_t count_outputs(const OrtApi& api, const OrtKernelInfo* info) {
  size_t count = 0;
  check(api, api.KernelInfo_GetOutputCount(info, &count));
  const auto get_last_name = [&](char* text, size_t* size) {
    return api.KernelInfo_GetOutputName(info, count - 1, text, size);
  };
  while (count > 0 && read_text(api, get_last_name).empty()) --count;
  return count;
}

}  // namespace ortops::ort
