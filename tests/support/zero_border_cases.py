"""The generators of random_cases.py for attention, deformable convolution and grid sampling."""

import numpy as np

from support.cases import Case

ATTENTION = "MMCVMultiScaleDeformableAttention"
GRID = "grid_sampler"


def levels(draw):
    """The value and its shapes, and the leading sizes of the weights."""
    sides = min(draw.height, 14), min(draw.width, 19)
    shapes = np.array([[-(-side >> k) for side in sides] for k in range(draw.integer(1, 4))])
    pixels, heads = shapes.prod(axis=1).sum(), draw.choice([1, 2, 3, 4, 9])
    value = draw.normal(draw.images, pixels, heads, draw.choice([32, *draw.channel_counts]))
    # An encoder has a query for each pixel.
    queries = draw.choice([draw.count, pixels if value.size < 20_000 else 3])
    return value, shapes.astype(draw.choice([np.int64, np.int32])), (draw.images, queries, heads)


def mmcv_attention(draw):
    value, shapes, leading = levels(draw)
    sizes, shape = shapes.prod(axis=1), (*leading, len(shapes), draw.choice([1, 2, 4, 5, 9]))
    starts = (sizes.cumsum() - sizes).astype(draw.choice([np.int64, np.int32]))
    locations = draw.rng.uniform(-0.2, 1.2, (*shape, 2))
    on_pixels = (np.floor(locations * shapes[:, None, ::-1]) + 0.5) / shapes[:, None, ::-1]
    locations = np.where(draw.rng.random(locations.shape) < 0.2, on_pixels, locations)
    weights = draw.rng.uniform(-0.1, 0.3, shape)
    return Case(ATTENTION, {}, [value, shapes, starts, *map(draw.geometry, (locations, weights))])


def deformable_attention(draw):
    value, shapes, leading = levels(draw)
    points = draw.choice([None, [draw.integer(1, 9) for _ in shapes]])
    shape = *leading, sum(points or [4] * len(shapes))
    attributes = {"softmax": draw.integer(0, 1), "box_scale": draw.choice([0.5, 0.3])}
    weights = draw.normal(*shape) * (3 if attributes["softmax"] else 0.25)
    inputs = [draw.normal(*shape, 2), weights]
    if fields := draw.choice([0, 2, 4]):
        inputs.append(draw.rng.random((*leading[:2], draw.choice([1, len(shapes)]), fields)))
    case = Case("DeformableAttention", attributes, [value, shapes, *map(draw.geometry, inputs)])
    return case.but(points=points)


def modulated_deform_conv(draw):
    draw.height, draw.width = min(draw.height, 17), min(draw.width, 21)
    groups, offset_groups = draw.choice([(1, 1), (1, 1), (1, 2), (2, 1), (2, 3), (6, 2)])
    x = draw.features(np.lcm(groups, offset_groups) * draw.choice(draw.channel_counts[:15]))
    kernel = draw.choice([(3, 3), (3, 3), (1, 1), (2, 5)])
    stride, dilation = ([draw.choice([1, 1, 2]) for _ in range(2)] for _ in range(2))
    reach = np.multiply(np.subtract(kernel, 1), dilation)
    padding = [int(-(-length // 2)) + draw.integer(0, 1) for length in reach]
    sides = (x.shape[2:] + 2 * np.array(padding) - reach - 1) // stride + 1
    taps, spare = offset_groups * np.prod(kernel), draw.choice([0, 0, 0, 3])
    offset = draw.geometry(2 * draw.normal(draw.images, 2 * taps, *sides + spare))
    mask = draw.geometry(draw.rng.random((draw.images, taps, *sides + spare)))
    weights = draw.normal(groups * draw.choice([1, 2, 5, 6, 15, 28]), x.shape[1] // groups, *kernel)
    weights /= weights[0].size ** 0.5
    attributes = {"stride": stride, "padding": padding, "dilation": dilation}
    attributes |= {"groups": groups, "deform_groups": offset_groups}
    bias = [draw.normal(len(weights))] * draw.integer(0, 1)
    return Case("MMCVModulatedDeformConv2d", attributes, [x, offset, mask, weights, *bias])


def deform_conv(draw):
    case = modulated_deform_conv(draw)
    return Case("MMCVDeformConv2d", case.attributes, [case.inputs[k] for k in (0, 1, 3)])


def grid_sampler(draw):
    rows, columns = draw.size[0] * draw.choice([1, 5]), draw.size[1] * draw.choice([1, 3])
    grid = draw.rng.uniform(-1, 1, (draw.images, rows, columns, 2)) * draw.choice([0.7, 1.2, 6])
    if draw.integer(0, 1):  # Like a warp, it goes down the map.
        grid[..., 1] = np.sort(grid[..., 1].reshape(draw.images, -1)).reshape(grid.shape[:3])
    attributes = {"interpolation_mode": draw.choice([0, 0, 1, 2])}
    attributes |= {"padding_mode": draw.integer(0, 2), "align_corners": draw.integer(0, 1)}
    return Case(GRID, attributes, [draw.features(), draw.geometry(grid)])


ZERO_BORDER = {
    ATTENTION: mmcv_attention,
    "DeformableAttention": deformable_attention,
    "MMCVDeformConv2d": deform_conv,
    "MMCVModulatedDeformConv2d": modulated_deform_conv,
    GRID: grid_sampler,
}
