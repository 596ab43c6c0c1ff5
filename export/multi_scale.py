"""RoIAlign over a feature pyramid, as one node: each box is pooled from the level that suits it."""

from torch import Tensor

from . import _arguments
from ._arguments import POOLER_NAMES, Boxes, Scales, Size, Tensors, cast, pair
from ._entry import fx_leaf
from ._operator import define

_UPRIGHT = define("MultiScaleRoIAlign", "multi_scale_roi_align", X="maps", **POOLER_NAMES)
_ROTATED = define(
    "MultiScaleRoIAlignRotated", "multi_scale_roi_align_rotated", X="maps", **POOLER_NAMES
)


def _levels(maps: Tensors) -> list[Tensor]:
    if len(maps) == 0:
        raise ValueError("maps is empty, but must hold at least one feature map")
    levels = [_arguments.features(x, f"maps[{level}]") for level, x in enumerate(maps)]
    # Under autocast, the levels can come in different types.
    return [cast(x, levels[0].dtype) for x in levels]


@fx_leaf
def multi_scale_roi_align(
    maps: Tensors,
    boxes: Boxes,
    output_size: Size,
    spatial_scales: Scales,
    sampling_ratio: int = -1,
    aligned: bool = False,
    canonical_scale: float = 224.0,
    canonical_level: int = 4,
) -> Tensor:
    """torchvision's pooler, for known scales. Exports as `ortops::MultiScaleRoIAlign`.

    Args:
        maps: Each [N, C, Hi, Wi], finest first.
        boxes: [R, 5] of (batch index, x1, y1, x2, y2), or a list of [Ri, 4].
        output_size: The bins along each side.
        spatial_scales: One for each map. A map of scale 2^-k is level k.
        sampling_ratio: Samples along each side of a bin; 0 or less gives one for each pixel.
        aligned: Shift the boxes by half a pixel, and let them be smaller than one.
        canonical_scale: A box with this side (the root of its area) goes to `canonical_level`,
            and each doubling one level further.

    Returns:
        [R, C, height, width].
    """
    levels = _levels(maps)
    rois = _arguments.rois(boxes, levels[0])
    height, width = pair(output_size, "output_size")
    pooled = _UPRIGHT(
        rois,
        levels,
        pooled_h=height,
        pooled_w=width,
        spatial_scales=list(spatial_scales),
        sampling_ratio=sampling_ratio,
        aligned=int(aligned),
        canonical_scale=canonical_scale,
        canonical_level=canonical_level,
    )
    return cast(pooled, maps[0].dtype)


@fx_leaf
def multi_scale_roi_align_rotated(
    maps: Tensors,
    boxes: Boxes,
    output_size: Size,
    spatial_scales: Scales,
    sampling_ratio: int = -1,
    aligned: bool = True,
    clockwise: bool = False,
    finest_scale: float = 56.0,
) -> Tensor:
    """mmrotate's pooler, for known scales. Exports as `ortops::MultiScaleRoIAlignRotated`.

    It is as `multi_scale_roi_align`, but a box is (batch index, cx, cy, w, h, radians), as in
    `roi_align_rotated`. One whose side is under twice `finest_scale` goes to the first map, and
    each doubling one map further.
    """
    levels = _levels(maps)
    rois = _arguments.rois(boxes, levels[0])
    height, width = pair(output_size, "output_size")
    pooled = _ROTATED(
        rois,
        levels,
        pooled_h=height,
        pooled_w=width,
        spatial_scales=list(spatial_scales),
        sampling_ratio=sampling_ratio,
        aligned=int(aligned),
        clockwise=int(clockwise),
        finest_scale=finest_scale,
    )
    return cast(pooled, maps[0].dtype)
