// The list of operators, to which each adds itself.
#pragma once

#include <string_view>
#include <vector>

#include "schema/operator.h"

namespace ortops {

// The version of every domain.
constexpr int kOpsetVersion = 1;

// A constant of this type, in any source file, adds an operator to the library.
class Registration {
 public:
  explicit Registration(Schema (*describe)()) noexcept;

 private:
  friend const std::vector<Schema>& schemas();

  Schema (*describe_)();
  const Registration* earlier_;
};

// In the order of their names.
const std::vector<Schema>& schemas();
const Schema& find_schema(std::string_view name);

}  // namespace ortops
