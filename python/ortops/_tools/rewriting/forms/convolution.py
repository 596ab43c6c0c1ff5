"""Deformable convolution."""

from collections.abc import Sequence
from typing import Any

from .pixels import Pixels, in_rounds, rows_in_a_round, weighted_sum, zero_border_taps
from .tensors import Tensor, arange, op, opset


def modulated_deform_conv(
    x: Tensor,
    offset: Tensor,
    mask: Tensor | None,
    weights: Tensor,
    bias: Tensor | None = None,
    *,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    groups: int,
    deform_groups: int,
) -> list[Tensor]:
    padding = padding[:: len(padding) // 2]
    _, channels, *sides = x.sizes(4)
    outputs, _, *kernel = weights.sizes(4)
    rows, columns = (
        (sides[k] + 2 * padding[k] - dilation[k] * (kernel[k] - 1) - 1) // stride[k] + 1
        for k in (0, 1)
    )

    def leading(planes: Tensor) -> Tensor:
        """Planes may be larger than the output's."""
        count = planes.size(1)
        own = op.Flatten(planes, axis=1).cut(0, count * rows * columns, axis=1)
        return own.reshape(-1, count, rows, columns)

    moves = [leading(own) for own in (offset, mask) if own is not None]
    if opset() >= 19:
        inputs = [x, weights, moves[0], bias, *moves[1:]]
        settings = {"strides": stride, "pads": [*padding] * 2, "dilations": dilation}
        return [op.DeformConv(*inputs, **settings, group=groups, offset_group=deform_groups)]

    plane, taps = sides[0] * sides[1], kernel[0] * kernel[1]
    pixels = Pixels(x.reshape(-1, channels // deform_groups, plane).transpose(0, 2, 1))
    # Tensors are [pixel, offset group, tap, 1].
    tap, first_in_image = arange(taps).unsqueeze(1), arange(deform_groups).unsqueeze(1, 2) * plane
    reaches = (
        tap // kernel[1] * dilation[0] - padding[0],
        tap % kernel[1] * dilation[1] - padding[1],
    )
    matrices = weights.reshape(groups, outputs // groups, -1).transpose(0, 2, 1)

    def convolve(number: Tensor, offsets: Tensor, mask: Tensor | None = None) -> list[Tensor]:
        number = number.unsqueeze(2, 3)
        starts = number // columns % rows * stride[0], number % columns * stride[1]
        moved = offsets.reshape(-1, deform_groups, taps, 1, 2).fields(2)
        down, across = (
            zero_border_taps((starts[k] + reaches[k]).to(x.dtype) + moved[k], sides[k])
            for k in (0, 1)
        )
        first = number // (rows * columns) * (deform_groups * plane) + first_in_image
        factors, values = pixels.read(first, down, across, (sides[1], 1))
        if mask is not None:
            factors *= mask.reshape(-1, deform_groups, taps, 1)
        samples = (
            weighted_sum(factors, values).reshape(-1, taps, pixels.channels).transpose(0, 2, 1)
        )
        by_group = samples.reshape(number.size(0), groups, -1).transpose(1, 0, 2)
        return [op.Flatten((by_group @ matrices).transpose(1, 0, 2), axis=1)]

    by_pixel = [op.Flatten(own.transpose(0, 2, 3, 1), axis=3) for own in moves]
    most = rows_in_a_round(4 * taps * deform_groups, pixels.channels)
    (y,) = in_rounds(convolve, most, arange(by_pixel[0].size(0)).unsqueeze(1), *by_pixel)
    if bias is not None:
        y += bias
    return [y.reshape(-1, rows, columns, outputs).transpose(0, 3, 1, 2)]


def deform_conv(
    x: Tensor,
    offset: Tensor,
    weights: Tensor,
    *,
    bias: object,
    im2col_step: object,
    **settings: Any,
) -> list[Tensor]:
    return modulated_deform_conv(x, offset, None, weights, **settings)
