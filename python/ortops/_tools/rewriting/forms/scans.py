"""Running maxima and minima, by doubling the distance that each element has seen."""

from collections.abc import Callable

from .tensors import DOUBLE, INT64, Tensor, at_least, concatenate, constant, full, loop, op


def _scan(x: Tensor, axis: int, best: Callable[..., Tensor], backwards: bool = False) -> Tensor:
    def step(_round: Tensor, y: Tensor, reach: Tensor) -> list[Tensor]:
        # Elements that have seen the start of the line meet themselves.
        if backwards:
            earlier = [y.cut(reach, axis=axis), y.cut(-reach, axis=axis)]
        else:
            earlier = [y.cut(0, reach, axis), y.cut(0, -reach, axis)]
        return [best(y, concatenate(earlier, axis)), reach * 2]

    reaches = constant([2**power for power in range(31)])
    rounds = op.ReduceSum((reaches < x.size(axis)).to(INT64), keepdims=0)
    return loop(at_least(rounds, 1), step, x, constant(1))[0]


def corner_pool(x: Tensor, *, mode: int) -> list[Tensor]:
    return [_scan(x, 2 if mode < 2 else 3, op.Max, backwards=mode in (0, 2))]


def _with_indices(x: Tensor, y: Tensor, axis: int) -> list[Tensor]:
    # Max takes no whole numbers in opset 11, and float32 cannot count far enough.
    positions = op.CumSum(full(op.Shape(x), 1, DOUBLE), constant(axis), exclusive=1)
    taken = (x.equals(y) | op.IsNaN(x)).to(DOUBLE)
    return [y, _scan(positions * taken, axis, op.Max).to(INT64)]


def cummax(x: Tensor, *, dim: int) -> list[Tensor]:
    return _with_indices(x, _scan(x, dim, op.Max), dim)


def cummin(x: Tensor, *, dim: int) -> list[Tensor]:
    return _with_indices(x, _scan(x, dim, op.Min), dim)
