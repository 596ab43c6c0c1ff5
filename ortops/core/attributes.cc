#include "core/attributes.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "core/error.h"

namespace ortops {
namespace {

struct Printer {
  std::string operator()(std::monostate /*unused*/) const { return "null"; }
  std::string operator()(ForeignValue /*unused*/) const { return "of another type"; }
  std::string operator()(int64_t value) const { return std::to_string(value); }
  std::string operator()(float value) const { return concatenate(value); }
  std::string operator()(const std::string& value) const {
    // The text comes from a model file, and ends up in terminals and UTF-8 decoders.
    std::string printable = value.substr(0, 40);
    for (char& letter : printable) letter = letter >= ' ' && letter <= '~' ? letter : '?';
    return '"' + printable + '"';
  }
  template <class T>
  std::string operator()(const std::vector<T>& values) const {
    std::string text;
    for (const T value : values) text += (text.empty() ? "" : ",") + (*this)(value);
    return '[' + text + ']';
  }
};

bool in_range(const Attribute& attribute, double value) {
  return std::isfinite(value) && value >= attribute.low && value <= attribute.high &&
         !(attribute.excludes_low && value == attribute.low);
}

template <class T>
bool is_valid_list(const Attribute& attribute, const AttributeValue& value) {
  const auto* list = std::get_if<std::vector<T>>(&value);
  return list != nullptr && !list->empty() &&
         (attribute.length == 0 || list->size() == attribute.length) &&
         std::all_of(list->begin(), list->end(),
                     [&](T item) { return in_range(attribute, double(item)); });
}

// Exporters mix up INT and FLOAT, so a whole number may come as either.
AttributeValue with_declared_type(const Attribute& attribute, const AttributeValue& value) {
  const auto* integer = std::get_if<int64_t>(&value);
  if (integer && attribute.type == AttributeType::kFloat) return float(*integer);
  const auto* real = std::get_if<float>(&value);
  if (real && attribute.type == AttributeType::kInt && std::abs(*real) < 0x1p63F &&
      std::trunc(*real) == *real) {
    return int64_t(*real);
  }
  return value;
}

bool is_valid(const Attribute& attribute, const AttributeValue& value) {
  switch (attribute.type) {
    case AttributeType::kInt: {
      const auto* integer = std::get_if<int64_t>(&value);
      return integer != nullptr && in_range(attribute, double(*integer));
    }
    case AttributeType::kFloat: {
      const auto* real = std::get_if<float>(&value);
      return real != nullptr && in_range(attribute, *real);
    }
    case AttributeType::kString: {
      const auto* text = std::get_if<std::string>(&value);
      return text != nullptr &&
             std::count(attribute.choices.begin(), attribute.choices.end(), *text) != 0;
    }
    case AttributeType::kInts:
      return is_valid_list<int64_t>(attribute, value);
    default:
      return is_valid_list<float>(attribute, value);
  }
}

std::string bound_to_string(double bound) {
  return bound == double(kMaxSize) ? "2^26" : concatenate(bound);
}

}  // namespace

Attribute Attribute::optional() && {
  required = false;
  return std::move(*this);
}

Attribute Attribute::defaults_to(AttributeValue value) && {
  fallback = std::move(value);
  return std::move(*this).optional();
}

Attribute Attribute::between(double least, double most) && {
  high = most;
  return std::move(*this).at_least(least);
}

Attribute Attribute::at_least(double least) && {
  low = least;
  return std::move(*this);
}

Attribute Attribute::positive() && {
  excludes_low = true;
  return std::move(*this).at_least(0);
}

Attribute Attribute::items(size_t count) && {
  length = count;
  return std::move(*this);
}

Attribute Attribute::one_of(std::vector<std::string> names) && {
  choices = std::move(names);
  return std::move(*this);
}

std::string Attribute::expectation() const {
  std::string text;
  if (type == AttributeType::kString) {
    for (const std::string& choice : choices) text += (text.empty() ? "" : " or ") + choice;
    return text;
  }
  const bool whole = type == AttributeType::kInt || type == AttributeType::kInts;
  const char* noun = whole ? "whole number" : "finite number";
  if (type == AttributeType::kInt || type == AttributeType::kFloat) {
    text = concatenate("a ", noun);
  } else {
    text = concatenate("a list of ", length > 0 ? concatenate(length, ' ') : "", noun, 's');
  }
  if (!std::isfinite(low)) return text;
  if (std::isfinite(high)) return concatenate(text, " from ", low, " to ", bound_to_string(high));
  return concatenate(text, excludes_low ? " above " : " of at least ", low);
}

Attribute int_attribute(const char* name, const char* doc) {
  return {name, AttributeType::kInt, doc};
}

Attribute float_attribute(const char* name, const char* doc) {
  return {name, AttributeType::kFloat, doc};
}

Attribute flag_attribute(const char* name, const char* doc) {
  return int_attribute(name, doc).between(0, 1);
}

Attribute size_attribute(const char* name, const char* doc) {
  return int_attribute(name, doc).between(1, kMaxSize);
}

Attribute size_pair_attribute(const char* name, const char* doc) {
  return Attribute{name, AttributeType::kInts, doc}.between(1, kMaxSize).items(2);
}

Attributes::Attributes(const std::vector<Attribute>& declared, const Lookup& lookup) {
  std::string faults;
  for (const Attribute& attribute : declared) {
    AttributeValue value = lookup(attribute.name);
    if (std::holds_alternative<std::monostate>(value)) value = attribute.fallback;
    const bool missing = std::holds_alternative<std::monostate>(value);
    value = with_declared_type(attribute, value);
    if (is_valid(attribute, value)) {
      values_.emplace(attribute.name, std::move(value));
    } else if (!missing || attribute.required) {
      faults += concatenate(faults.empty() ? "" : "; ", "attribute ", attribute.name, " is ",
                            missing ? "missing" : to_string(value), ", but must be ",
                            attribute.expectation());
    }
  }
  if (!faults.empty()) fail(faults);
}

std::string to_string(const AttributeValue& value) { return std::visit(Printer{}, value); }

}  // namespace ortops
