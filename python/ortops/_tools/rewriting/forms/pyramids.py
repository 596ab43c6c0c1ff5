"""Each level of a pyramid pools its own boxes, and one Gather puts them back in order."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .aligners import roi_align
from .tensors import DOUBLE, INT64, Tensor, clip, concatenate, constant, full, op, total, vector


def by_level(
    rois: Tensor,
    levels: Tensor,
    *maps: Tensor,
    pooled_h: int,
    pooled_w: int,
    spatial_scales: Sequence[float],
    **settings: Any,
) -> list[Tensor]:
    settings |= {"output_height": pooled_h, "output_width": pooled_w}
    # A box that has no level gets these zeros.
    parts = [full(vector(1, maps[0].size(1), pooled_h, pooled_w), 0, maps[0].dtype)]
    places, before = [], constant(0)
    for level, (x, scale) in enumerate(zip(maps, spatial_scales, strict=True)):
        is_here = levels.equals(level).to(INT64)
        rows = op.NonZero(is_here).take(0)
        parts += roi_align(x, rois.take(rows), spatial_scale=scale, **settings)
        places.append((before + op.CumSum(is_here, constant(0))) * is_here)
        before += rows.size(0)
    return [concatenate(parts).take(total(places))]


def _log2(x: Tensor) -> Tensor:
    return (op.Log(x.to(DOUBLE)) / math.log(2)).to(x.dtype)


def _side(area: Tensor) -> Tensor:
    return op.Sqrt(op.Max(area, 0))


def multi_scale_roi_align(
    rois: Tensor, *maps: Tensor, canonical_scale: float, canonical_level: int, **settings: Any
) -> list[Tensor]:
    _, x1, y1, x2, y2 = rois.fields(5)
    first, last = (int(-np.log2(np.float32(settings["spatial_scales"][end]))) for end in (0, -1))
    level = canonical_level + _log2(_side((x2 - x1) * (y2 - y1)) / canonical_scale) + 1e-6
    levels = clip(op.Floor(level) - first, 0, min(max(last - first, 0), len(maps) - 1))
    return by_level(rois, levels.to(INT64), *maps, **settings)


def multi_scale_roi_align_rotated(
    rois: Tensor, *maps: Tensor, finest_scale: float, **settings: Any
) -> list[Tensor]:
    level = _log2(_side(rois.take(3, 1) * rois.take(4, 1)) / finest_scale + 1e-6)
    return by_level(rois, clip(op.Floor(level), 0, len(maps) - 1).to(INT64), *maps, **settings)
