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
Schema cummax_schema();
Schema cummin_schema();
Schema roi_align_schema();
Schema roi_align_rotated_schema();
Schema deform_roi_pool_schema();
Schema rotated_feature_align_schema();
Schema multi_scale_roi_align_schema();
Schema multi_scale_roi_align_rotated_schema();
Schema nms_schema();
Schema soft_nms_schema();
Schema nms_rotated_schema();
Schema nms_match_schema();
Schema deform_conv_schema();
Schema modulated_deform_conv_schema();
Schema grid_sampler_schema();

}  // namespace ortops
