"""The four core operators, as functions.

Features are [N, C, H, W], in float32, float16, bfloat16 or float64, contiguous or channels-last.
`boxes` is one tensor whose first column is the batch index, or a list with one tensor for each
image, without that column. Sizes are an int or (height, width). Boxes count as constants.
"""

import torch
from torch import Tensor

from . import _arguments
from ._arguments import POOLER_NAMES, Boxes, Size, cast, pair, pair_list
from ._entry import also_takes, fx_leaf
from ._operator import define

_CORNER_POOL = define("MMCVCornerPool", "corner_pool")
_ROI_POOL = define("RoIPool", "roi_pool", **POOLER_NAMES)
_RROI_ALIGN = define("RRoIAlign", "rroi_align", **POOLER_NAMES)
_DEFORMABLE_PSROI_POOL = define("DeformablePSROIPool", "deformable_psroi_pool", **POOLER_NAMES)


def _unknown_mode(mode: str) -> ValueError:
    return ValueError(f"mode is {mode!r}, but must be 'top', 'bottom', 'left' or 'right'")


def corner_mode(mode: str) -> int:
    modes = ["top", "bottom", "left", "right"]
    if not torch.jit.is_scripting() and mode not in modes:
        raise _unknown_mode(mode)
    return modes.index(mode)


@fx_leaf
def corner_pool(input: Tensor, mode: str) -> Tensor:
    """CornerNet's running maximum. Exports as `mmcv::MMCVCornerPool`.

    Args:
        input: [N, C, H, W].
        mode: "top" gives each pixel the maximum of itself and all below it; "bottom", of all
            above; "left", of all to its right; "right", of all to its left.

    Returns:
        [N, C, H, W], in the layout of `input`. NaN spreads along the scan, as in `torch.cummax`.
    """
    return cast(_CORNER_POOL(_arguments.features(input), mode=corner_mode(mode)), input.dtype)


@fx_leaf
def roi_pool(input: Tensor, boxes: Boxes, output_size: Size, spatial_scale: float = 1.0) -> Tensor:
    """Fast R-CNN's maximum in each bin of a box, as in torchvision. Exports as `ortops::RoIPool`.

    Args:
        input: [N, C, H, W].
        boxes: [R, 5] of (batch index, x1, y1, x2, y2), or a list of [Ri, 4]. The scaled corners
            are rounded half away from zero, and both belong to the box.
        output_size: The bins along each side.
        spatial_scale: Pixels of `input` for each unit of `boxes`, such as 1/16.

    Returns:
        [R, C, height, width]. A bin that is off the map is 0.
    """
    x = _arguments.features(input)
    rois = _arguments.rois(boxes, x)
    height, width = pair(output_size, "output_size")
    pooled = _ROI_POOL(x, rois, pooled_h=height, pooled_w=width, spatial_scale=spatial_scale)
    return cast(pooled, input.dtype)


@fx_leaf
@also_takes(data="input", rois="boxes", pooled_size="output_size")
def rroi_align(
    input: Tensor,
    boxes: Boxes,
    output_size: Size,
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
) -> Tensor:
    """MXNet's bilinear crop of rotated boxes, set upright. Exports as `ortops::RRoIAlign`.

    Args:
        input: [N, C, H, W].
        boxes: [R, 6] of (batch index, cx, cy, w, h, angle), or a list of [Ri, 5]. The angle is in
            degrees, counter-clockwise as the image is shown. Nothing is rounded, pixel centres
            lie at whole numbers, and a scaled side counts as at least one pixel.
        output_size: The bins along each side.
        spatial_scale: Pixels of `input` for each unit of `boxes`.
        sampling_ratio: Samples along each side of a bin; 0 or less gives one for each pixel.

    Returns:
        [R, C, height, width]. Samples that are off the map count as 0.

    MXNet's keywords `data`, `rois` and `pooled_size` are accepted too.
    """
    x = _arguments.features(input)
    rois = _arguments.rois(boxes, x)
    height, width = pair(output_size, "output_size")
    pooled = _RROI_ALIGN(
        x,
        rois,
        pooled_h=height,
        pooled_w=width,
        spatial_scale=spatial_scale,
        sampling_ratio=sampling_ratio,
    )
    return cast(pooled, input.dtype)


@fx_leaf
def deformable_psroi_pool(
    input: Tensor,
    boxes: Boxes,
    trans: Tensor | None,
    output_size: Size,
    spatial_scale: float = 1.0,
    output_dim: int | None = None,
    group_size: Size = 1,
    part_size: Size | None = None,
    sample_per_part: int = 1,
    trans_std: float = 0.1,
) -> Tensor:
    """Deformable R-FCN's pooling. Exports as `ortops::DeformablePSROIPool`.

    Args:
        input: [N, C, H, W], with C at least `output_dim` times the groups of `group_size`.
        boxes: [R, 5] of (batch index, x1, y1, x2, y2), or a list of [Ri, 4]. The corners are
            rounded half away from zero before they are scaled, and both belong to the box.
        trans: [R, 2K, *part_size], the x and y offsets for each of K classes, which share out the
            output channels; or None. It has a gradient.
        output_size: The bins along each side.
        spatial_scale: Pixels of `input` for each unit of `boxes`.
        output_dim: Output channels; by default C divided by the groups of `group_size`.
        group_size: The grid of position-sensitive planes; 1 has every bin read the same planes.
        part_size: The grid of offsets; by default `output_size`.
        sample_per_part: Samples along each side of a bin.
        trans_std: The fraction of the box's side by which an offset of 1 moves a bin.

    Returns:
        [R, output_dim, height, width]: the mean of each bin's samples that are on the map, or 0.
    """
    x = _arguments.features(input)
    height, width = pair(output_size, "output_size")
    pooled = _DEFORMABLE_PSROI_POOL(
        x,
        _arguments.rois(boxes, x),
        None if trans is None else _arguments.geometry(trans, "trans", 4, x),
        pooled_h=height,
        pooled_w=width,
        spatial_scale=spatial_scale,
        group_size=pair_list(group_size, "group_size"),
        output_dim=output_dim,
        part_size=None if part_size is None else pair_list(part_size, "part_size"),
        sample_per_part=sample_per_part,
        trans_std=trans_std,
    )
    return cast(pooled, input.dtype)
