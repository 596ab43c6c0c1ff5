"""Checks the functions' arguments, and brings them into the form that the nodes take."""

import operator
from collections.abc import Sequence

import torch
from torch import Tensor

Size = int | Sequence[int]
Boxes = Tensor | Sequence[Tensor]


def pair(size: Size, name: str) -> tuple[int, int]:
    sizes = size if isinstance(size, Sequence) else (size, size)
    if len(sizes) != 2 or not all(hasattr(side, "__index__") for side in sizes):
        raise TypeError(f"{name} is {size!r}, but must be an int or a pair of ints")
    return operator.index(sizes[0]), operator.index(sizes[1])


def _check(tensor: Tensor, name: str, rank: int) -> None:
    if not isinstance(tensor, Tensor):
        raise TypeError(f"{name} is a {type(tensor).__name__}, but must be a tensor")
    if not tensor.is_floating_point():
        raise TypeError(f"{name} is {tensor.dtype}, but must be floating-point")
    if tensor.dim() != rank:
        raise ValueError(f"{name} has {tensor.dim()} dimensions, but must have {rank}")


def cast(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    # Even a cast that changes nothing would be exported.
    return tensor if tensor.dtype == dtype else tensor.to(dtype)


def features(tensor: Tensor, name: str = "input", rank: int = 4) -> Tensor:
    """The kernels have no bfloat16, which float32 holds exactly."""
    _check(tensor, name, rank)
    return tensor.float() if tensor.dtype == torch.bfloat16 else tensor


def geometry(tensor: Tensor, name: str, rank: int, beside: Tensor) -> Tensor:
    """Boxes or offsets, in the type of the features `beside`, but never narrowed to float16."""
    _check(tensor, name, rank)
    if tensor.device != beside.device:
        raise ValueError(f"{name} is on {tensor.device}, but input is on {beside.device}")
    if tensor.dtype == beside.dtype:
        return tensor
    return cast(tensor, torch.promote_types(beside.dtype, torch.float32))


def rois(boxes: Boxes, beside: Tensor, name: str = "boxes") -> Tensor:
    """One tensor, whose first column is the batch index."""
    if not isinstance(boxes, list | tuple):
        return geometry(boxes, name, 2, beside)  # type: ignore[arg-type]
    if not boxes:
        raise ValueError(f"{name} is an empty list, but must have a tensor for each image")
    # float16 cannot count the images past 2048.
    dtype = torch.promote_types(beside.dtype, torch.float32)
    rows: list[Tensor] = []
    for image, tensor in enumerate(boxes):
        own = cast(geometry(tensor, f"{name}[{image}]", 2, beside), dtype)
        # Under the TorchScript tracer a size is a tensor, and comparing it would warn.
        if rows and isinstance(own.shape[1], int) and own.shape[1] + 1 != rows[0].shape[1]:
            raise ValueError(f"{name}[{image}] has {own.shape[1]} columns, unlike {name}[0]")
        rows.append(torch.cat([torch.full_like(own[:, :1], image), own], dim=1))
    return torch.cat(rows)
