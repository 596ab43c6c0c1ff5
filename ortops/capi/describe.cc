#include "capi/describe.h"

#include <iomanip>
#include <vector>

#include "core/error.h"
#include "cpu/kernels.h"
#include "ops/backend.h"
#include "ops/registry.h"

namespace ortops::capi {
namespace {

// All the text is our own, and has no control characters.
std::string json(const std::string& text) { return concatenate(std::quoted(text)); }
std::string json(const char* text) { return json(std::string(text)); }
std::string json(bool flag) { return flag ? "true" : "false"; }
std::string json(int number) { return std::to_string(number); }
std::string json(DType dtype) { return json(int(dtype)); }
std::string json(const AttributeValue& value) { return to_string(value); }
std::string json(const Attribute& attribute);
std::string json(const Port& port);
std::string json(const Schema& schema);

template <class T>
std::string json(const std::vector<T>& items) {
  std::string text;
  for (const T& item : items) text += (text.empty() ? "" : ",") + json(item);
  return '[' + text + ']';
}

class Object {
 public:
  template <class T>
  Object& add(const char* key, const T& value) {
    text_ += (text_.empty() ? "" : ",") + json(key) + ':' + json(value);
    return *this;
  }
  std::string close() const { return '{' + text_ + '}'; }

 private:
  std::string text_;
};

std::string json(const Attribute& attribute) {
  return Object()
      .add("name", attribute.name)
      .add("aliases", attribute.aliases)
      .add("type", int(attribute.type))
      .add("doc", attribute.doc)
      .add("required", attribute.required)
      .add("default", attribute.fallback)
      .add("expectation", attribute.expectation())
      .close();
}

std::string json(const Port& port) {
  constexpr const char* kTypes[] = {"feature", "geometry", "int32", "int64"};
  return Object()
      .add("name", port.name)
      .add("type", kTypes[int(port.type)])
      .add("dimensions", port.dimensions)
      .add("doc", port.doc)
      .add("optional", port.arity == Arity::kOptional)
      .add("variadic", port.arity == Arity::kVariadic)
      .add("differentiable", port.differentiable)
      .add("any_layout", port.any_layout)
      .add("full_precision", port.full_precision)
      .close();
}

std::string json(const Schema& schema) {
  return Object()
      .add("name", schema.name)
      .add("aliases", schema.aliases)
      .add("doc", schema.doc)
      .add("domains", schema.domains)
      .add("feature_types", schema.feature_types)
      .add("inputs", schema.inputs)
      .add("outputs", schema.outputs)
      .add("attributes", schema.attributes)
      .add("runs_on_cuda", runs_on_cuda(schema))
      .add("delegated", schema.kernel == Kernel::kDelegated)
      .close();
}

}  // namespace

std::string describe() {
  return Object()
      .add("version", ORTOPS_VERSION)
      .add("opset", kOpsetVersion)
      .add("instruction_set", cpu::active_kernels().instruction_set)
      .add("cuda", has_cuda())
      .add("schemas", schemas())
      .close();
}

}  // namespace ortops::capi
