"""RoIPool and PSRoIPool, which reduce windows of whole pixels."""

import numpy as np

from .pixels import Pixels, Tap, in_rounds, weighted_sum
from .tensors import FLOAT, INT64, Tensor, arange, at_least, clip, constant, op, opset, rounded


def _edges(
    low: Tensor, high: Tensor, places: Tensor, bins: int, size: Tensor, added: int
) -> tuple[Tensor, Tensor]:
    """Where each bin's window begins, and its length. `added` counts the far corner's pixel in."""
    start = rounded(low)
    step = op.Max(rounded(high) - start + added, 1) / bins
    last = at_least(size - (1 - added), 0).to(low.dtype)
    begin = clip(op.Floor(places * step) + start, 0, last)
    return begin, clip(op.Ceil((places + 1) * step) + start, 0, last) - begin


def _pool(x: Tensor, rois: Tensor, size: tuple[int, int], scale: float, means: bool) -> Tensor:
    """The maxima of all channels; or the means of those that belong to each bin."""
    _, channels, height, width = x.sizes(4)
    bins = size[0] * size[1]
    groups = bins if means else 1
    pixels = Pixels(x.reshape(-1, channels // groups, groups * height * width).transpose(0, 2, 1))

    def pool_one(roi: Tensor) -> list[Tensor]:
        image, x1, y1, x2, y2 = roi.take(0).fields(5)
        i, j = (constant(own.reshape(-1, 1), x.dtype) for own in np.indices(size))
        top, tall = _edges(y1 * scale, y2 * scale, i, size[0], height, 1 - means)
        left, wide = _edges(x1 * scale, x2 * scale, j, size[1], width, 1 - means)
        rows, columns = (
            at_least(op.ReduceMax(own, keepdims=0).to(INT64), 1) for own in (tall, wide)
        )
        taps = arange(rows * columns)

        def tap(begin: Tensor, length: Tensor, steps: Tensor) -> list[Tap]:
            # A window that is shorter than the longest repeats its last pixel, or reads zeros.
            pixel = begin + op.Min(steps.to(x.dtype), length - 1)
            on = steps.to(x.dtype) < length if means else length > 0
            return [Tap(pixel, 1 / op.Max(length, 1) * on.to(x.dtype), on)]

        first = (image.to(INT64) * groups + constant(np.c_[:bins] % groups)) * height * width
        weights, values = pixels.read(
            first, tap(top, tall, taps // columns), tap(left, wide, taps % columns), (width, 1)
        )
        pooled = weighted_sum(weights, values) if means else op.ReduceMax(values, axes=[1])
        return [pooled.transpose(1, 2, 0).reshape(1, -1)]

    return in_rounds(pool_one, constant(1), rois)[0].reshape(-1, pixels.channels, *size)


def roi_pool(
    x: Tensor, rois: Tensor, *, pooled_h: int, pooled_w: int, spatial_scale: float, **_: object
) -> list[Tensor]:
    size = pooled_h, pooled_w
    # ONNX Runtime has no kernel for it in other types or later opsets.
    if x.dtype == FLOAT and opset() < 22:
        return [op.MaxRoiPool(x, rois, pooled_shape=size, spatial_scale=spatial_scale)]
    return [_pool(x, rois, size, spatial_scale, means=False)]


def ps_roi_pool(
    x: Tensor, rois: Tensor, *, pooled_h: int, pooled_w: int, spatial_scale: float
) -> list[Tensor]:
    return [_pool(x, rois, (pooled_h, pooled_w), spatial_scale, means=True)]
