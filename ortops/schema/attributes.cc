#include "schema/attributes.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "core/error.h"
#include "schema/misspellings.h"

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
  if (integer && attribute.repeats_number) return std::vector<int64_t>(2, *integer);
  const auto* real = std::get_if<float>(&value);
  if (real && attribute.type == AttributeType::kInt && std::abs(*real) < 0x1p63F &&
      std::trunc(*real) == *real) {
    return int64_t(*real);
  }
  return value;
}

bool is_valid(const Attribute& attribute, const AttributeValue& value) {
  if (!attribute.choices.empty()) {
    return std::count(attribute.choices.begin(), attribute.choices.end(), value) != 0;
  }
  switch (attribute.type) {
    case AttributeType::kInt: {
      const auto* integer = std::get_if<int64_t>(&value);
      return integer != nullptr && in_range(attribute, double(*integer));
    }
    case AttributeType::kFloat: {
      const auto* real = std::get_if<float>(&value);
      return real != nullptr && in_range(attribute, *real);
    }
    case AttributeType::kString:
      return std::holds_alternative<std::string>(value);
    case AttributeType::kInts:
      return is_valid_list<int64_t>(attribute, value);
    default:
      return is_valid_list<float>(attribute, value);
  }
}

std::string bound_to_string(double bound) {
  return bound == double(kMaxSize) ? "2^26" : concatenate(bound);
}

// Such as " from 0 to 3", or nothing.
std::string range_to_string(const Attribute& attribute) {
  if (!std::isfinite(attribute.low)) return "";
  if (std::isfinite(attribute.high)) {
    return concatenate(" from ", attribute.low, " to ", bound_to_string(attribute.high));
  }
  return concatenate(attribute.excludes_low ? " above " : " of at least ", attribute.low);
}

bool is_missing(const AttributeValue& value) {
  return std::holds_alternative<std::monostate>(value);
}

// The value that a node gives under any of an attribute's spellings, or else the default.
AttributeValue read(const Attribute& attribute, const Attributes::Lookup& lookup) {
  const char* spelling = attribute.name;
  AttributeValue value = with_declared_type(attribute, lookup(spelling));
  for (const char* alias : attribute.aliases) {
    if (!is_missing(value)) break;
    value = with_declared_type(attribute, lookup(alias));
    if (!is_missing(value)) spelling = alias;
  }
  if (is_missing(value)) {
    for (const char* mistake : misspellings(attribute.name)) {
      if (is_missing(lookup(mistake))) continue;
      fail("attribute ", mistake, " is unknown; use ", attribute.name, " in its place");
    }
    value = attribute.fallback;
  }
  if (is_missing(value) ? attribute.required : !is_valid(attribute, value)) {
    fail("attribute ", spelling, " is ", is_missing(value) ? "missing" : to_string(value),
         ", but must be ", attribute.expectation());
  }
  return value;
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

Attribute Attribute::one_of(std::vector<AttributeValue> values) && {
  choices = std::move(values);
  return std::move(*this);
}

Attribute Attribute::also_spelt(std::vector<const char*> names) && {
  aliases = std::move(names);
  return std::move(*this);
}

Attribute Attribute::or_one_number() && {
  repeats_number = true;
  return std::move(*this);
}

std::string Attribute::expectation() const {
  std::string text;
  for (const AttributeValue& choice : choices) {
    const auto* word = std::get_if<std::string>(&choice);
    text += (text.empty() ? "" : " or ") + (word != nullptr ? *word : to_string(choice));
  }
  if (!choices.empty()) return text;
  const bool whole = type == AttributeType::kInt || type == AttributeType::kInts;
  const char* noun = whole ? "whole number" : "finite number";
  if (type == AttributeType::kInt || type == AttributeType::kFloat) {
    text = concatenate("a ", noun);
  } else {
    text = concatenate("a list of ", length > 0 ? concatenate(length, ' ') : "", noun, 's');
  }
  return text + range_to_string(*this) + (repeats_number ? ", or one for both" : "");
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
    try {
      AttributeValue value = read(attribute, lookup);
      if (!is_missing(value)) values_.emplace(attribute.name, std::move(value));
    } catch (const InvalidArgument& fault) {
      faults += concatenate(faults.empty() ? "" : "; ", fault.what());
    }
  }
  if (!faults.empty()) fail(faults);
}

std::string to_string(const AttributeValue& value) { return std::visit(Printer{}, value); }

}  // namespace ortops
