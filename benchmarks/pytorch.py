"""Times the PyTorch functions: forward beside a session, and with backward beside torchvision."""

from functools import partial

import torch

from benchmarks.sessions import ours
from benchmarks.timing import Table, median_seconds, milliseconds
from benchmarks.torch_functions import our_function, peer_function, tensors_of, training_step
from benchmarks.workloads import Workload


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
        function, inputs = our_function(case), tensors_of(case)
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
            ratio, goal = theirs / times[-1], {"cummax": 5, "grid_sample": 8}.get(peer_name, 10)
            table.row(
                workload.name,
                threads,
                *map(milliseconds, times),
                f"{peer_name} {milliseconds(theirs)}",
                f"{ratio:.1f}",
                f"{goal}{' missed' if ratio < goal else ''}",
            )
    print("\nTimes are medians in ms. * is a stand-in, which does the same work or less.")
