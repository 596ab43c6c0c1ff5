"""Times the PyTorch functions: forward beside a session, and with backward beside torchvision."""

from collections.abc import Callable
from functools import partial

import torch
import torchvision
from torch import Tensor

from benchmarks.peers import Pooling, upright
from benchmarks.sessions import ours
from benchmarks.timing import Run, Table, median_seconds, milliseconds
from benchmarks.workloads import Workload
from ortops import export as ops
from support.cases import Case

Function = Callable[..., Tensor]


def our_function(case: Case) -> Function:
    pooling = Pooling.of(case)
    if case.op == "MMCVCornerPool":
        return ops.CornerPool(["top", "bottom", "left", "right"][case.attributes["mode"]])
    if case.op == "RoIPool":
        return ops.RoIPool(pooling.size, pooling.scale)
    if case.op == "RRoIAlign":
        return ops.RRoIAlign(pooling.size, pooling.scale, pooling.ratio)
    settings = {name: case.attributes[name] for name in ("group_size", "sample_per_part")}
    return ops.DeformablePSROIPool(pooling.size, pooling.scale, **settings)


def peer_function(case: Case, device: str) -> tuple[str, Function, list[Tensor]]:
    """For rotated and deformable pooling, roi_align stands in, on as many channels as Y has."""
    pooling, x = Pooling.of(case), torch.from_numpy(case.inputs[0]).to(device)
    if case.op == "MMCVCornerPool":
        return "cummax", lambda x: torch.cummax(x, 2 + case.attributes["mode"] // 2)[0], [x]
    rois = torch.from_numpy(upright(case.inputs[1])).to(device)
    settings = {"output_size": pooling.size, "spatial_scale": pooling.scale}
    if case.op == "RoIPool":
        return "roi_pool", partial(torchvision.ops.roi_pool, **settings), [x, rois]
    cells = case.attributes.get("group_size", [1])[0] ** 2
    function = partial(torchvision.ops.roi_align, **settings, sampling_ratio=pooling.ratio)
    return "roi_align*", function, [x[:, ::cells].contiguous(), rois]


def training_step(function: Function, inputs: list[Tensor]) -> Run:
    inputs = [tensor.detach().requires_grad_(tensor.dim() == 4) for tensor in inputs]
    learned = [tensor for tensor in inputs if tensor.requires_grad]
    gradient = torch.randn_like(function(*inputs))
    return lambda: torch.autograd.grad(function(*inputs), learned, gradient)


def report(workloads: list[Workload], thread_counts: list[int]) -> None:
    table = Table(
        workload=22,
        threads=7,
        session=7,
        allocation=10,
        forward=7,
        channels_last=13,
        with_backward=13,
        peer_with_backward=18,
        ratio=6,
        goal=9,
    )
    for workload in workloads:
        case = workload.make()
        function, inputs = our_function(case), [torch.from_numpy(array) for array in case.inputs]
        last = [inputs[0].contiguous(memory_format=torch.channels_last), *inputs[1:]]
        peer_name, *peer = peer_function(case, "cpu")
        for threads in thread_counts:
            torch.set_num_threads(threads)
            shape = function(*inputs).shape
            runs = [
                ours(case, threads),
                # Touches each page once, which is what fresh memory costs.
                lambda shape=shape: torch.empty(shape).view(-1)[::1024].zero_(),
                partial(function, *inputs),
                partial(function, *last),
                training_step(function, inputs),
            ]
            times = [median_seconds(run) for run in runs]
            theirs = median_seconds(training_step(*peer))
            ratio, goal = theirs / times[-1], 5 if peer_name == "cummax" else 10
            table.row(
                workload.name,
                threads,
                *map(milliseconds, times),
                f"{peer_name} {milliseconds(theirs)}",
                f"{ratio:.1f}",
                f"{goal}{' missed' if ratio < goal else ''}",
            )
    print("\nTimes are medians in ms. * is a stand-in, which does the same work or less.")
