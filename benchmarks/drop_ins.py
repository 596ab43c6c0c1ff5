"""Times the functions that replace torchvision's, beside those, as PyTorch calls them."""

from functools import partial

import torch
import torchvision

from benchmarks.detections import batched, clustered
from benchmarks.timing import Run, Table, median_seconds, milliseconds
from benchmarks.torch_functions import our_function, peer_function, training_step
from benchmarks.workloads import Workload
from ortops import export as ops


def compared(ours: Run, theirs: Run, goal: float | None) -> list[str]:
    own, peer = median_seconds(ours), median_seconds(theirs)
    missed = " missed" if goal and peer / own < goal else ""
    return [milliseconds(own), milliseconds(peer), f"{peer / own:.1f}{missed}"]


def report(workloads: list[Workload], thread_counts: list[int]) -> None:
    widths = {"workload": 33, "threads": 7, "goal": 4, "forward": 7, "torchvision": 11, "ratio": 11}
    table = Table(**widths, with_backward=13, peer_with_backward=18, its_ratio=11)
    for workload in workloads:
        case = workload.make()
        _, peer, inputs = peer_function(case, "cpu")
        functions = our_function(case), peer
        torch.testing.assert_close(*(own(*inputs) for own in functions), rtol=0, atol=1e-5)
        for threads in thread_counts:
            torch.set_num_threads(threads)
            forward = compared(*(partial(own, *inputs) for own in functions), workload.goal)
            both = compared(*(training_step(own, inputs) for own in functions), workload.goal)
            table.row(workload.name, threads, workload.goal, *forward, *both)
    torch.set_num_threads(1)
    for count in (30, 300, 4700):
        inputs = list(map(torch.from_numpy, batched(clustered(count, count // 10), 5, 0.7).inputs))
        for name, arguments in [("nms", inputs[:2]), ("batched_nms", inputs)]:
            calls = (partial(getattr(own, name), *arguments, 0.7) for own in (ops, torchvision.ops))
            table.row(f"{name}, {count:,} boxes", 1, "", *compared(*calls, None), "", "", "")
