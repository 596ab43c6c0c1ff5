#include "capi/describe.h"

#include <iomanip>
#include <vector>

#include "backend/backend.h"
#include "capi/tuning.h"
#include "core/error.h"
#include "cpu/simd/dispatch.h"
#include "schema/registry.h"

namespace ortops::capi {
namespace {

// All the text is our own, and has no control characters.
std::string json(const std::string& text) { return concatenate(std::quoted(text)); }
std::string json(const char* text) { return json(std::string(text)); }
std::string json(bool flag) { return flag ? "true" : "false"; }
std::string json(int number) { return std::to_string(number); }
std::string json(DType dtype) { return json(int(dtype)); }
std::string json(const AttributeValue& value) { return to_string(value); }
class Object;
std::string json(const Object& object);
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

std::string json(const Object& object) { return object.close(); }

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
  constexpr const char* kTypes[] = {"feature", "geometry", "listed"};
  return Object()
      .add("name", port.name)
      .add("type", kTypes[int(port.type)])
      .add("dtypes", port.dtypes)
      .add("dimensions", port.dimensions)
      .add("doc", port.doc)
      .add("optional", port.arity == Arity::kOptional)
      .add("variadic", port.arity == Arity::kVariadic)
      .add("differentiable", port.differentiable)
      .add("any_layout", port.any_layout)
      .add("full_precision", port.full_precision)
      .add("other_shapes", port.other_shapes)
      .add("lists_rows", port.lists_rows)
      .add("on_cpu", port.on_cpu)
      .close();
}

std::string json(const Schema& schema) {
  constexpr const char* kKernels[] = {"cpu_and_cuda", "cpu_only", "delegated_on_cuda"};
  return Object()
      .add("name", schema.name)
      .add("aliases", schema.aliases)
      .add("doc", schema.doc)
      .add("domains", schema.domains)
      .add("feature_types", schema.feature_types)
      .add("inputs", schema.inputs)
      .add("outputs", schema.outputs)
      .add("attributes", schema.attributes)
      .add("runs_on_cuda", schema.runs_on_cuda(has_cuda()))
      .add("kernel", kKernels[int(schema.kernel)])
      .add("atomic_gradients", schema.atomic_gradients)
      .close();
}

Object default_costs() {
  Object object;
  cpu::CostModel defaults;
  for (const auto& [name, value] : named_costs(defaults))
    object.add(name, AttributeValue(float(*value)));
  return object;
}

}  // namespace

std::string describe() {
  return Object()
      .add("version", ORTOPS_VERSION)
      .add("opset", kOpsetVersion)
      .add("instruction_set", cpu::name_of(cpu::active_isa()))
      .add("cuda", has_cuda())
      .add("cuda_toolkit", cuda_build().toolkit)
      .add("cuda_architectures", cuda_build().architectures)
      .add("costs", default_costs())
      .add("strategies", std::vector<const char*>(kStrategyNames.begin(), kStrategyNames.end()))
      .add("schemas", schemas())
      .close();
}

}  // namespace ortops::capi
