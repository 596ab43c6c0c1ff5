"""The RoIAlign family. It follows ortops/geometry/, with the same order of operations."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from .pixels import Pixels, clamped_taps, in_rounds, rows_in_a_round, weighted_sum
from .tensors import (
    DOUBLE,
    INT64,
    Tensor,
    arange,
    at_least,
    constant,
    op,
    opset,
    rounded,
    vector,
)

type Pair = tuple[int, int]

# mmcv starts the maximum of a bin from this.
_LOWEST = -10000


@dataclass(frozen=True)
class Sampling:
    size: Pair
    scale: float
    samples: int  # Along each side of a bin; 0 or less is one for each pixel that it spans.
    boxes: Literal["corners", "rfcn", "degrees", "radians"] = "corners"
    aligned: bool = False
    clockwise: bool = False
    takes_maxima: bool = False
    groups: Pair = (1, 1)  # The grid of position-sensitive planes.
    parts: Pair | None = None  # The grid of offsets, if it is not that of the bins.
    offset_scale: float = 0

    @property
    def rotated(self) -> bool:
        return self.boxes in ("degrees", "radians")

    def position(self, coordinate: Tensor) -> Tensor:
        return coordinate * self.scale - 0.5 if self.aligned else coordinate * self.scale


def turned(u: Tensor, v: Tensor, radians: Tensor) -> tuple[Tensor, Tensor]:
    """Counter-clockwise. Older releases of ONNX Runtime have Sin in float64, but not Cos."""
    angle = radians.to(DOUBLE)
    sin, cos = op.Sin(angle).to(u.dtype), op.Sin(math.pi / 2 - op.Abs(angle)).to(u.dtype)
    return u * cos + v * sin, v * cos - u * sin


class _Axis:
    """One side of some RoIs. Tensors are [RoI, class, bin, sample]."""

    def __init__(self, sampling: Sampling, first: Tensor, second: Tensor, bins: int) -> None:
        self.sampling = sampling
        if sampling.boxes == "rfcn":
            self.origin = rounded(first) * sampling.scale - 0.5
            self.length = op.Max((rounded(second) + 1) * sampling.scale - 0.5 - self.origin, 0.1)
        elif sampling.rotated:
            self.length = self._widened(second * sampling.scale)
            self.origin = self.length * -0.5
        else:
            self.origin = sampling.position(first)
            self.length = self._widened(sampling.position(second) - self.origin)
        self.bin_size = self.length / bins
        if sampling.samples > 0:
            self.steps = constant(sampling.samples)
        else:  # There is then only one RoI.
            self.steps = op.Ceil(self.bin_size).reshape().to(INT64)
        self.count = at_least(self.steps, 1)

    def _widened(self, length: Tensor) -> Tensor:
        return length if self.sampling.aligned else op.Max(length, 1)

    def positions(self, bins: Tensor, samples: Tensor, offsets: Tensor | None) -> Tensor:
        start, count = bins * self.bin_size + self.origin, self.count.to(bins.dtype)
        if offsets is not None:
            start += offsets * self.sampling.offset_scale * self.length
        if self.sampling.boxes == "rfcn":
            return start + self.bin_size / count * samples.to(bins.dtype)
        return start + self.bin_size * (samples.to(bins.dtype) + 0.5) / count


def _bin_offsets(offsets: Tensor, sampling: Sampling, classes: Tensor) -> list[Tensor]:
    """Along x and y. R-FCN finds a bin's part in floating point, which can round it down."""
    real, parts = offsets.dtype.numpy().type, sampling.parts or sampling.size
    chosen = np.c_[: math.prod(parts)]
    if sampling.parts:
        rows, columns = (
            (np.arange(bins, dtype=real) / real(bins) * real(count)).astype(np.int64)
            for bins, count in zip(sampling.size, parts, strict=True)
        )
        chosen = np.add.outer(rows * parts[1], columns).reshape(-1, 1)
    return offsets.reshape(-1, classes, 2, math.prod(parts)).take(chosen, 3).fields(2, axis=2)


def _built_in(x: Tensor, rois: Tensor, sampling: Sampling) -> Tensor:
    boxes = rois.cut(1, axis=1)
    if sampling.aligned and sampling.samples <= 0:
        # An inverted box has no samples, and the runtime would count a negative number of them.
        boxes = op.Max(boxes, boxes.take([0, 1, 0, 1], 1))
    mode = "half_pixel" if sampling.aligned else "output_half_pixel"
    return op.RoiAlign(
        x,
        boxes,
        rois.take(0, 1).to(INT64),
        output_height=sampling.size[0],
        output_width=sampling.size[1],
        spatial_scale=sampling.scale,
        sampling_ratio=max(sampling.samples, 0),
        **{"coordinate_transformation_mode": mode} if opset() >= 16 else {},
    )


def pool(
    x: Tensor, rois: Tensor, sampling: Sampling, offsets: Tensor | None = None
) -> list[Tensor]:
    """Y; and for R-FCN, how many samples of each bin are on the map."""
    is_plain = sampling.boxes == "corners" and sampling.groups == (1, 1) and offsets is None
    # RoiAlign is aligned only from opset 16, and ONNX Runtime has no kernel for it from 22.
    has_kernel = (16 if sampling.aligned else 10) <= opset() < 22
    if is_plain and has_kernel and not sampling.takes_maxima:
        return [_built_in(x, rois, sampling)]

    _, channels, height, width = x.sizes(4)
    bins, groups = math.prod(sampling.size), math.prod(sampling.groups)
    classes = constant(1) if offsets is None else offsets.size(1) // 2
    plane = height * width
    pixels = Pixels(
        x.reshape(-1, channels // (classes * groups), groups * plane).transpose(0, 2, 1)
    )
    i, j = (own.reshape(-1, 1) for own in np.indices(sampling.size))
    (group_h, group_w), (pooled_h, pooled_w) = sampling.groups, sampling.size
    group = constant(i * group_h // pooled_h * group_w + j * group_w // pooled_w)
    first_in_image = (arange(classes).reshape(-1, 1, 1) * groups + group) * plane

    def pool_some(rois: Tensor, offsets: Tensor | None = None) -> list[Tensor]:
        image, *box = rois.unsqueeze(1, 2, 3).fields(5 + sampling.rotated)
        across = _Axis(sampling, box[0], box[2], pooled_w)
        down = _Axis(sampling, box[1], box[3], pooled_h)
        samples = arange(down.count * across.count)
        moves = [None, None] if offsets is None else _bin_offsets(offsets, sampling, classes)
        xs = across.positions(constant(j, x.dtype), samples % across.count, moves[0])
        ys = down.positions(constant(i, x.dtype), samples // across.count, moves[1])
        if sampling.rotated:
            angle = box[4]
            if sampling.boxes == "degrees":
                angle = (angle.to(DOUBLE) * math.pi / 180).to(x.dtype)
            xs, ys = turned(xs, ys, -angle if sampling.clockwise else angle)
            xs, ys = xs + sampling.position(box[0]), ys + sampling.position(box[1])

        margin = 0.5 if sampling.boxes == "rfcn" else 1
        rows, columns = clamped_taps(ys, height, margin), clamped_taps(xs, width, margin)
        first = image.to(INT64) * (classes * groups * plane) + first_in_image
        weights, values = pixels.read(first, rows, columns, (width, 1))
        has_samples = (down.steps > 0) & (across.steps > 0)
        if sampling.takes_maxima:
            terms = (weights.unsqueeze(-1) * values).reshape(
                -1, 1, bins, 4, samples.size(0), pixels.channels
            )
            maxima = op.ReduceMax(op.ReduceSum(terms, axes=[3], keepdims=0), axes=[3])
            results = [op.Where(has_samples, op.Max(maxima, _LOWEST), _LOWEST)]
        elif sampling.boxes == "rfcn":
            kept = op.ReduceSum((rows[0].on & columns[0].on).to(x.dtype), axes=[3])
            results = [weighted_sum(weights / op.Max(kept, 1), values), kept.unsqueeze(-1)]
        else:
            share = has_samples.to(x.dtype) / samples.size(0).to(x.dtype)
            results = [weighted_sum(weights * share, values)]
        # The one sample that is left goes, and the bins come after the channels.
        turned_round = (op.Squeeze(own, axes=[3]).transpose(0, 1, 3, 2) for own in results)
        return [op.Flatten(own, axis=1) for own in turned_round]

    # RoIs that count their own samples go one at a time, so that none pays for the largest.
    taps = classes * (4 * bins * sampling.samples**2)
    most = rows_in_a_round(taps, pixels.channels) if sampling.samples > 0 else constant(1)
    matrices = [rois] if offsets is None else [rois, op.Flatten(offsets, axis=1)]
    y, *counts = in_rounds(pool_some, most, *matrices)
    for_each_channel = (
        op.Tile(own.reshape(-1, 1, bins), vector(1, pixels.channels, 1)) for own in counts
    )
    return [
        own.reshape(-1, classes * pixels.channels, *sampling.size) for own in (y, *for_each_channel)
    ]
