"""Times the CUDA kernels through PyTorch, and compares their results with the CPU's."""

import statistics
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from benchmarks import workloads, zero_border
from benchmarks.timing import Run, Table
from benchmarks.torch_functions import Function, learning, our_function, peer_function, tensors_of
from benchmarks.workloads import DOTA_P3, FPN_P3, Scene, Workload, corner_pool
from support.cases import Case
from support.zero_border_cases import ATTENTION, GRID

PYRAMID = Scene((1, 256, 200, 304), 1000, (16, 640), 1 / 4)
WORKLOADS = [
    Workload("cornernet top, 16 images", partial(corner_pool, (16, 128, 128, 128), 0)),
    Workload("cornernet left, 16 images", partial(corner_pool, (16, 128, 128, 128), 2)),
    *workloads.CORE,
    *workloads.TORCHVISION,
    Workload("pyramid, boxes", PYRAMID.pyramid),
    Workload("pyramid, masks", replace(PYRAMID, count=100, size=(14, 14)).pyramid),
    Workload("deform_roi_pool fpn-p3", FPN_P3.deform_roi_pool),
    Workload("rotated_feature_align", partial(DOTA_P3.feature_align, 5)),
    *zero_border.ATTENTION,
    *zero_border.GRID,
]

FORMS: dict[str, Callable[[Tensor], Tensor]] = {
    "float32": lambda x: x,
    "float16": Tensor.half,
    "channels-last": partial(Tensor.contiguous, memory_format=torch.channels_last),
}


def device_seconds(run: Run) -> float:
    """Each run is queued behind a wait, which hides the host's time, and meets a cold cache."""
    filler, times = torch.empty(2**26, device="cuda"), []
    for _ in range(11):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        torch.cuda._sleep(3_000_000)
        filler.max()
        start.record()
        run()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) / 1e3)
    return statistics.median(times[2:])


def eager_seconds(run: Run, calls: int = 30) -> float:
    """Of calls one after another, which is the host's time or the device's, whichever is longer."""
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(calls):
        run()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / calls


def in_form(form: str, case: Case, inputs: list[Tensor]) -> list[Tensor]:
    """Boxes stay in float32."""
    maps = range(1, len(inputs)) if case.op == "MultiScaleRoIAlign" else [0]
    return [FORMS[form](x) if index in maps else x for index, x in enumerate(inputs)]


def backward_pass(function: Function, inputs: list[Tensor]) -> Callable[[], tuple[Tensor, ...]]:
    inputs, learned = learning(inputs)
    output = function(*inputs)
    wave = torch.arange(output.numel(), device=output.device).view(output.shape) % 17 / 128 - 1 / 16
    gradient = torch.empty_like(output).copy_(wave)
    return partial(torch.autograd.grad, output, learned, gradient, retain_graph=True)


def agrees_with_the_cpu(case: Case, form: str) -> bool:
    def results(device: str) -> list[Tensor]:
        call = our_function(case), in_form(form, case, tensors_of(case, device))
        return [call[0](*call[1]), *([] if case.op == GRID else backward_pass(*call)())]

    tolerance = 2e-3 if form == "float16" else 5e-5
    return all(
        torch.allclose(got, want.cuda(), rtol=tolerance, atol=tolerance)
        for got, want in zip(results("cuda"), results("cpu"), strict=True)
    )


def microseconds(seconds: float) -> str:
    return f"{seconds * 1e6:,.0f}"


def compared(own: float, peer: float) -> list[str]:
    missed = " missed" if peer < 2 * own else ""
    return [microseconds(own), microseconds(peer), f"{peer / own:.1f}{missed}"]


def copy_seconds(tensors: list[Tensor]) -> float:
    """Of a copy that moves as many bytes as the tensors hold."""
    return device_seconds(torch.rand(sum(x.nbytes for x in tensors) // 8, device="cuda").clone)


def measured(case: Case, form: str) -> list[str]:
    function, inputs = our_function(case), in_form(form, case, tensors_of(case, "cuda"))
    name, peer, peer_inputs = peer_function(case, "cuda")
    peer_inputs = in_form(form, case, peer_inputs)
    if form == "float16":  # The peers take one type.
        peer_inputs = [x.half() for x in peer_inputs]
    calls = (function, inputs), (peer, peer_inputs)
    forward = [partial(own, *tensors) for own, tensors in calls]
    backward = [] if case.op == GRID else [backward_pass(*call) for call in calls]
    return [
        name,
        microseconds(copy_seconds([*inputs, function(*inputs)])),
        *compared(*map(device_seconds, forward)),
        *(compared(*map(device_seconds, backward)) if backward else [""] * 3),
        *compared(*map(eager_seconds, forward)),
    ]


def report(only: str) -> None:
    if not torch.cuda.is_available():
        raise SystemExit("PyTorch sees no GPU.")
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}\n")
    table = Table(
        workload=33,
        form=13,
        peer=13,
        copy=4,
        forward=7,
        peer_forward=12,
        ratio=10,
        backward=8,
        peer_backward=13,
        its_ratio=10,
        eager=5,
        peer_eager=10,
        eager_ratio=11,
    )
    wrong = []
    for workload in [workload for workload in WORKLOADS if only in workload.name]:
        case = workload.make()
        for form in ["float32", "float16"] if case.op in (ATTENTION, GRID) else FORMS:
            wrong += [] if agrees_with_the_cpu(case, form) else [f"{workload.name} in {form}"]
            table.row(workload.name, form, *measured(case, form))
    print("\nTimes are in microseconds. * is a stand-in, which does the same work or less.")
    if wrong:
        raise SystemExit(f"These differ from the CPU's results: {'; '.join(wrong)}.")
