"""Times the CUDA kernels through PyTorch, with device events."""

import statistics
from functools import partial

import numpy as np
import torch

from benchmarks.timing import Run, Table, milliseconds
from benchmarks.torch_functions import our_function, peer_function, tensors_of, training_step
from benchmarks.workloads import Workload


def device_seconds(run: Run) -> float:
    """Each run is queued behind a large fill, which hides the host's time and empties the cache."""
    filler, times = torch.empty(2**28, device="cuda"), []
    for _ in range(25):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        filler.zero_()
        start.record()
        run()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) / 1e3)
    return statistics.median(times[5:])


def report(workloads: list[Workload]) -> None:
    if not torch.cuda.is_available():
        print("Skipped: PyTorch sees no GPU.")
        return
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}\n")
    table = Table(workload=22, forward=7, peer=17, ratio=6, goal=10, with_backward=13, peers=7)
    for workload in workloads:
        case = workload.make()
        is_scan = case.op == "MMCVCornerPool"
        if is_scan:
            case.inputs[0] = np.tile(case.inputs[0], (16, 1, 1, 1))
        function, inputs = our_function(case), tensors_of(case, "cuda")
        torch.testing.assert_close(
            function(*inputs).cpu(), function(*(x.cpu() for x in inputs)), rtol=5e-5, atol=5e-5
        )
        name, peer, peer_inputs = peer_function(case, "cuda")
        name, forward_peer, goal = ("copy", torch.clone, 0.8) if is_scan else (name, peer, 2)
        own = device_seconds(partial(function, *inputs))
        theirs = device_seconds(partial(forward_peer, *peer_inputs))
        steps = training_step(function, inputs), training_step(peer, peer_inputs)
        table.row(
            workload.name,
            milliseconds(own),
            f"{name} {milliseconds(theirs)}",
            f"{theirs / own:.2f}",
            f"{goal}{' missed' if theirs / own < goal else ''}",
            *(milliseconds(device_seconds(step)) for step in steps),
        )
    print("\nTimes are medians in ms. Corner pooling has a batch of 16. * is a stand-in.")
