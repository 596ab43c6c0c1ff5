"""A case as a call of our PyTorch function, and of its peer."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torchvision
from ortops.export import _native
from torch import Tensor
from torch.nn.functional import grid_sample

from benchmarks.pooling import Pooling, upright
from benchmarks.timing import Run
from ortops import export as ops
from ortops._node import Node
from support.attention import grid_sample_form
from support.cases import Case
from support.zero_border_cases import ATTENTION, GRID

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


def on_a_pyramid(library: Any, case: Case) -> Function:
    """For one image."""
    pooling, names = Pooling.of(case), list("0123")
    pooler = library.MultiScaleRoIAlign(names, pooling.size, pooling.ratio)
    image = [
        round(side / case.attributes["spatial_scales"][0]) for side in case.inputs[1].shape[2:]
    ]
    return lambda rois, *maps: pooler(dict(zip(names, maps, strict=True)), [rois[:, 1:]], [image])


def our_function(case: Case) -> Function:
    if case.op == ATTENTION:
        return attending(ops.multi_scale_deformable_attention, case)
    if case.op == GRID:
        node = Node(case.op, case.attributes, 1)
        return lambda *inputs: _native.forward(node, inputs)[0]
    if case.op == "MultiScaleRoIAlign":
        return on_a_pyramid(ops, case)
    if case.op == "MMCVRotatedFeatureAlign":
        return partial(ops.rotated_feature_align, **case.attributes)
    if twin := twin_in(ops, case):
        return twin
    pooling = Pooling.of(case)
    if case.op == "MMCVCornerPool":
        return ops.CornerPool(["top", "bottom", "left", "right"][case.attributes["mode"]])
    if case.op == "RRoIAlign":
        return ops.RRoIAlign(pooling.size, pooling.scale, pooling.ratio)
    if case.op == "MMCVDeformRoIPool":
        return ops.DeformRoIPool(pooling.size, pooling.scale, pooling.ratio)
    settings = {name: case.attributes[name] for name in ("group_size", "sample_per_part")}
    return ops.DeformablePSROIPool(pooling.size, pooling.scale, **settings)


def refining(case: Case, device: str) -> Function:
    """Adds as many samples to each pixel as the node does, but all at the centre of its box."""
    x, rows = tensors_of(case, device)
    centres = rows[..., [1, 0]] * case.attributes["spatial_scale"] / x.new_tensor(x.shape[:1:-1])
    grid = (2 * centres - 1).repeat(1, case.attributes["points"], 1, 1)

    def refine(x: Tensor) -> Tensor:
        samples = grid_sample(x, grid.to(x.dtype), align_corners=False)
        return x + samples.unflatten(2, (-1, x.shape[2])).sum(2)

    return refine


def peer_function(case: Case, device: str) -> tuple[str, Function, list[Tensor]]:
    """Rotated and deformable pooling have a stand-in, which does the same work or less."""
    inputs = tensors_of(case, device)
    if case.op == ATTENTION:
        return "grid_sample", attending(grid_sample_form, case), inputs
    if case.op == GRID:
        padding = ["zeros", "border", "reflection"][case.attributes["padding_mode"]]
        return (
            "grid_sample",
            partial(grid_sample, padding_mode=padding, align_corners=False),
            inputs,
        )
    if case.op == "MultiScaleRoIAlign":
        return "torchvision", on_a_pyramid(torchvision.ops, case), inputs
    if case.op == "MMCVRotatedFeatureAlign":
        return "grid_sample*", refining(case, device), inputs[:1]
    if case.op == "MMCVCornerPool":
        return "cummax", lambda x: torch.cummax(x, 2 + case.attributes["mode"] // 2)[0], inputs
    pooling, x = Pooling.of(case), inputs[0]
    rois = torch.from_numpy(upright(case.inputs[1])).to(device)
    settings = {"output_size": pooling.size, "spatial_scale": pooling.scale}
    if twin := twin_in(torchvision.ops, case):
        return "torchvision", twin, [x, rois]
    settings["sampling_ratio"] = pooling.ratio
    groups = case.attributes.get("group_size", [1])[0] ** 2
    # Reading a plane for each bin is most of a GPU's work.
    if groups > 1 and x.is_cuda:
        return "ps_roi_align*", partial(torchvision.ops.ps_roi_align, **settings), [x, rois]
    function = partial(torchvision.ops.roi_align, **settings)
    return "roi_align*", function, [x[:, ::groups].contiguous(), rois]


def learning(inputs: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
    """The inputs, and those that have gradients, which is all but boxes."""
    inputs = [x.detach().requires_grad_(x.dim() >= 4 and x.shape[-1] != 5) for x in inputs]
    return inputs, [x for x in inputs if x.requires_grad]


def training_step(function: Function, inputs: list[Tensor]) -> Run:
    inputs, learned = learning(inputs)
    gradient = torch.randn_like(function(*inputs))
    return lambda: torch.autograd.grad(function(*inputs), learned, gradient)
