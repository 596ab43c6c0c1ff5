"""Every kind of suppression, from the matrix of all IoUs."""

import numpy as np
import pytest

from support.reference.core import compute_type


def upright_ious(boxes, offset=0):
    boxes = boxes.astype(compute_type(boxes))
    areas = (boxes[:, 2:] - boxes[:, :2] + offset).prod(axis=1)
    low, high = boxes.T[:2], boxes.T[2:]
    sides = np.minimum(high[..., None], high[:, None]) - np.maximum(low[..., None], low[:, None])
    shared = np.maximum(sides + offset, 0).prod(axis=0)
    finite = np.isfinite(boxes).all(axis=1)
    return np.float32(
        np.where(finite[:, None] & finite, shared / (areas[:, None] + areas - shared), 0)
    )


def rotated_ious(boxes):
    """By shapely, with each pair moved to the origin."""
    shapely = pytest.importorskip("shapely")
    boxes = np.where(np.isfinite(boxes).all(axis=1)[:, None], np.float64(boxes), 0)
    centres, (w, h, angles) = boxes[:, 0] + 1j * boxes[:, 1], boxes.T[2:]
    corners = (w[:, None] * [1, -1, -1, 1] + h[:, None] * [1j, 1j, -1j, -1j]) / 2
    corners *= np.exp(1j * angles)[:, None]
    radii, areas = np.abs(corners[:, 0]), w * h
    near = np.abs(centres[:, None] - centres) <= radii[:, None] + radii
    a, b = np.nonzero(near & (areas[:, None] > 0) & (areas > 0))
    pairs = corners[a], corners[b] + (centres[b] - centres[a])[:, None]
    polygons = (shapely.polygons(np.stack([own.real, own.imag], axis=2)) for own in pairs)
    shared, ious = shapely.area(shapely.intersection(*polygons)), np.zeros(near.shape)
    ious[a, b] = shared / (areas[a] + areas[b] - shared)
    return ious


def ranked(scores, threshold=None):
    """NumPy sorts NaN last."""
    order = np.argsort(-scores, kind="stable")
    return order if threshold is None else order[np.float32(scores[order]) > np.float32(threshold)]


def greedy(order, suppresses):
    """Yields each kept box with those that it suppresses."""
    while len(order):
        kept, order = order[0], order[1:]
        yield kept, order[suppresses[kept, order]]
        order = order[~suppresses[kept, order]]


def same_label(labels):
    return np.True_ if labels is None else labels[:, None] == labels


def kept_boxes(order, ious, threshold, labels=None):
    suppresses = (np.float32(ious) > np.float32(threshold)) & same_label(labels)
    return np.array([kept for kept, _ in greedy(order, suppresses)], np.int64)


def nms(boxes, scores, iou_threshold, offset):
    return [kept_boxes(ranked(scores), upright_ious(boxes, offset), iou_threshold)], None


def batched_nms(boxes, scores, labels=None, *, iou_threshold):
    order = np.roll(ranked(scores), np.isnan(scores).sum())
    return [kept_boxes(order, upright_ious(boxes), iou_threshold, labels)], None


def batched_nms_rotated(boxes, scores, labels=None, *, iou_threshold, score_threshold):
    order = ranked(scores, score_threshold)
    return [kept_boxes(order, rotated_ious(boxes), iou_threshold, labels)], None


def by_class(ious, scores, iou_threshold, score_threshold, most=None):
    rows = [
        (image, label, box)
        for image, label in np.ndindex(scores.shape[:2])
        for box in kept_boxes(
            ranked(scores[image, label], score_threshold), ious[image], iou_threshold
        )[:most]
    ]
    return [np.array(rows, np.int64).reshape(-1, 3)], None


def nms_rotated(boxes, scores, iou_threshold, score_threshold):
    return by_class(list(map(rotated_ious, boxes)), scores, iou_threshold, score_threshold)


def standard_nms(
    boxes, scores, most=(0,), iou_threshold=0, score_threshold=None, center_point_box=0
):
    first, second = np.split(np.float32(boxes), 2, axis=2)
    if center_point_box:
        corners = first - second / 2, first + second / 2
    else:
        corners = np.minimum(first, second), np.maximum(first, second)
    ious = list(map(upright_ious, np.concatenate(corners, axis=2)))
    return by_class(ious, scores, iou_threshold, score_threshold, max(most[0], 0))


def nms_match(boxes, scores, iou_threshold, score_threshold):
    suppresses = [np.nan_to_num(upright_ious(own)) >= np.float32(iou_threshold) for own in boxes]
    rows = [
        (image, label, kept, other)
        for image, label in np.ndindex(scores.shape[:2])
        for kept, others in greedy(ranked(scores[image, label]), suppresses[image])
        for other in others
        if scores[image, label, kept] > score_threshold
    ]
    return [np.array(rows, np.int64).reshape(-1, 4)], None


def soft_nms(boxes, scores, labels=None, *, iou_threshold, sigma, min_score, method, offset):
    ious = upright_ious(boxes, offset)
    if method == 2:
        weights = np.float32(np.exp(np.float64(-(ious**2) / np.float32(sigma))))
    else:
        weights = np.where(ious >= np.float32(iou_threshold), (1 - ious) * method, np.float32(1))
    weights = np.where(same_label(labels), weights, np.float32(1))
    scores, pool, kept = scores.astype(np.float32), np.arange(len(boxes)), []
    while len(pool):
        kept.append(pool[ranked(scores[pool])[0]])
        pool = pool[pool != kept[-1]]
        scores[pool] *= weights[kept[-1], pool]
        pool = pool[~(scores[pool] < np.float32(min_score))]
    return [np.column_stack([boxes[kept], scores[kept]]), np.array(kept, np.int64)], None


REFERENCES = {
    "NonMaxSuppression": nms,
    "SoftNonMaxSuppression": soft_nms,
    "NMSRotated": nms_rotated,
    "NMSMatch": nms_match,
    "BatchedNMS": batched_nms,
    "BatchedNMSRotated": batched_nms_rotated,
    "BatchedSoftNMS": soft_nms,
    "StandardNMS": standard_nms,
}
