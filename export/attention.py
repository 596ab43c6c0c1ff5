"""The sampling step of Deformable DETR and its successors."""

from collections.abc import Sequence
from itertools import accumulate
from numbers import Integral
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from . import _arguments
from ._arguments import cast
from ._entry import fx_leaf
from ._operator import define

# Any sequence will do, but TorchScript knows only lists and tuples.
if TYPE_CHECKING:
    Shapes = Tensor | Sequence[Sequence[int]]
else:
    Shapes = Tensor | list[tuple[int, int]]

_ATTENTION = define("MMCVMultiScaleDeformableAttention", "multi_scale_deformable_attention")


def _with_starts(shapes: Tensor) -> tuple[Tensor, Tensor]:
    """The kernels read both on the CPU."""
    on_cpu = shapes.cpu() if shapes.is_cuda else shapes
    pixels = on_cpu.prod(1)
    return on_cpu, pixels.cumsum(0) - pixels


def _is_size(size: Any) -> bool:
    if isinstance(size, Tensor):
        return size.dim() == 0 and not size.is_floating_point()
    return isinstance(size, (Integral, torch.SymInt))


def _integers(values: Sequence[Any]) -> Tensor:
    if not torch.jit.is_tracing() and not torch.compiler.is_compiling():
        return torch.tensor(values, dtype=torch.int64, device="cpu")
    # torch.tensor would fix a traced size, and cannot be exported inside torch.cond.
    return torch.stack(
        [
            value.cpu()
            if isinstance(value, Tensor)
            else torch.full((), value, dtype=torch.int64, device="cpu")
            for value in values
        ]
    )


def _checked_levels(shapes: Any) -> tuple[Tensor, Tensor]:
    if isinstance(shapes, Tensor):
        if shapes.dtype not in (torch.int32, torch.int64):
            raise TypeError(f"spatial_shapes is {shapes.dtype}, but must be int32 or int64")
        if shapes.dim() != 2:
            raise ValueError(f"spatial_shapes has {shapes.dim()} dimensions, but must have 2")
        return _with_starts(shapes)
    if not isinstance(shapes, Sequence) or not all(
        hasattr(pair, "__len__") and len(pair) == 2 and all(map(_is_size, pair)) for pair in shapes
    ):
        raise TypeError(
            f"spatial_shapes is {shapes!r}, but must be a tensor or a list of pairs of ints"
        )
    sizes = [size for pair in shapes for size in pair]
    starts = [0, *accumulate([height * width for height, width in shapes[:-1]])]
    return _integers(sizes).reshape(-1, 2), _integers(starts)


def _levels(shapes: Shapes) -> tuple[Tensor, Tensor]:
    if not torch.jit.is_scripting():
        return _checked_levels(shapes)
    if isinstance(shapes, Tensor):
        return _with_starts(shapes)
    return _with_starts(torch.tensor([[height, width] for height, width in shapes]))


@fx_leaf
def multi_scale_deformable_attention(
    value: Tensor, spatial_shapes: Shapes, sampling_locations: Tensor, attention_weights: Tensor
) -> Tensor:
    """A weighted sum of bilinear samples from several maps, which have zeros around them.

    It equals the usual form with `grid_sample`, gradients included, and exports as
    `mmdeploy::MMCVMultiScaleDeformableAttention`.

    Args:
        value: [N, S, M, D]: the pixels of all L levels, each with M heads of D channels.
        spatial_shapes: The (height, width) of each level, as a list or a tensor [L, 2].
            A tensor on a GPU is copied to the CPU, which waits for the GPU.
        sampling_locations: [N, Q, M, L, P, 2]: the (x, y) of P points for each of Q queries.
            A level spans 0 to 1.
        attention_weights: [N, Q, M, L, P], used as they are.

    Returns:
        [N, Q, M * D].
    """
    x = _arguments.features(value, "value")
    shapes, starts = _levels(spatial_shapes)
    locations = _arguments.geometry(sampling_locations, "sampling_locations", 6, x)
    weights = _arguments.geometry(attention_weights, "attention_weights", 5, x)
    return cast(_ATTENTION(x, shapes, starts, locations, weights), value.dtype)
