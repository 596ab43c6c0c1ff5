#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <string>
#include <variant>
#include <vector>

namespace ortops {

// A value of an ONNX attribute type that no operator takes, such as TENSOR.
struct ForeignValue {
  bool operator==(ForeignValue /*unused*/) const { return true; }
};

using AttributeValue = std::variant<std::monostate, int64_t, float, std::string,
                                    std::vector<int64_t>, std::vector<float>, ForeignValue>;

// The values are ONNX's.
enum class AttributeType : int32_t { kFloat = 1, kInt = 2, kString = 3, kFloats = 6, kInts = 7 };

// The declaration of one attribute. It is required unless it has a default or is optional.
struct Attribute {
  const char* name;
  AttributeType type;
  const char* doc;
  bool required = true;
  AttributeValue fallback = {};
  // Numbers, and the items of lists, are finite and lie in this range.
  double low = -std::numeric_limits<double>::infinity();
  double high = std::numeric_limits<double>::infinity();
  bool excludes_low = false;
  size_t length = 0;                         // Of a list, or 0 for any.
  std::vector<AttributeValue> choices = {};  // If there are any, it is one of them.
  // Other spellings that exporters write.
  std::vector<const char*> aliases = {};
  bool repeats_number = false;  // A list of two may come as the one number that both are.

  Attribute optional() &&;
  Attribute defaults_to(AttributeValue value) &&;
  Attribute between(double least, double most) &&;
  Attribute at_least(double least) &&;
  Attribute positive() &&;
  Attribute items(size_t count) &&;
  Attribute one_of(std::vector<AttributeValue> values) &&;
  Attribute also_spelt(std::vector<const char*> names) &&;
  Attribute or_one_number() &&;

  // Such as "a whole number from 0 to 3".
  std::string expectation() const;
};

// The most that a size attribute may be, and the most bins or samples that one RoI may have.
constexpr int64_t kMaxSize = int64_t{1} << 26;

Attribute int_attribute(const char* name, const char* doc);
Attribute float_attribute(const char* name, const char* doc);
Attribute flag_attribute(const char* name, const char* doc);
Attribute size_attribute(const char* name, const char* doc);
Attribute size_pair_attribute(const char* name, const char* doc);

// A node's attributes: checked, converted to their declared types, and completed with defaults.
class Attributes {
 public:
  using Lookup = std::function<AttributeValue(const char* name)>;

  Attributes(const std::vector<Attribute>& declared, const Lookup& lookup);

  bool has(const char* name) const { return values_.count(name) != 0; }
  bool flag(const char* name) const { return integer(name) != 0; }
  int64_t integer(const char* name) const { return get<int64_t>(name); }
  int32_t size(const char* name) const { return int32_t(integer(name)); }
  float real(const char* name) const { return get<float>(name); }
  const std::string& text(const char* name) const { return get<std::string>(name); }
  const std::vector<int64_t>& integers(const char* name) const {
    return get<std::vector<int64_t>>(name);
  }
  const std::vector<float>& reals(const char* name) const { return get<std::vector<float>>(name); }

 private:
  template <class T>
  const T& get(const char* name) const {
    return std::get<T>(values_.at(name));
  }

  std::map<std::string, AttributeValue> values_;
};

// As JSON, for every value that a declaration can hold.
std::string to_string(const AttributeValue& value);

}  // namespace ortops
