"""grid_sampler."""

from .pixels import (
    Pixels,
    Tap,
    in_rounds,
    rows_in_a_round,
    split,
    weighted_sum,
    zero_border_tap,
    zero_border_taps,
)
from .tensors import FLOAT, Tensor, arange, at_least, clip, op, opset

_LINEAR, _NEAREST, _CUBIC = range(3)
_PADDINGS = "zeros", "border", "reflection"


def grid_position(value: Tensor, size: Tensor, aligned: bool = False) -> Tensor:
    """In pixels, of a value that spans the map from -1 to 1."""
    if aligned:
        return (value + 1) * ((size - 1).to(value.dtype) / 2)
    return (value + 1) * (size.to(value.dtype) / 2) - 0.5


def _padded(position: Tensor, size: Tensor, padding: str, aligned: bool) -> Tensor:
    if padding == "reflection":
        start = 0 if aligned else -0.5
        period = at_least((size - aligned) * 2, 1).to(position.dtype)
        rest = op.Mod(op.Abs(position - start), period, fmod=1)
        position = op.Min(rest, period - rest) + start
    return position if padding == "zeros" else clip(position, 0, (size - 1).to(position.dtype))


def _taps(
    value: Tensor, size: Tensor, mode: int, padding: str, aligned: bool, rounds_first: bool
) -> list[Tap]:
    position, rule = grid_position(value, size, aligned), (size, padding, aligned)
    if mode == _LINEAR:
        return zero_border_taps(_padded(position, *rule), size)
    if mode == _NEAREST:
        if rounds_first:
            position = op.Round(position)
        pixel, part = split(op.Round(_padded(position, *rule)), size)
        return [zero_border_tap(pixel, 1 + part, size)]
    low = op.Floor(position)
    after = 1 - (before := position - low)
    weights = [
        -0.75 * before * after * after,
        (1.25 * before - 2.25) * before * before + 1,
        (1.25 * after - 2.25) * after * after + 1,
        -0.75 * after * before * before,
    ]
    return [
        zero_border_tap(_padded(low + step, *rule), weight, size)
        for step, weight in enumerate(weights, -1)
    ]


def grid_sampler(
    x: Tensor,
    grid: Tensor,
    *,
    interpolation_mode: int,
    padding_mode: int,
    align_corners: bool,
    onnx_nearest: bool,
) -> list[Tensor]:
    padding = _PADDINGS[padding_mode]
    has_kernel = opset() >= (16 if x.dtype == FLOAT else 20)
    if has_kernel and (interpolation_mode != _NEAREST or onnx_nearest):
        names = (
            ["linear", "nearest", "cubic"] if opset() >= 20 else ["bilinear", "nearest", "bicubic"]
        )
        mode = names[interpolation_mode]
        return [
            op.GridSample(x, grid, mode=mode, padding_mode=padding, align_corners=align_corners)
        ]

    _, channels, height, width = x.sizes(4)
    _, rows, columns = grid.sizes(3)
    pixels, points = Pixels(x.transpose(0, 2, 3, 1)), grid.reshape(-1, 2)
    rule = interpolation_mode, padding, align_corners, onnx_nearest

    def sample(points: Tensor, first: Tensor) -> list[Tensor]:
        xs, ys = points.unsqueeze(1).fields(2)
        taps = pixels.read(first, _taps(ys, height, *rule), _taps(xs, width, *rule), (width, 1))
        return [op.Flatten(weighted_sum(*taps), axis=1)]

    firsts = (arange(points.size(0)) // at_least(rows * columns, 1) * (height * width)).unsqueeze(1)
    most = rows_in_a_round((4, 1, 16)[interpolation_mode], channels)
    (y,) = in_rounds(sample, most, points, firsts)
    return [y.split_rows(x.size(0), rows, columns).transpose(0, 3, 1, 2)]
