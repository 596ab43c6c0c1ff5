#include "ops/registry.h"

#include "core/error.h"

namespace ortops {

const std::vector<Schema>& schemas() {
  static const std::vector<Schema> all = {
      corner_pool_schema(),
      roi_pool_schema(),
      rroi_align_schema(),
      deformable_psroi_pool_schema(),
      cummax_schema(),
      cummin_schema(),
      roi_align_schema(),
      roi_align_rotated_schema(),
      deform_roi_pool_schema(),
      rotated_feature_align_schema(),
      multi_scale_roi_align_schema(),
      multi_scale_roi_align_rotated_schema(),
      nms_schema(),
      soft_nms_schema(),
      nms_rotated_schema(),
      nms_match_schema(),
      deform_conv_schema(),
      modulated_deform_conv_schema(),
      grid_sampler_schema(),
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
