"""The four core operators, and the sampler that the others share."""

import math
from typing import NamedTuple

import numpy as np


def compute_type(x):
    return np.float64 if x.dtype == np.float64 else np.float32


def round_half_away(value):
    return type(value)(math.copysign(math.floor(abs(float(value)) + 0.5), value))


def running_best(x, axis, better):
    """Ties and NaN take over, and only NaN takes over from NaN."""
    lines = np.moveaxis(x, axis, 0)
    best, where = lines.copy(), np.zeros(lines.shape, np.int64)
    for step in range(1, len(lines)):
        takes = better(lines[step], best[step - 1]) | np.isnan(lines[step])
        best[step] = np.where(takes, lines[step], best[step - 1])
        where[step] = np.where(takes, step, where[step - 1])
    return np.moveaxis(best, 0, axis), np.moveaxis(where, 0, axis)


def corner_pool(x, mode):
    axis = 2 if mode < 2 else 3

    def oriented(array):
        return np.flip(array, axis) if mode in (0, 2) else array

    y, where = running_best(oriented(x), axis, np.greater_equal)

    def backward(dy):
        dx, index = np.zeros(x.shape), list(np.indices(x.shape))
        index[axis] = where
        np.add.at(dx, tuple(index), oriented(dy))
        return {0: oriented(dx)}

    return [oriented(y)], backward


def window(low, high, index, bins, size, added=1):
    """The pixels of one bin, between scaled corners. `added` counts the second one in."""
    real = type(low)
    start, end = (int(round_half_away(np.nan_to_num(edge))) for edge in (low, high))
    # In this unit no side overflows, and every rounding is the same.
    step = real(max(end - start + added, 1) / 4) / real(bins)
    edges = math.floor(4 * float(real(index) * step)), math.ceil(4 * float(real(index + 1) * step))
    return range(*(min(max(edge + start, 0), size) for edge in edges))


def roi_pool(x, rois, pooled_h=1, pooled_w=1, spatial_scale=1.0, order="NCHW"):
    real = compute_type(x)
    scale = real(np.float32(spatial_scale))
    _, channels, height, width = x.shape

    y = np.zeros((len(rois), channels, pooled_h, pooled_w), real)
    argmaxes = np.full(y.shape, -1, np.int32)
    for r, i, j in np.ndindex(len(rois), pooled_h, pooled_w):
        image, (x1, y1, x2, y2) = rois[r, 0], rois[r, 1:].astype(real) * scale
        rows, columns = window(y1, y2, i, pooled_h, height), window(x1, x2, j, pooled_w, width)
        if rows and columns:
            pixels = np.array([-1] + [h * width + w for h in rows for w in columns])
            values = x[int(image)].reshape(channels, -1)[:, pixels].astype(real)
            values[:, 0] = np.finfo(real).min
            argmaxes[r, :, i, j] = pixels[np.nanargmax(values, axis=1)]
            y[r, :, i, j] = np.nanmax(values, axis=1)

    def backward(dy):
        dx = np.zeros((len(x), channels, height * width))
        r, c, i, j = np.nonzero(argmaxes >= 0)
        np.add.at(dx, (rois[r, 0].astype(int), c, argmaxes[r, c, i, j]), dy[r, c, i, j])
        return {0: dx.reshape(x.shape)}

    return [y, argmaxes], backward


class Bin(NamedTuple):
    """The samples behind y[r, channels, i, j], which read `planes` of an image."""

    place: tuple
    image: int
    planes: np.ndarray
    ys: np.ndarray
    xs: np.ndarray
    offset: tuple | None = None  # The index of its x offset; that of y is the next channel.
    reach: tuple = (0, 0)  # How far an offset of 1 moves it along x and y.


def bilinear(shape, ys, xs, margin):
    """The samples on the map: their corners and weights, for the value and for each slope.

    A margin of 0.5 is R-FCN's, which also has no slope on a pixel.
    """
    height, width = shape[-2:]
    inside = (ys >= -margin) & (ys <= height - 1 + margin) & (height * width > 0)
    inside &= (xs >= -margin) & (xs <= width - 1 + margin)

    def axis(positions, size):
        clipped = np.clip(positions[inside].astype(float), 0, size - 1)
        low, high = np.floor(clipped).astype(int), np.ceil(clipped).astype(int)
        unclamped = (positions[inside] >= 0) & (low < size - 1)
        step = high - low if margin == 0.5 else unclamped
        value = np.array([low, high]), np.array([1 - (clipped - low), clipped - low])
        return value, (np.array([low, low + step]), np.outer([-1, 1], step))

    def corners(rows, columns):
        return rows[0][:, None] * width + columns[0], rows[1][:, None] * columns[1]

    (rows, row_slopes), (columns, column_slopes) = axis(ys, height), axis(xs, width)
    return corners(rows, columns), [corners(rows, column_slopes), corners(row_slopes, columns)]


def pool_samples(x, shape, bins, offsets=None, margin=1, mode="avg"):
    """A margin of 0.5 also leaves the samples that are off the map out of the mean."""
    flat = x.reshape(*x.shape[:2], x.shape[2] * x.shape[3]).astype(float)
    y, counts, tables = np.zeros(shape), np.zeros(shape), []

    def read(item, pixels, weights):
        return (flat[item.image][item.planes][:, pixels] * weights).sum(axis=(1, 2))

    for item in bins:
        (pixels, weights), slopes = bilinear(x.shape, item.ys, item.xs, margin)
        samples = read(item, pixels, weights)
        kept = counts[item.place] = samples.shape[1]
        divisor = max(kept if margin == 0.5 else item.xs.size, 1)
        if mode == "max":
            y[item.place] = samples.max(axis=1, initial=0 if kept < item.xs.size else -10000)
        else:
            y[item.place] = samples.sum(axis=1) / divisor
        if item.offset:
            r, channel, *part = item.offset
            if np.isnan(offsets[r, channel : channel + 2, part[0], part[1]]).any():
                y[item.place] = np.nan
        if kept:
            tables.append((item, pixels, weights, slopes, divisor))

    def backward(dy):
        dx, doffsets = np.zeros(flat.shape), np.zeros(() if offsets is None else offsets.shape)
        for item, pixels, weights, slopes, divisor in tables:
            share = dy[item.place].astype(float) / divisor
            place = item.planes[:, None, None, None], pixels
            np.add.at(dx[item.image], place, share[:, None, None, None] * weights)
            for axis in (0, 1) if item.offset else ():
                r, channel, i, j = item.offset
                slope = (share @ read(item, *slopes[axis])).sum()
                doffsets[r, channel + axis, i, j] += slope * item.reach[axis]
        return {0: dx.reshape(x.shape)} | ({} if offsets is None else {2: doffsets})

    return [y, counts], backward


def align_axis(origin, length, index, bins, ratio, shift=0):
    """RoIAlign's sample positions in one bin."""
    real = type(length)
    size = length / real(bins)
    count = int(ratio) if ratio > 0 else max(math.ceil(size), 0)
    steps = (np.arange(count).astype(real) + real(0.5)) * size / real(max(count, 1))
    return origin + real(index) * size + shift + steps


def rotate(u, v, cx, cy, radians):
    real = type(cx)
    cos, sin = real(math.cos(radians)), real(math.sin(radians))
    return v * cos - u * sin + cy, u * cos + v * sin + cx


def rotated_bins(x, rois, size, scale, ratio, to_radians, aligned=False):
    real = compute_type(x)
    for r, i, j in np.ndindex(len(rois), *size):
        cx, cy, w, h = rois[r, 1:5].astype(real) * real(np.float32(scale))
        if aligned:
            cx, cy = cx - real(0.5), cy - real(0.5)
        else:
            w, h = max(w, real(1)), max(h, real(1))
        u, v = np.meshgrid(
            align_axis(-w / 2, w, j, size[1], ratio), align_axis(-h / 2, h, i, size[0], ratio)
        )
        ys, xs = rotate(u.ravel(), v.ravel(), cx, cy, real(to_radians(float(rois[r, 5]))))
        yield Bin((r, slice(None), i, j), int(rois[r, 0]), np.arange(x.shape[1]), ys, xs)


def rroi_align(x, rois, pooled_h, pooled_w, spatial_scale, sampling_ratio=-1):
    size = pooled_h, pooled_w
    bins = rotated_bins(x, rois, size, spatial_scale, sampling_ratio, lambda a: a * math.pi / 180)
    return pool_samples(x, (len(rois), x.shape[1], *size), bins)


def deformable_bins(x, rois, trans, size, scale, group_size, part_size, output_dim, samples, std):
    real = compute_type(x)
    scale, std = real(np.float32(scale)), real(np.float32(std))
    (pooled_h, pooled_w), (group_h, group_w), (part_h, part_w) = size, group_size, part_size
    classes = 1 if trans is None else trans.shape[1] // 2

    def axis(low, high, index, bins, offset):
        origin = round_half_away(low) * scale - real(0.5)
        length = max(((round_half_away(high) + real(1)) * scale - real(0.5)) - origin, real(0.1))
        size = length / real(bins)
        start = (real(index) * size + origin) + real(offset) * std * length
        steps = np.arange(samples).astype(real) * (size / real(samples))
        return start + steps, float(std * length)

    for r, k, i, j in np.ndindex(len(rois), classes, pooled_h, pooled_w):
        image, x1, y1, x2, y2 = rois[r].astype(real)
        pi = int(real(i) / real(pooled_h) * real(part_h))
        pj = int(real(j) / real(pooled_w) * real(part_w))
        tx, ty = (0, 0) if trans is None else trans[r, 2 * k : 2 * k + 2, pi, pj]
        (xs, reach_x), (ys, reach_y) = (
            axis(x1, x2, j, pooled_w, tx),
            axis(y1, y2, i, pooled_h, ty),
        )
        xs, ys = (grid.ravel() for grid in np.meshgrid(xs, ys))
        c = np.arange(output_dim).reshape(classes, -1)[k]
        planes = (c * group_h + i * group_h // pooled_h) * group_w + j * group_w // pooled_w
        offset = None if trans is None else (r, 2 * k, pi, pj)
        yield Bin((r, c, i, j), int(image), planes, ys, xs, offset, (reach_x, reach_y))


def deformable_psroi_pool(
    x,
    rois,
    trans=None,
    *,
    pooled_h,
    pooled_w,
    spatial_scale,
    group_size=(1, 1),
    output_dim=None,
    part_size=None,
    sample_per_part=1,
    trans_std=0.1,
    no_trans=0,
):
    trans, size = None if no_trans else trans, (pooled_h, pooled_w)
    output_dim = output_dim or x.shape[1] // math.prod(group_size)
    grids = group_size, part_size or size
    bins = deformable_bins(
        x, rois, trans, size, spatial_scale, *grids, output_dim, sample_per_part, trans_std
    )
    return pool_samples(x, (len(rois), output_dim, *size), bins, trans, margin=0.5)


REFERENCES = {
    "MMCVCornerPool": corner_pool,
    "RoIPool": roi_pool,
    "RRoIAlign": rroi_align,
    "DeformablePSROIPool": deformable_psroi_pool,
}
