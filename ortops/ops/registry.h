#pragma once

#include <string_view>
#include <vector>

#include "core/operator.h"

namespace ortops {

// The version of every domain.
constexpr int kOpsetVersion = 1;

const std::vector<Schema>& schemas();
const Schema& find_schema(std::string_view name);

Schema corner_pool_schema();
Schema roi_pool_schema();
Schema rroi_align_schema();
Schema deformable_psroi_pool_schema();

}  // namespace ortops
