"""The OpenMMLab samplers, the pyramid poolers and torchvision's position-sensitive ones."""

import numpy as np

from support.reference.core import (
    Bin,
    align_axis,
    compute_type,
    pool_samples,
    rotate,
    rotated_bins,
    running_best,
    window,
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
    (means, _), backward = pool_samples(x, x.shape, pixel_bins(x, boxes, spatial_scale, points))
    return [x + means * points], lambda dy: {0: dy + backward(dy)[0] * points}


def ps_roi_align(x, rois, pooled_h, pooled_w, spatial_scale, sampling_ratio):
    size = pooled_h, pooled_w
    planes = np.arange(x.shape[1]).reshape(-1, *size)
    bins = (
        item._replace(planes=planes[:, item.place[2], item.place[3]])
        for item in upright_bins(x, rois, size, spatial_scale, sampling_ratio, aligned=1)
    )
    return pool_samples(x, (len(rois), *planes.shape), bins)


def ps_roi_pool(x, rois, pooled_h, pooled_w, spatial_scale):
    real, bins = compute_type(x), pooled_h * pooled_w
    y, sources = np.zeros((len(rois), x.shape[1] // bins, pooled_h, pooled_w)), {}
    for r, i, j in np.ndindex(len(rois), pooled_h, pooled_w):
        x1, y1, x2, y2 = rois[r, 1:].astype(real) * real(np.float32(spatial_scale))
        rows = window(y1, y2, i, pooled_h, max(x.shape[2] - 1, 0), added=0)
        columns = window(x1, x2, j, pooled_w, max(x.shape[3] - 1, 0), added=0)
        if rows and columns:
            planes = slice(i * pooled_w + j, None, bins)
            own = int(rois[r, 0]), planes, *(slice(k.start, k.stop) for k in (rows, columns))
            y[r, :, i, j], sources[r, i, j] = x[own].mean(axis=(1, 2), dtype=float), own

    def backward(dy):
        dx = np.zeros(x.shape)
        for (r, i, j), own in sources.items():
            dx[own] += np.float64(dy[r, :, i, j, None, None]) / dx[own][0].size
        return {0: dx}

    return [y], backward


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


def by_level(pool_one, *more):
    def reference(rois, levels, *maps, pooled_h, pooled_w, spatial_scales, **settings):
        def pool(level, own):
            sizes = pooled_h, pooled_w, spatial_scales[level], settings["sampling_ratio"]
            last = more or [settings["clockwise"]]
            return pool_one(maps[level], own, *sizes, settings["aligned"], *last)

        return pool_pyramid(rois, maps, levels, pool)[0], None

    return reference


REFERENCES = {
    "cummax": lambda x, dim: (running_best(x, dim, np.greater_equal), None),
    "cummin": lambda x, dim: (running_best(x, dim, np.less_equal), None),
    "MMCVRoiAlign": roi_align,
    "MMCVRoIAlignRotated": roi_align_rotated,
    "MMCVDeformRoIPool": deform_roi_pool,
    "MMCVRotatedFeatureAlign": rotated_feature_align,
    "MultiScaleRoIAlign": multi_scale_roi_align,
    "MultiScaleRoIAlignRotated": multi_scale_roi_align_rotated,
    "RoIAlignByLevel": by_level(roi_align, "avg"),
    "RoIAlignRotatedByLevel": by_level(roi_align_rotated),
    "PSRoIAlign": ps_roi_align,
    "PSRoIPool": ps_roi_pool,
}
