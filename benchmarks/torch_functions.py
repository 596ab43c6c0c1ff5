"""A case as a call of our PyTorch function, and of its peer."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torchvision
from torch import Tensor

from benchmarks.pooling import Pooling, upright
from benchmarks.timing import Run
from ortops import export as ops
from support.attention import grid_sample_form
from support.cases import Case
from support.zero_border_cases import ATTENTION

Function = Callable[..., Tensor]


def twin_in(library: Any, case: Case) -> Function | None:
    """The module that we and torchvision both have for a node, if there is one."""
    pooling = Pooling.of(case)
    name, more = {
        "RoIPool": ("RoIPool", []),
        "MMCVRoiAlign": ("RoIAlign", [pooling.ratio, True]),
        "PSRoIPool": ("PSRoIPool", []),
        "PSRoIAlign": ("PSRoIAlign", [pooling.ratio]),
    }.get(case.op, ("", []))
    return getattr(library, name)(pooling.size, pooling.scale, *more) if name else None


def attending(function: Function, case: Case) -> Function:
    shapes = case.inputs[1].tolist()
    return lambda value, locations, weights: function(value, shapes, locations, weights)


def tensors_of(case: Case, device: str = "cpu") -> list[Tensor]:
    """What our function takes, which is the inputs of real numbers."""
    return [torch.from_numpy(array).to(device) for array in case.inputs if array.dtype.kind == "f"]


def our_function(case: Case) -> Function:
    if case.op == ATTENTION:
        return attending(ops.multi_scale_deformable_attention, case)
    if twin := twin_in(ops, case):
        return twin
    pooling = Pooling.of(case)
    if case.op == "MMCVCornerPool":
        return ops.CornerPool(["top", "bottom", "left", "right"][case.attributes["mode"]])
    if case.op == "RRoIAlign":
        return ops.RRoIAlign(pooling.size, pooling.scale, pooling.ratio)
    settings = {name: case.attributes[name] for name in ("group_size", "sample_per_part")}
    return ops.DeformablePSROIPool(pooling.size, pooling.scale, **settings)


def peer_function(case: Case, device: str) -> tuple[str, Function, list[Tensor]]:
    """For rotated and deformable pooling, roi_align stands in, on as many channels as Y has."""
    if case.op == ATTENTION:
        return "grid_sample", attending(grid_sample_form, case), tensors_of(case, device)
    pooling, x = Pooling.of(case), torch.from_numpy(case.inputs[0]).to(device)
    if case.op == "MMCVCornerPool":
        return "cummax", lambda x: torch.cummax(x, 2 + case.attributes["mode"] // 2)[0], [x]
    rois = torch.from_numpy(upright(case.inputs[1])).to(device)
    settings = {"output_size": pooling.size, "spatial_scale": pooling.scale}
    if twin := twin_in(torchvision.ops, case):
        return "torchvision", twin, [x, rois]
    groups = case.attributes.get("group_size", [1])[0] ** 2
    function = partial(torchvision.ops.roi_align, **settings, sampling_ratio=pooling.ratio)
    return "roi_align*", function, [x[:, ::groups].contiguous(), rois]


def training_step(function: Function, inputs: list[Tensor]) -> Run:
    inputs = [tensor.detach().requires_grad_(tensor.dim() >= 4) for tensor in inputs]
    learned = [tensor for tensor in inputs if tensor.requires_grad]
    gradient = torch.randn_like(function(*inputs))
    return lambda: torch.autograd.grad(function(*inputs), learned, gradient)
