"""What it costs to run a node in standard operators, as `ortops lower` writes it."""

from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.scaling import cost
from benchmarks.sessions import ours
from benchmarks.timing import Table, median_seconds, milliseconds
from benchmarks.workloads import Workload
from ortops._tools.rewriting.forms import FORMS
from support.lowering import lowered, plain_session
from support.models import feeds, model_of


def report(workloads: list[Workload], thread_counts: list[int]) -> None:
    table = Table(workload=28, threads=7, ms=6, lowered=7, ratio=5, X_MB=4, Y_MB=4, peak_MB=7)
    for workload in workloads:
        case = replace(workload.make(), output_count=1)
        if case.op not in FORMS:
            continue
        model = lowered(model_of(case, opset=18))
        for threads in thread_counts:
            native = ours(case, threads)
            standard = partial(plain_session(model, threads).run, None, feeds(case))
            seconds, peak = cost(standard)
            ((want,), (got,)), own = (native(), standard()), median_seconds(native)
            np.testing.assert_allclose(got, want, rtol=0, atol=1e-3)
            largest = max(array.nbytes for array in case.inputs)
            table.row(
                *(workload.name, threads, milliseconds(own), milliseconds(seconds)),
                *(
                    f"{own:.0f}"
                    for own in (seconds / own, largest / 2**20, got.nbytes / 2**20, peak)
                ),
            )
    print("\nThe peak is the memory that a first run adds, with its output.")
