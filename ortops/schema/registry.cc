#include "schema/registry.h"

#include <algorithm>
#include <utility>

#include "core/error.h"

namespace ortops {
namespace {

// Registrations are linked, so that loading the library allocates nothing and cannot throw.
const Registration* latest = nullptr;

}  // namespace

Registration::Registration(Schema (*describe)()) noexcept
    : describe_(describe), earlier_(std::exchange(latest, this)) {}

const std::vector<Schema>& schemas() {
  static const std::vector<Schema> all = [] {
    std::vector<Schema> list;
    for (const Registration* own = latest; own != nullptr; own = own->earlier_) {
      list.push_back(own->describe_());
    }
    std::sort(list.begin(), list.end(),
              [](const Schema& a, const Schema& b) { return std::string_view(a.name) < b.name; });
    return list;
  }();
  return all;
}

const Schema& find_schema(std::string_view name) {
  for (const Schema& schema : schemas()) {
    if (name == schema.name) return schema;
  }
  fail("there is no such operator");
}

}  // namespace ortops
