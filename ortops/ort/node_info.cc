#include "ort/node_info.h"

#include <cstring>
#include <vector>

#include "ort/runtime.h"

namespace ortops::ort {
namespace {

bool succeeded(const OrtApi& api, OrtStatus* status) {
  return Owned<OrtStatus>(status, api.ReleaseStatus) == nullptr;
}

template <class T, class Get>
std::vector<T> read_list(const OrtApi& api, const OrtKernelInfo* info, const char* name, Get get) {
  size_t size = 0;
  if (!succeeded(api, get(info, name, nullptr, &size)) || size == 0) return {};
  std::vector<T> values(size);
  check(api, get(info, name, values.data(), &size));
  return values;
}

}  // namespace

AttributeValue read_attribute(const OrtApi& api, const OrtKernelInfo* info, const char* name) {
  int64_t integer = 0;
  const Owned<OrtStatus> refusal(api.KernelInfoGetAttribute_int64(info, name, &integer),
                                 api.ReleaseStatus);
  if (!refusal) return integer;
  // A missing attribute and one of another type have the same error code; only the text differs.
  if (std::strstr(api.GetErrorMessage(refusal.get()), "No attribute") != nullptr) return {};

  float real = 0;
  if (succeeded(api, api.KernelInfoGetAttribute_float(info, name, &real))) return real;
  const auto get_text = [&](char* text, size_t* size) {
    return api.KernelInfoGetAttribute_string(info, name, text, size);
  };
  size_t size = 0;
  if (succeeded(api, get_text(nullptr, &size))) return read_text(api, get_text);
  auto integers = read_list<int64_t>(api, info, name, api.KernelInfoGetAttributeArray_int64);
  if (!integers.empty()) return integers;
  auto reals = read_list<float>(api, info, name, api.KernelInfoGetAttributeArray_float);
  if (!reals.empty()) return reals;
  return ForeignValue{};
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
