"""Sampling as a weighted sum of whole rows of channels, in rounds that keep its memory small.

GridSample cannot do this exactly, since it takes positions only as fractions of the map.
"""

from collections.abc import Callable, Sequence
from itertools import product
from typing import NamedTuple

from .tensors import (
    INT64,
    Size,
    Tensor,
    at_least,
    clip,
    concatenate,
    loop,
    op,
    vector,
)

# What a round gathers. This stays in the cache, and outweighs the cost of starting its nodes.
_ELEMENTS_IN_A_ROUND = 2**20
# The index and the weight of a tap, with what they are made from, count as this many elements.
_COST_OF_A_TAP = 8


class Tap(NamedTuple):
    """A pixel along one axis. One that is not `on` the map reads zeros."""

    pixel: Tensor
    weight: Tensor
    on: Tensor


def zero_border_tap(pixel: Tensor, weight: Tensor, size: Tensor) -> Tap:
    return Tap(pixel, weight, (pixel > -1) & (pixel < size.to(pixel.dtype)))


def split(position: Tensor, size: Tensor) -> tuple[Tensor, Tensor]:
    """The pixel before a position, and the distance from it. A far one is first brought near."""
    near = clip(position, -4, size.to(position.dtype) + 4)
    return (low := op.Floor(near)), near - low


def zero_border_taps(position: Tensor, size: Tensor) -> list[Tap]:
    low, part = split(position, size)
    return [zero_border_tap(low, 1 - part, size), zero_border_tap(low + 1, part, size)]


def clamped_taps(position: Tensor, size: Tensor, margin: float = 1) -> list[Tap]:
    """RoIAlign's: a position within `margin` of the outer pixels is moved onto the map."""
    last = size.to(position.dtype) - 1
    on = (position >= -margin) & (last + margin >= position)
    near = clip(position, 0, last)
    part = near - (low := op.Floor(near))
    return [Tap(low, 1 - part, on), Tap(op.Ceil(near), part, on)]


class Pixels:
    """A table of pixels, each with its channels along the last axis. Row 0 is added, of zeros."""

    def __init__(self, rows: Tensor) -> None:
        self.channels = rows.size(-1)
        self._table = padded(op.Flatten(rows, axis=-1), before=1)
        # Even an empty batch goes through one round.
        self._any = (self._table.size(0) > 1).to(INT64)

    def read(
        self, first: Size, rows: Sequence[Tap], columns: Sequence[Tap], strides: tuple[Tensor, Size]
    ) -> tuple[Tensor, Tensor]:
        """The weights [..., taps] and the channels [..., taps, C] behind [..., samples]."""
        start = first + 1
        down = [
            (tap.pixel.to(INT64) * strides[0] + start, tap.on.to(INT64) * self._any) for tap in rows
        ]
        across = [(tap.pixel.to(INT64) * strides[1], tap.on.to(INT64)) for tap in columns]
        numbers = [(a + b) * (on_a * on_b) for (a, on_a), (b, on_b) in product(down, across)]
        weights = [row.weight * column.weight for row, column in product(rows, columns)]
        return concatenate(weights, -1), self._table.take(concatenate(numbers, -1))


def weighted_sum(weights: Tensor, values: Tensor) -> Tensor:
    """[..., taps] and [..., taps, C] give [..., 1, C]."""
    return weights.unsqueeze(-2) @ values


def padded(rows: Tensor, before: Size = 0, after: Size = 0) -> Tensor:
    """A matrix, with rows of zeros."""
    return op.Pad(rows, vector(before, 0, after, 0))


def rows_in_a_round(taps: Size, channels: Tensor) -> Tensor:
    return at_least(_ELEMENTS_IN_A_ROUND // at_least((channels + _COST_OF_A_TAP) * taps, 1), 1)


def in_rounds(
    compute: Callable[..., Sequence[Tensor]], most: Tensor, *matrices: Tensor
) -> list[Tensor]:
    """`compute` takes up to `most` rows of each matrix, and returns matrices with as many rows.

    Each matrix is filled up with zeros, so that all rounds are alike and there is at least one.
    """
    count = matrices[0].size(0)
    rounds = at_least((count + most - 1) // most, 1)
    size = at_least((count + rounds - 1) // rounds, 1)
    shares = [
        padded(own, after=rounds * size - own.size(0)).reshape(rounds, size, -1) for own in matrices
    ]
    results = loop(rounds, lambda number: compute(*(own.take(number) for own in shares)))
    return [op.Flatten(own, axis=2).cut(0, count) for own in results]
