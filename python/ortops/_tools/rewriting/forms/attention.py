"""Deformable attention. Its value is a table of pixels already, for all levels at once."""

from collections.abc import Sequence

import numpy as np

from .grids import grid_position
from .pixels import Pixels, in_rounds, rows_in_a_round, weighted_sum, zero_border_taps
from .tensors import INT64, Tensor, arange, at_least, constant, op


def _attend(
    value: Tensor, shapes: Tensor, level_of_point: Tensor, locations: Tensor, weights: Tensor
) -> Tensor:
    """`locations` have the elements of [N, Q, M, K, 2], and `weights` those of [N, Q, M, K]."""
    _, positions, heads, channels = value.sizes(4)
    queries, points, pixels = weights.size(1), level_of_point.size(0), Pixels(value)
    heights, widths = shapes.fields(2)
    starts = op.CumSum(heights * widths, constant(0), exclusive=1)
    height, width, start = (own.take(level_of_point) for own in (heights, widths, starts))
    first_in_image = start * heads + arange(heads).unsqueeze(1)

    def attend_some(weights: Tensor, locations: Tensor, first: Tensor) -> list[Tensor]:
        xs, ys = (2 * locations - 1).reshape(-1, heads, points, 2).fields(2)
        weights = weights.reshape(-1, heads, points)
        rows = zero_border_taps(grid_position(ys, height), height)
        rows = [tap._replace(weight=tap.weight * weights) for tap in rows]
        columns = zero_border_taps(grid_position(xs, width), width)
        first = first.unsqueeze(2) + first_in_image
        taps = pixels.read(first, rows, columns, (width * heads, heads))
        return [op.Flatten(weighted_sum(*taps), axis=1)]

    matrices = [op.Flatten(own, axis=2) for own in (weights, locations)]
    firsts = (arange(matrices[0].size(0)) // at_least(queries, 1) * (positions * heads)).unsqueeze(
        1
    )
    (y,) = in_rounds(attend_some, rows_in_a_round(4 * heads * points, channels), *matrices, firsts)
    return y.split_rows(value.size(0), queries)


def mmcv_attention(
    value: Tensor, shapes: Tensor, _starts: Tensor, locations: Tensor, weights: Tensor, **_: object
) -> list[Tensor]:
    levels, points = weights.size(3), weights.size(4)
    return [_attend(value, shapes.to(INT64), arange(levels * points) // points, locations, weights)]


def deformable_attention(
    value: Tensor,
    shapes: Tensor,
    offsets: Tensor,
    weights: Tensor,
    references: Tensor | None = None,
    *,
    points: Sequence[int] | None,
    softmax: bool,
    box_scale: float,
) -> list[Tensor]:
    shapes = shapes.to(INT64)
    if points:
        level_of_point = constant(np.repeat(np.arange(len(points)), points))
        counts = constant(np.repeat(points, points)[:, None])
    else:
        counts = weights.size(3) // shapes.size(0)
        level_of_point = arange(weights.size(3)) // counts
    if references is not None:
        # Which kind they are may be known only when the model runs. A point has sides of 1.
        are_boxes = references.size(3).equals(4)
        own = references.take(level_of_point % references.size(2), 2).unsqueeze(2)
        sides = op.Where(are_boxes, own.cut(-2, axis=4), 1)
        divisors = op.Where(are_boxes, counts, shapes.take([1, 0], 1).take(level_of_point))
        scale = op.Where(are_boxes, constant(box_scale, value.dtype), 1)
        offsets = own.cut(0, 2, axis=4) + offsets / divisors.to(value.dtype) * sides * scale
    if softmax:
        weights = op.Softmax(weights, axis=3)
    return [_attend(value, shapes, level_of_point, offsets, weights)]
