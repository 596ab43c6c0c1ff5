// Calls into ONNX Runtime, with its statuses turned into exceptions and back.
#pragma once

#include <memory>
#include <stdexcept>
#include <string>

#include "core/error.h"
#include "ort/abi.h"

namespace ortops::ort {

// Owns one of the runtime's objects, given the function that releases it.
template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

inline void check(const OrtApi& api, OrtStatus* status) {
  const Owned<OrtStatus> owned(status, api.ReleaseStatus);
  if (owned) throw std::runtime_error(api.GetErrorMessage(status));
}

// No exception may cross into the runtime.
template <class Body>
OrtStatus* status_of(const OrtApi& api, const char* name, const Body& body) noexcept {
  const Failure failure = attempt(name, body);
  if (failure.kind == Failure::kNone) return nullptr;
  return api.CreateStatus(
      failure.kind == Failure::kInvalidArgument ? ErrorCode::kInvalidArgument : ErrorCode::kFail,
      failure.message);
}

// For the runtime's getters that are called once for the size, and again for the text.
template <class Get>
std::string read_text(const OrtApi& api, const Get& get) {
  size_t size = 0;
  check(api, get(nullptr, &size));
  std::string text(size, '\0');
  check(api, get(text.data(), &size));
  text.resize(size - 1);
  return text;
}

}  // namespace ortops::ort
