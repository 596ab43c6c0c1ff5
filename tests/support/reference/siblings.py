"""The OpenMMLab nodes and the pyramid poolers."""

import numpy as np

from support.reference.core import (
    Bin,
    align_axis,
    compute_type,
    pool_samples,
    rotate,
    rotated_bins,
    running_best,
)


def upright_bins(x, rois, size, scale, ratio, aligned, offsets=None, gamma=0.0):
    real = compute_type(x)
    for r, i, j in np.ndindex(len(rois), *size):
        x1, y1, x2, y2 = rois[r, 1:].astype(real) * real(np.float32(scale)) - real(0.5 * aligned)
        w, h = (x2 - x1, y2 - y1) if aligned else (max(x2 - x1, real(1)), max(y2 - y1, real(1)))
        g = real(np.float32(gamma))
        tx, ty = np.zeros(2, real) if offsets is None else offsets[r, :, i, j].astype(real)
        xs, ys = np.meshgrid(
            align_axis(x1, w, j, size[1], ratio, tx * g * w),
            align_axis(y1, h, i, size[0], ratio, ty * g * h),
        )
        place, planes = (r, slice(None), i, j), np.arange(x.shape[1])
        offset = None if offsets is None else (r, 0, i, j)
        yield Bin(place, int(rois[r, 0]), planes, ys.ravel(), xs.ravel(), offset, (g * w, g * h))


def roi_align(x, rois, output_height, output_width, spatial_scale, sampling_ratio, aligned, mode):
    size = output_height, output_width
    bins = upright_bins(x, rois, size, spatial_scale, sampling_ratio, aligned)
    return pool_samples(x, (len(rois), x.shape[1], *size), bins, mode=mode)


def deform_roi_pool(
    x, rois, offset=None, *, pooled_height, pooled_width, spatial_scale, sampling_ratio, gamma
):
    size = pooled_height, pooled_width
    offset = offset if offset is not None and offset.size else None
    bins = upright_bins(x, rois, size, spatial_scale, sampling_ratio, 1, offset, gamma)
    return pool_samples(x, (len(rois), x.shape[1], *size), bins, offset)


def roi_align_rotated(
    x, rois, output_height, output_width, spatial_scale, sampling_ratio, aligned, clockwise
):
    size, sign = (output_height, output_width), -1 if clockwise else 1
    bins = rotated_bins(x, rois, size, spatial_scale, sampling_ratio, lambda a: sign * a, aligned)
    return pool_samples(x, (len(rois), x.shape[1], *size), bins)


def pixel_bins(x, boxes, scale, points):
    real = compute_type(x)
    for n, i, j in np.ndindex(boxes.shape[:3]):
        cy, cx, w, h = boxes[n, i, j, :4].astype(real) * real(np.float32(scale))
        u, v = np.array([[0, w, -w, -w, w], [0, h, h, -h, -h]], real)[:, :points]
        ys, xs = rotate(u / 2, v / 2, cx, cy, -float(boxes[n, i, j, 4]))
        yield Bin((n, slice(None), i, j), n, np.arange(x.shape[1]), ys, xs)


def rotated_feature_align(x, boxes, spatial_scale, points):
    (means, _), _ = pool_samples(x, x.shape, pixel_bins(x, boxes, spatial_scale, points))
    return [x + means * points], None


def pool_pyramid(rois, maps, levels, pool):
    """`pool` takes a level's index and its RoIs."""
    parts = [pool(level, rois[levels == level]) for level in range(len(maps))]
    y = np.zeros((len(rois), *parts[0][0][0].shape[1:]))
    for level, (outputs, _) in enumerate(parts):
        y[levels == level] = outputs[0]

    def backward(dy):
        return {1 + level: part[1](dy[levels == level])[0] for level, part in enumerate(parts)}

    return [y], backward


def multi_scale_roi_align(
    rois, *maps, pooled_h, pooled_w, spatial_scales, sampling_ratio, aligned, canonical_scale
):
    box = rois.astype(compute_type(maps[0]))
    side = np.sqrt((box[:, 3] - box[:, 1]) * (box[:, 4] - box[:, 2]))
    first, last = (int(-np.log2(spatial_scales[end])) for end in (0, -1))
    levels = np.nan_to_num(np.floor(4 + np.log2(side / canonical_scale) + 1e-6), nan=first)

    def pool(level, own):
        settings = pooled_h, pooled_w, spatial_scales[level], sampling_ratio, aligned, "avg"
        return roi_align(maps[level], own, *settings)

    return pool_pyramid(rois, maps, np.clip(levels, first, last) - first, pool)


def multi_scale_roi_align_rotated(
    rois,
    *maps,
    pooled_h,
    pooled_w,
    spatial_scales,
    sampling_ratio,
    aligned,
    clockwise,
    finest_scale,
):
    box = rois.astype(compute_type(maps[0]))
    levels = np.nan_to_num(np.floor(np.log2(np.sqrt(box[:, 3] * box[:, 4]) / finest_scale + 1e-6)))

    def pool(level, own):
        settings = pooled_h, pooled_w, spatial_scales[level], sampling_ratio, aligned, clockwise
        return roi_align_rotated(maps[level], own, *settings)

    return pool_pyramid(rois, maps, np.clip(levels, 0, len(maps) - 1), pool)


def upright_ious(boxes, offset):
    areas = (boxes[:, 2:] - boxes[:, :2] + offset).prod(axis=1)
    sides = np.minimum(boxes[:, None, 2:], boxes[:, 2:]) - np.maximum(
        boxes[:, None, :2], boxes[:, :2]
    )
    shared = np.maximum(sides + offset, 0).prod(axis=2)
    return shared / (areas[:, None] + areas - shared)


def greedy(scores, suppresses):
    """Yields each kept box with those that it suppresses. NumPy sorts NaN last, as we do."""
    pool = list(np.argsort(-scores, kind="stable"))
    while pool:
        kept, *pool = pool
        yield kept, [other for other in pool if suppresses[kept, other]]
        pool = [other for other in pool if not suppresses[kept, other]]


def nms(boxes, scores, iou_threshold, offset):
    suppresses = upright_ious(boxes, offset) > np.float32(iou_threshold)
    return [np.array([kept for kept, _ in greedy(scores, suppresses)], np.int64)], None


def nms_match(boxes, scores, iou_threshold, score_threshold):
    rows = [
        (image, label, kept, other)
        for image, label in np.ndindex(scores.shape[:2])
        for kept, others in greedy(
            scores[image, label], np.nan_to_num(upright_ious(boxes[image], 0)) >= iou_threshold
        )
        for other in others
        if scores[image, label, kept] > score_threshold
    ]
    return [np.array(rows, np.int64).reshape(-1, 4)], None


def soft_nms(boxes, scores, iou_threshold, sigma, min_score, method, offset):
    ious = upright_ious(boxes, offset)
    overlaps = ious >= np.float32(iou_threshold)
    weights = [
        np.where(overlaps, 0, 1),
        np.where(overlaps, 1 - ious, 1),
        np.exp(-(ious**2) / sigma),
    ]
    scores, pool, kept = scores.copy(), np.arange(len(boxes)), []
    while len(pool):
        kept.append(pool[np.argsort(-scores[pool], kind="stable")[0]])
        pool = pool[pool != kept[-1]]
        scores[pool] *= weights[method][kept[-1], pool]
        pool = pool[~(scores[pool] < np.float32(min_score))]
    return [np.column_stack([boxes[kept], scores[kept]]), np.array(kept, np.int64)], None


REFERENCES = {
    "cummax": lambda x, dim: (running_best(x, dim, np.greater_equal), None),
    "cummin": lambda x, dim: (running_best(x, dim, np.less_equal), None),
    "MMCVRoiAlign": roi_align,
    "MMCVRoIAlignRotated": roi_align_rotated,
    "MMCVDeformRoIPool": deform_roi_pool,
    "MMCVRotatedFeatureAlign": rotated_feature_align,
    "MultiScaleRoIAlign": multi_scale_roi_align,
    "MultiScaleRoIAlignRotated": multi_scale_roi_align_rotated,
    "NonMaxSuppression": nms,
    "SoftNonMaxSuppression": soft_nms,
    "NMSMatch": nms_match,
}
