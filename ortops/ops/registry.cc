#include "ops/registry.h"

#include "core/error.h"

namespace ortops {

const std::vector<Schema>& schemas() {
  static const std::vector<Schema> all = {
      corner_pool_schema(),
      roi_pool_schema(),
      rroi_align_schema(),
      deformable_psroi_pool_schema(),
  };
  return all;
}

const Schema& find_schema(std::string_view name) {
  for (const Schema& schema : schemas()) {
    if (name == schema.name) return schema;
  }
  fail("there is no such operator");
}

}  // namespace ortops
