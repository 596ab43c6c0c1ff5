"""Workloads for the samplers with a zero border: attention, convolution and grids."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from benchmarks.workloads import Array, Shape, Workload, boxes, normal
from support.cases import Case

Levels = Sequence[tuple[int, int]]

DEFORMABLE_DETR = [(100, 152), (50, 76), (25, 38), (13, 19)]
RT_DETR = [(80, 80), (40, 40), (20, 20)]


def centres(height: int, width: int) -> Array:
    """[height, width, 2]: the x and y of each pixel, from 0 to 1."""
    return np.float32(
        (np.moveaxis(np.indices((height, width))[::-1], 0, -1) + 0.5) / (width, height)
    )


def attention(
    levels: Levels,
    queries: int | None = None,
    heads: int = 8,
    channels: int = 32,
    points: int = 4,
    images: int = 1,
) -> Case:
    """Each query looks about 2 pixels around its place. By default, every pixel is one."""
    shapes = np.int64(levels)
    sizes = shapes.prod(axis=1)
    places = np.vstack([centres(*level).reshape(-1, 2) for level in levels])
    if queries:
        places = np.random.default_rng(queries).random((queries, 2))
    shape = images, len(places), heads, len(levels), points
    locations = places[:, None, None, None] + 2 * normal(*shape, 2) / shapes[:, None, ::-1]
    weights = np.exp(normal(*shape))
    weights /= weights.sum(axis=(3, 4), keepdims=True)
    value = normal(images, sizes.sum(), heads, channels)
    inputs = [value, shapes, sizes.cumsum() - sizes, np.float32(locations), weights]
    return Case("MMCVMultiScaleDeformableAttention", {}, inputs)


def convolution(
    shape: Shape,
    outputs: int,
    side: int = 3,
    stride: int = 1,
    groups: int = 1,
    offset_groups: int = 1,
    modulated: bool = True,
) -> Case:
    images, channels, *sides = shape
    attributes = {"stride": [stride] * 2, "padding": [side // 2] * 2, "dilation": [1, 1]}
    attributes |= {"groups": groups, "deform_groups": offset_groups}
    planes, taps = [-(-size // stride) for size in sides], offset_groups * side**2
    weights = normal(outputs, channels // groups, side, side)
    weights /= np.sqrt(weights[0].size)
    inputs = [normal(*shape), normal(images, 2 * taps, *planes)]
    if not modulated:
        return Case("MMCVDeformConv2d", attributes, [*inputs, weights])
    mask = 1 / (1 + np.exp(normal(images, taps, *planes)))
    return Case("MMCVModulatedDeformConv2d", attributes, [*inputs, mask, weights, normal(outputs)])


def sampled(shape: Shape, grid: Array, padding: int = 0, interpolation: int = 0) -> Case:
    attributes = {"interpolation_mode": interpolation, "padding_mode": padding, "align_corners": 0}
    return Case(
        "grid_sampler", attributes, [normal(*shape), np.ascontiguousarray(grid, np.float32)]
    )


def warp(shape: Shape, padding: int = 1, interpolation: int = 0) -> Case:
    """Each point lies about 2 pixels from its own."""
    images, _, height, width = shape
    moved = centres(height, width) + 2 * normal(images, height, width, 2) / (width, height)
    return sampled(shape, 2 * moved - 1, padding, interpolation)


def scattered(shape: Shape, points: int, padding: int = 0, interpolation: int = 0) -> Case:
    grid = np.random.default_rng(points).uniform(-1, 1, (shape[0], 1, points, 2))
    return sampled(shape, grid, padding, interpolation)


def pasted(count: int, height: int, width: int) -> Case:
    corners = boxes(count, (1, 1), (0.05, 0.7), 0)[:, None, None]
    inside = (centres(height, width) - corners[..., :2]) / (corners[..., 2:] - corners[..., :2])
    return sampled((count, 1, 28, 28), 2 * inside - 1)


ATTENTION = [
    Workload("attention, encoder", partial(attention, DEFORMABLE_DETR), 12),
    Workload("attention, 900 queries", partial(attention, DEFORMABLE_DETR, 900), 15),
    Workload("attention, RT-DETR", partial(attention, RT_DETR, 300), 15),
]
CONVOLUTION = [
    Workload("conv 128 at 100x152", partial(convolution, (1, 128, 100, 152), 128)),
    Workload("conv 512 at 25x38", partial(convolution, (1, 512, 25, 38), 512)),
    Workload("conv 64 at 128x128", partial(convolution, (1, 64, 128, 128), 64), 2),
    Workload("conv 16 at 256x256", partial(convolution, (1, 16, 256, 256), 16), 2),
]
GRID = [
    Workload("grid, 64x128x128 warp", partial(warp, (1, 64, 128, 128)), 2),
    Workload("grid, 3x720x1280 warp", partial(warp, (1, 3, 720, 1280)), 2),
    Workload("grid, 100 masks pasted", partial(pasted, 100, 400, 600), 2),
    Workload("grid, 8,192 points", partial(scattered, (1, 256, 100, 152), 8192), 2),
]
