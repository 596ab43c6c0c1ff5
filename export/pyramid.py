"""RoIAlign over a feature pyramid, as one node: each box is pooled from the level that suits it."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from . import _arguments
from ._arguments import Boxes, Size, cast, pair
from ._module import SettingsModule
from ._operator import define

_NAMES = {"X": "maps", "rois": "boxes", "pooled_h": "output_size[0]", "pooled_w": "output_size[1]"}
_UPRIGHT = define("MultiScaleRoIAlign", "multi_scale_roi_align", **_NAMES)
_ROTATED = define("MultiScaleRoIAlignRotated", "multi_scale_roi_align_rotated", **_NAMES)


def _pool(
    operator: Any, maps: Sequence[Tensor], boxes: Boxes, output_size: Size, *settings: object
) -> Tensor:
    if not maps:
        raise ValueError("maps is empty, but must hold at least one feature map")
    levels = [_arguments.features(x, f"maps[{level}]") for level, x in enumerate(maps)]
    # Under autocast, the levels can come in different types.
    levels = [cast(x, levels[0].dtype) for x in levels]
    rois = _arguments.rois(boxes, levels[0])
    return cast(operator(rois, levels, *pair(output_size, "output_size"), *settings), maps[0].dtype)


def multi_scale_roi_align(
    maps: Sequence[Tensor],
    boxes: Boxes,
    output_size: Size,
    spatial_scales: Sequence[float],
    sampling_ratio: int = -1,
    *,
    aligned: bool = False,
    canonical_scale: float = 224,
    canonical_level: int = 4,
) -> Tensor:
    """torchvision's pooler, for known scales. Exports as `ortops::MultiScaleRoIAlign`.

    Args:
        maps: Each [N, C, Hi, Wi], finest first.
        boxes: [R, 5] of (batch index, x1, y1, x2, y2), or a list of [Ri, 4].
        output_size: The bins along each side.
        spatial_scales: One for each map. A map of scale 2^-k is level k.
        sampling_ratio: Samples along each side of a bin; 0 or less gives one for each cell.
        aligned: Shift the boxes by half a cell, and let them be smaller than one.
        canonical_scale: A box with this side (the root of its area) goes to `canonical_level`,
            and each doubling one level further.

    Returns:
        [R, C, height, width].
    """
    settings = list(spatial_scales), sampling_ratio, int(aligned), canonical_scale, canonical_level
    return _pool(_UPRIGHT, maps, boxes, output_size, *settings)


def multi_scale_roi_align_rotated(
    maps: Sequence[Tensor],
    boxes: Boxes,
    output_size: Size,
    spatial_scales: Sequence[float],
    sampling_ratio: int = -1,
    *,
    aligned: bool = True,
    clockwise: bool = False,
    finest_scale: float = 56,
) -> Tensor:
    """mmrotate's pooler, for known scales. Exports as `ortops::MultiScaleRoIAlignRotated`.

    It is as `multi_scale_roi_align`, but a box is (batch index, cx, cy, w, h, radians), as in
    `roi_align_rotated`. One whose side is under twice `finest_scale` goes to the first map, and
    each doubling one map further.
    """
    settings = list(spatial_scales), sampling_ratio, int(aligned), int(clockwise), finest_scale
    return _pool(_ROTATED, maps, boxes, output_size, *settings)


def _example_value(size: Any) -> int:
    # int() of a symbolic size would fix it in the exported graph.
    example: Any = size.node.hint if isinstance(size, torch.SymInt) else size
    return int(example)


class _Pyramid(SettingsModule):
    def __init__(
        self, featmap_names: Sequence[str], output_size: Size, sampling_ratio: int
    ) -> None:
        super().__init__()
        self.featmap_names = featmap_names
        self.output_size = pair(output_size, "output_size")
        self.sampling_ratio = sampling_ratio
        self.scales: list[float] | None = None

    def levels(
        self, x: Mapping[str, Tensor], image_shapes: Sequence[Sequence[int]]
    ) -> tuple[list[Tensor], list[float]]:
        """As in torchvision, the scales are powers of two, from the heights in the first call."""
        maps = [tensor for name, tensor in x.items() if name in self.featmap_names]
        if not maps:
            raise ValueError(f"x has the maps {list(x)}, but must have one of {self.featmap_names}")
        if self.scales is None:
            if not image_shapes:
                raise ValueError("image_shapes is empty, but must have a size for each image")
            height = max(_example_value(shape[0]) for shape in image_shapes)
            self.scales = [
                2.0 ** round(math.log2(_example_value(level.shape[-2]) / height)) for level in maps
            ]
        return maps, self.scales


class MultiScaleRoIAlign(_Pyramid):
    """A drop-in for `torchvision.ops.MultiScaleRoIAlign`, which exports as one node.

    It takes a dict of maps [N, C, Hi, Wi], a list of boxes [Ri, 4] of (x1, y1, x2, y2), and the
    images' (height, width). It returns [R, C, *output_size]. See `multi_scale_roi_align`.
    """

    def __init__(
        self,
        featmap_names: Sequence[str],
        output_size: Size,
        sampling_ratio: int,
        *,
        canonical_scale: float = 224,
        canonical_level: int = 4,
    ) -> None:
        super().__init__(featmap_names, output_size, sampling_ratio)
        self.canonical_scale = canonical_scale
        self.canonical_level = canonical_level

    def forward(
        self, x: Mapping[str, Tensor], boxes: Boxes, image_shapes: Sequence[Sequence[int]]
    ) -> Tensor:
        maps, scales = self.levels(x, image_shapes)
        return multi_scale_roi_align(
            maps,
            boxes,
            self.output_size,
            scales,
            self.sampling_ratio,
            canonical_scale=self.canonical_scale,
            canonical_level=self.canonical_level,
        )


class MultiScaleRoIAlignRotated(_Pyramid):
    """As `MultiScaleRoIAlign`, for boxes [Ri, 5] of (cx, cy, w, h, radians), with mmdet's levels.

    See `multi_scale_roi_align_rotated`.
    """

    def __init__(
        self,
        featmap_names: Sequence[str],
        output_size: Size,
        sampling_ratio: int,
        *,
        finest_scale: float = 56,
        aligned: bool = True,
        clockwise: bool = False,
    ) -> None:
        super().__init__(featmap_names, output_size, sampling_ratio)
        self.finest_scale = finest_scale
        self.aligned = aligned
        self.clockwise = clockwise

    def forward(
        self, x: Mapping[str, Tensor], boxes: Boxes, image_shapes: Sequence[Sequence[int]]
    ) -> Tensor:
        maps, scales = self.levels(x, image_shapes)
        return multi_scale_roi_align_rotated(
            maps,
            boxes,
            self.output_size,
            scales,
            self.sampling_ratio,
            aligned=self.aligned,
            clockwise=self.clockwise,
            finest_scale=self.finest_scale,
        )
