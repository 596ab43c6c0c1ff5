"""Greedy suppression of upright boxes."""

import math

from .tensors import (
    DOUBLE,
    FLOAT,
    INT64,
    Tensor,
    arange,
    at_least,
    concatenate,
    constant,
    full,
    loop,
    op,
    several,
    vector,
)


def standard_nms(*inputs: Tensor | None, center_point_box: int) -> list[Tensor]:
    return [op.NonMaxSuppression(*inputs, center_point_box=center_point_box)]


def _sorted(keys: Tensor, falling: bool) -> list[Tensor]:
    """The keys along the last axis, and their indices. Of equal keys, the earlier goes first."""
    return several(2, "TopK", keys, vector(keys.size(-1)), largest=int(falling))


def _ranked(scores: Tensor, nan: float) -> list[Tensor]:
    return _sorted(op.Where(op.IsNaN(scores), nan, scores), falling=True)


def _keep(
    boxes: Tensor, order: Tensor, labels: Tensor | None, threshold: float, offset: int
) -> list[Tensor]:
    if boxes.dtype == DOUBLE:
        raise ValueError(
            "the standard NonMaxSuppression takes no float64 boxes; cast them to float32"
        )
    if threshold < 0:
        raise ValueError("the standard NonMaxSuppression takes no iou_threshold below 0")
    boxes = boxes.take(order) + constant([0, 0, offset, offset], FLOAT)
    x1, y1, x2, y2 = boxes.fields(4)
    # An inverted box overlaps none, but the standard operator would turn it the right way round.
    boxes = op.Where(((x2 > x1) & (y2 > y1)).unsqueeze(1), boxes, 0)
    # Ranks in place of the scores leave no ties for a runtime to break.
    count = order.size(0)
    ranks = (count - arange(count)).to(FLOAT).unsqueeze(0)
    if labels is not None:
        own = labels.take(order).to(INT64 if labels.dtype.is_integer() else FLOAT)
        ranks *= op.Unique(own).unsqueeze(1).equals(own).to(FLOAT)
    limits = vector(count), constant([min(threshold, 1)], FLOAT), constant([0], FLOAT)
    kept = op.NonMaxSuppression(boxes.unsqueeze(0), ranks.unsqueeze(0), *limits).take(2, 1)
    return [order.take(kept if labels is None else _sorted(kept, falling=False)[0])]


def nms(boxes: Tensor, scores: Tensor, *, iou_threshold: float, offset: int) -> list[Tensor]:
    return _keep(boxes, _ranked(scores, -math.inf)[1], None, iou_threshold, offset)


def batched_nms(
    boxes: Tensor, scores: Tensor, labels: Tensor | None = None, *, iou_threshold: float
) -> list[Tensor]:
    return _keep(boxes, _ranked(scores, math.inf)[1], labels, iou_threshold, 0)


def nms_match(
    boxes: Tensor, scores: Tensor, iou_threshold: Tensor, score_threshold: Tensor
) -> list[Tensor]:
    """The standard operator does not tell which box suppresses which, so this visits each rank."""
    images, _, count = scores.sizes(3)
    scores, order = _ranked(scores, -math.inf)
    # Tensors are [image, class, rank].
    rows = order + (arange(images) * count).unsqueeze(1, 2)
    x1, y1, x2, y2 = op.Flatten(boxes, axis=2).take(rows).fields(4)
    areas, ranks = (x2 - x1) * (y2 - y1), arange(count)
    reports = scores > score_threshold.reshape()

    def visit(rank: Tensor, owners: Tensor) -> list[Tensor]:
        def own(values: Tensor) -> Tensor:
            return values.cut(rank, rank + 1, axis=2)

        width = op.Max(op.Min(own(x2), x2) - op.Max(own(x1), x1), 0)
        shared = width * op.Max(op.Min(own(y2), y2) - op.Max(own(y1), y1), 0)
        ious = shared / (own(areas) + areas - shared)
        overlaps = op.Where(op.IsNaN(ious), 0, ious) >= iou_threshold.reshape()
        is_free = owners < 0
        takes = overlaps & is_free & (ranks > rank) & (own(is_free) & own(reports))
        return [op.Where(takes, rank, owners)]

    reporting = op.ReduceSum(reports.to(INT64), axes=[2], keepdims=0).reshape(-1)
    rounds = op.ReduceMax(concatenate([reporting, constant([1])]), keepdims=0)
    (owners,) = loop(rounds, visit, full(op.Shape(order), -1, INT64))

    owners, order, count = owners.reshape(-1), order.reshape(-1), at_least(count, 1)
    taken = op.NonZero(owners > -1).take(0)
    takers, places = _sorted(taken // count * count + owners.take(taken), falling=False)
    group, classes = takers // count, scores.size(1)
    fields = group // classes, group % classes, order.take(takers), order.take(taken.take(places))
    return [concatenate([own.unsqueeze(1) for own in fields], 1)]
