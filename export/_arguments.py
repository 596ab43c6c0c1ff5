"""Checks the functions' arguments, and brings them into the form that the nodes take.

TorchScript compiles this file, apart from what stands under `if not torch.jit.is_scripting()`.
"""

import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

# Any sequence will do, but TorchScript knows only lists and tuples.
if TYPE_CHECKING:
    Size = int | Sequence[int]
    Tensors = Sequence[Tensor]
    Scales = Sequence[float]
    Names = Sequence[str]
else:
    Size = int | list[int] | tuple[int, int]
    Tensors = list[Tensor]
    Scales = list[float]
    Names = list[str]
Boxes = Tensor | Tensors

# What the poolers call the inputs and attributes of the nodes in the domain `ortops`.
POOLER_NAMES = {"rois": "boxes", "pooled_h": "output_size[0]", "pooled_w": "output_size[1]"}


def _checked_pair(size: Any, name: str) -> tuple[int, int]:
    sizes = size if isinstance(size, Sequence) else (size, size)
    if len(sizes) != 2 or not all(hasattr(side, "__index__") for side in sizes):
        raise TypeError(f"{name} is {size!r}, but must be an int or a pair of ints")
    return operator.index(sizes[0]), operator.index(sizes[1])


def pair(size: Size, name: str) -> tuple[int, int]:
    if not torch.jit.is_scripting():
        return _checked_pair(size, name)
    if isinstance(size, int):
        return size, size
    if isinstance(size, list):
        height, width = size
        return height, width
    return size[0], size[1]


def pair_list(size: Size, name: str) -> list[int]:
    height, width = pair(size, name)
    return [height, width]


def check_tensor(tensor: Tensor, name: str) -> None:
    if not isinstance(tensor, Tensor):
        raise TypeError(f"{name} is a {type(tensor).__name__}, but must be a tensor")


def _check(tensor: Tensor, name: str, rank: int | None) -> None:
    check_tensor(tensor, name)
    if not tensor.is_floating_point():
        raise TypeError(f"{name} is {tensor.dtype}, but must be floating-point")
    if rank is not None and tensor.dim() != rank:
        raise ValueError(f"{name} has {tensor.dim()} dimensions, but must have {rank}")


def cast(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    # Even a cast that changes nothing would be exported.
    return tensor if tensor.dtype == dtype else tensor.to(dtype)


def features(tensor: Tensor, name: str = "input", rank: int = 4) -> Tensor:
    """The kernels have no bfloat16, which float32 holds exactly."""
    if not torch.jit.is_scripting():
        _check(tensor, name, rank)
    return tensor.float() if tensor.dtype == torch.bfloat16 else tensor


def geometry(tensor: Tensor, name: str, rank: int | None, beside: Tensor) -> Tensor:
    """Boxes or offsets, in the type of the features `beside`, but never narrowed to float16."""
    if not torch.jit.is_scripting():
        _check(tensor, name, rank)
        if tensor.device != beside.device:
            raise ValueError(f"{name} is on {tensor.device}, but input is on {beside.device}")
    if tensor.dtype == beside.dtype:
        return tensor
    return cast(tensor, _at_least_float32(beside))


def _at_least_float32(beside: Tensor) -> torch.dtype:
    return torch.float64 if beside.dtype == torch.float64 else torch.float32


def _check_columns(boxes: Tensor, first_rows: Tensor, name: str, image: int) -> None:
    # Under the TorchScript tracer a size is a tensor, and comparing it would warn.
    if isinstance(boxes.shape[1], int) and boxes.shape[1] + 1 != first_rows.shape[1]:
        raise ValueError(f"{name}[{image}] has {boxes.shape[1]} columns, unlike {name}[0]")


def rois(boxes: Boxes, beside: Tensor, name: str = "boxes") -> Tensor:
    """One tensor, whose first column is the batch index."""
    if not isinstance(boxes, (list, tuple)):
        return geometry(boxes, name, 2, beside)  # type: ignore[arg-type]
    if len(boxes) == 0:
        raise ValueError(f"{name} is an empty list, but must have a tensor for each image")
    rows: list[Tensor] = []
    for image, tensor in enumerate(boxes):
        # float16 cannot count the images past 2048.
        own = cast(geometry(tensor, f"{name}[{image}]", 2, beside), _at_least_float32(beside))
        if not torch.jit.is_scripting() and image > 0:
            _check_columns(own, rows[0], name, image)
        rows.append(torch.cat([torch.full_like(own[:, :1], image), own], dim=1))
    return torch.cat(rows)
