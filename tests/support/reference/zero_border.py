"""Deformable attention, deformable convolution and grid sampling."""

from fractions import Fraction
from itertools import product

import numpy as np

from support.reference.core import compute_type


def multiply_add(a, b, c):
    """Rounded once, to the type of `a`."""
    if a.dtype == np.float32:
        return np.float32(np.float64(a) * np.float64(b) + np.float64(c))

    def exactly(*terms):
        rough = terms[0] * terms[1] + terms[2]
        first, second, third = map(Fraction, terms if np.isfinite(rough) else (0, 0, 0))
        return float(first * second + third) if np.isfinite(rough) else rough

    return np.vectorize(exactly, otypes=[float])(a, b, c)


def grid_positions(values, size, aligned=False):
    half, start = values.dtype.type((size - aligned) / 2), 0 if aligned else -0.5
    return np.where(np.isfinite(values), multiply_add(values + 1, half, start), values)


def fraction(positions):
    return np.float64(np.where(np.isinf(positions), 0, positions - np.floor(positions)))


def linear(positions):
    """Each tap's pixel, weight and slope."""
    low, part = np.floor(positions), fraction(positions)
    return [(low, 1 - part, -1), (low + 1, part, 1)]


def numbered(rows, columns, height, width):
    """A pixel that is off the map gets the number after the last."""
    inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
    return np.where(inside, np.float64(rows) * width + columns, height * width).astype(int)


def sample(planes, row_taps, column_taps):
    """[C, H, W] to [C, *positions]."""
    pixels = np.pad(np.float64(planes).reshape(len(planes), -1), [(0, 0), (0, 1)])
    return sum(
        pixels[:, numbered(row[0], column[0], *planes.shape[1:])] * (row[1] * column[1])
        for row, column in product(row_taps, column_taps)
    )


def padded(positions, size, padding, aligned):
    if padding == 2:
        start = positions.dtype.type(0 if aligned else -0.5)
        period = positions.dtype.type(max(2 * (size - aligned), 1))
        rest = np.abs(positions - start) % period
        reflected = np.clip(np.minimum(rest, period - rest) + start, 0, size - 1)
        return np.where(np.isfinite(positions), reflected, positions)
    return np.clip(positions, 0, size - 1) if padding == 1 else positions


def cubic_weight(distance):
    r = np.abs(distance)
    return np.where(r <= 1, 1.25 * r**3 - 2.25 * r**2 + 1, -0.75 * (r - 1) * (r - 2) ** 2)


def grid_sampler(x, grid, interpolation_mode, padding_mode, align_corners):
    def taps(values, size):
        positions = grid_positions(values.astype(compute_type(x)), size, align_corners)
        settings = size, padding_mode, align_corners
        if interpolation_mode == 0:
            return linear(padded(positions, *settings))
        if interpolation_mode == 1:
            return [(np.round(padded(positions, *settings)), 1 + 0 * fraction(positions))]
        low, part = np.floor(positions), fraction(positions)
        return [(padded(low + k, *settings), cubic_weight(part - k)) for k in (-1, 0, 1, 2)]

    images = [
        sample(planes, taps(points[..., 1], x.shape[2]), taps(points[..., 0], x.shape[3]))
        for planes, points in zip(x, grid, strict=True)
    ]
    return [np.stack(images)], None


def modulated_deform_conv(
    x, offset, mask, weights, bias=None, *, stride, padding, dilation, groups, deform_groups, **_
):
    kernel, real = weights.shape[2:], compute_type(x)
    padding = padding[:: len(padding) // 2]
    starts = [
        np.arange(-pad, size + pad - step * (side - 1), jump)
        for size, side, jump, pad, step in zip(
            x.shape[2:], kernel, stride, padding, dilation, strict=True
        )
    ]
    places = np.stack(np.meshgrid(*starts, indexing="ij"))

    def leading(values, *shape):
        shape = deform_groups, *kernel, *shape, *places.shape[1:]
        return values.ravel()[: np.prod(shape)].reshape(shape).astype(real)

    y = np.zeros((len(x), groups, len(weights) // groups, *places.shape[1:]))
    for n, (a, b) in product(range(len(x)), np.ndindex(kernel)):
        unmoved = places + np.multiply((a, b), dilation)[:, None, None]
        moved = unmoved.astype(real) + leading(offset[n], 2)[:, a, b]
        factors = np.ones(deform_groups) if mask is None else leading(mask[n])[:, a, b]
        columns = [
            sample(planes, linear(rows), linear(across)) * factor
            for planes, (rows, across), factor in zip(
                np.split(x[n], deform_groups), moved, factors, strict=True
            )
        ]
        own = np.float64(weights[:, :, a, b]).reshape(*y.shape[1:3], -1)
        y[n] += np.einsum("gmc,gchw->gmhw", own, np.reshape(columns, (groups, -1, *y.shape[3:])))
    y = y.reshape(len(x), len(weights), *y.shape[3:])
    return [y if bias is None else y + bias[:, None, None]], None


def deform_conv(x, offset, weights, **attributes):
    attributes.pop("bias", None)
    return modulated_deform_conv(x, offset, None, weights, **attributes)


def attend(value, shapes, level_of_point, locations, weights):
    """`locations` are [N, Q, M, K, 2]."""
    images, _, heads, channels = value.shape
    pixels = np.pad(np.float64(value), [(0, 0), (0, 1), (0, 0), (0, 0)])
    starts, weights = np.cumsum([0, *shapes.prod(axis=1)]), np.float64(weights)
    image, head = np.arange(images)[:, None, None], np.arange(heads)

    def taps():
        for k, level in enumerate(level_of_point):
            height, width = shapes[level]
            columns, rows = (
                linear(grid_positions(2 * locations[..., k, axis] - 1, size))
                for axis, size in enumerate((width, height))
            )
            for row, column in product(rows, columns):
                number = numbered(row[0], column[0], height, width)
                place = image, np.where(number < height * width, starts[level] + number, -1), head
                slopes = [row[1] * column[2] * width, row[2] * column[1] * height]
                yield k, place, row[1] * column[1], np.stack(slopes, axis=-1)

    y = np.zeros((*weights.shape[:3], channels))
    for k, place, weight, _ in taps():
        y += pixels[place] * (weight * weights[..., k])[..., None]

    def backward(dy):
        dy = np.float64(dy).reshape(y.shape)
        of_pixels, of_locations, of_weights = (
            np.zeros(t.shape) for t in (pixels, locations, weights)
        )
        for k, place, weight, slopes in taps():
            np.add.at(of_pixels, place, dy * (weight * weights[..., k])[..., None])
            dots = (dy * pixels[place]).sum(axis=-1)
            of_weights[..., k] += dots * weight
            of_locations[..., k, :] += (dots * weights[..., k])[..., None] * slopes
        return of_pixels[:, :-1], of_locations, of_weights

    return y.reshape(*y.shape[:2], heads * channels), backward


def mmcv_attention(value, shapes, _starts, locations, weights, im2col_step=None):
    level_of_point = np.repeat(np.arange(len(shapes)), weights.shape[4])
    flat = *weights.shape[:3], len(level_of_point)
    placed = locations.astype(compute_type(value)).reshape(*flat, 2)
    y, differentiate = attend(value, shapes, level_of_point, placed, weights.reshape(flat))

    def backward(dy):
        of_value, of_locations, of_weights = differentiate(dy)
        return {
            0: of_value,
            3: of_locations.reshape(locations.shape),
            4: of_weights.reshape(weights.shape),
        }

    return [y], backward


def deformable_attention(
    value, shapes, offsets, weights, references=None, points=None, softmax=0, box_scale=0.5
):
    real = compute_type(value)
    counts = np.array(points or [weights.shape[3] // len(shapes)] * len(shapes))
    level_of_point, locations = np.repeat(np.arange(len(shapes)), counts), offsets.astype(real)
    if references is not None:
        own = references.astype(real)[:, :, None, level_of_point % references.shape[2]]
        if references.shape[3] == 2:
            locations = own + locations / shapes[level_of_point, ::-1].astype(real)
        else:
            shares = locations / counts[level_of_point, None].astype(real)
            locations = own[..., :2] + shares * own[..., 2:] * real(np.float32(box_scale))
    if softmax:
        weights = np.exp(np.float64(weights) - weights.max(axis=3, keepdims=True))
        weights /= weights.sum(axis=3, keepdims=True)
    return [attend(value, shapes, level_of_point, locations, weights)[0]], None


REFERENCES = {
    "grid_sampler": grid_sampler,
    "MMCVDeformConv2d": deform_conv,
    "MMCVModulatedDeformConv2d": modulated_deform_conv,
    "MMCVMultiScaleDeformableAttention": mmcv_attention,
    "DeformableAttention": deformable_attention,
}
