#include "schema/misspellings.h"

#include <algorithm>

namespace ortops {
namespace {

using Names = std::vector<const char*>;

Names one_side(Names names) {
  names.insert(names.end(), {"pooled_size", "pooled_shape", "output_size", "output_shape",
                             "out_size", "pool_size"});
  return names;
}

// Each row holds the names of one setting.
const std::vector<Names>& settings() {
  static const std::vector<Names> all = {
      one_side({"pooled_h", "pooled_height", "output_height", "aligned_height", "out_h"}),
      one_side(
          {"pooled_w", "pooled_width", "output_width", "aligned_width", "aligned_weight", "out_w"}),
      {"spatial_scale", "spatial_scales", "scale", "scales", "featmap_strides", "pyramid_scales"},
      {"sampling_ratio", "sample_per_part", "sample_num", "sample_points", "spatial_bins_x",
       "spatial_bins_y"},
      {"trans_std", "gamma"},
      {"output_dim", "output_channels", "out_channels"},
      {"group_size", "groups", "group", "group_h", "group_w", "group_height", "group_width"},
      {"part_size", "part_h", "part_w", "part_height", "part_width"},
      {"aligned", "align_corners", "coordinate_transformation_mode", "aligned_mode"},
      {"clockwise", "clockwise_mode"},
      {"canonical_scale", "finest_scale", "canonical_box_size", "roi_canonical_scale"},
      {"canonical_level", "roi_canonical_level"},
      {"center_point_box", "box_encoding", "box_coding"},
      {"points", "num_points", "num_points_list", "n_points"},
      {"box_scale", "offset_scale"},
      {"order", "data_format"},
  };
  return all;
}

}  // namespace

std::vector<const char*> misspellings(std::string_view name) {
  for (const Names& names : settings()) {
    if (std::find(names.begin(), names.end(), name) != names.end()) return names;
  }
  return {};
}

}  // namespace ortops
