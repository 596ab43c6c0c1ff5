"""What each node of the RoIAlign family asks of the sampler."""

import math

from .pixels import Pixels, clamped_taps, in_rounds, rows_in_a_round, weighted_sum
from .sampling import Pair, Sampling, pool, turned
from .tensors import Tensor, arange, concatenate, constant, op


def rroi_align(
    x: Tensor,
    rois: Tensor,
    *,
    pooled_h: int,
    pooled_w: int,
    spatial_scale: float,
    sampling_ratio: int,
) -> list[Tensor]:
    return pool(x, rois, Sampling((pooled_h, pooled_w), spatial_scale, sampling_ratio, "degrees"))


def roi_align(
    x: Tensor,
    rois: Tensor,
    *,
    output_height: int,
    output_width: int,
    spatial_scale: float,
    sampling_ratio: int,
    aligned: bool,
    mode: str = "avg",
    clockwise: bool | None = None,
) -> list[Tensor]:
    """Only the node for rotated boxes has `clockwise`."""
    sampling = Sampling(
        (output_height, output_width),
        spatial_scale,
        sampling_ratio,
        "corners" if clockwise is None else "radians",
        aligned,
        bool(clockwise),
        takes_maxima=mode == "max",
    )
    return pool(x, rois, sampling)


def ps_roi_align(
    x: Tensor,
    rois: Tensor,
    *,
    pooled_h: int,
    pooled_w: int,
    spatial_scale: float,
    sampling_ratio: int,
) -> list[Tensor]:
    size = pooled_h, pooled_w
    return pool(x, rois, Sampling(size, spatial_scale, sampling_ratio, aligned=True, groups=size))


def deform_roi_pool(
    x: Tensor,
    rois: Tensor,
    offset: Tensor | None = None,
    *,
    pooled_height: int,
    pooled_width: int,
    spatial_scale: float,
    sampling_ratio: float,
    gamma: float,
) -> list[Tensor]:
    size = pooled_height, pooled_width
    sampling = Sampling(size, spatial_scale, int(sampling_ratio), aligned=True, offset_scale=gamma)
    # An empty tensor then has no rows, and the sampler fills them in with zeros.
    return pool(x, rois, sampling, None if offset is None else offset.reshape(-1, 2, *size))


def deformable_psroi_pool(
    x: Tensor,
    rois: Tensor,
    trans: Tensor | None = None,
    *,
    pooled_h: int,
    pooled_w: int,
    spatial_scale: float,
    group_size: Pair,
    output_dim: int | None,
    part_size: Pair | None,
    sample_per_part: int,
    trans_std: float,
    no_trans: bool,
) -> list[Tensor]:
    size, groups = (pooled_h, pooled_w), math.prod(group_size)
    if output_dim or groups > 1:
        x = x.cut(0, (output_dim or x.size(1) // groups) * groups, axis=1)
    sampling = Sampling(
        size,
        spatial_scale,
        sample_per_part,
        "rfcn",
        groups=group_size,
        parts=part_size or size,
        offset_scale=trans_std,
    )
    return pool(x, rois, sampling, None if no_trans else trans)


def rotated_feature_align(
    x: Tensor, boxes: Tensor, *, spatial_scale: float, points: int
) -> list[Tensor]:
    _, channels, height, width = x.sizes(4)
    pixels, boxes = Pixels(x.transpose(0, 2, 3, 1)), boxes.reshape(-1, 5)
    plane = height * width

    def sum_samples(boxes: Tensor, first: Tensor) -> list[Tensor]:
        *lengths, angle = boxes.unsqueeze(1).fields(5)
        ys, xs, w, h = (own * spatial_scale for own in lengths)
        if points > 1:
            u = w * constant([0.5, -0.5, -0.5, 0.5], x.dtype)
            v = h * constant([0.5, 0.5, -0.5, -0.5], x.dtype)
            across, down = turned(u, v, -angle)
            xs, ys = concatenate([xs, across + xs], 1), concatenate([ys, down + ys], 1)
        taps = pixels.read(first, clamped_taps(ys, height), clamped_taps(xs, width), (width, 1))
        return [op.Flatten(weighted_sum(*taps), axis=1)]

    firsts = (arange(boxes.size(0)) // plane * plane).unsqueeze(1)
    (sums,) = in_rounds(sum_samples, rows_in_a_round(4 * points, channels), boxes, firsts)
    return [x + sums.reshape(-1, height, width, channels).transpose(0, 3, 1, 2)]
