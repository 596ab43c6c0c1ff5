"""What each of the CPU's strategies gains: the time without it, over the time with it."""

from collections import defaultdict
from collections.abc import Iterable
from functools import partial

import numpy as np
from tqdm import tqdm

from benchmarks import detections, workloads, zero_border
from benchmarks.draws import Draw
from benchmarks.native import NativeCall
from benchmarks.timing import Run, Table, alternating_seconds
from ortops._schema import describe
from support.cases import Case
from support.tuning import FORBIDDEN, tuned

Settings = dict[str, float]


def compare(run: Run, *tunings: Settings, budget: float = 0.05) -> list[float]:
    return alternating_seconds([partial(tuned, **own) for own in tunings], run, budget)


def gains(
    cases: Iterable[tuple[str, Case]], thread_counts: list[int]
) -> dict[str, list[tuple[float, str]]]:
    """For each strategy, its gain in each run that takes it."""
    found = defaultdict(list)
    for name, case in cases:
        for threads in thread_counts:
            for direction, run in NativeCall(case, threads).passes().items():
                with tuned() as taken:
                    run()
                for strategy in taken:
                    usual, without = compare(run, {}, {strategy: FORBIDDEN})
                    found[strategy].append((without / usual, f"{name}, {direction}"))
    return found


def report(seed: int, count: int, thread_counts: list[int]) -> None:
    uses = workloads.CORE + workloads.SIBLINGS + workloads.OTHER_USES
    uses += workloads.TORCHVISION + detections.SUPPRESSION
    uses += zero_border.CONVOLUTION + zero_border.GRID
    real = gains(((workload.name, workload.make()) for workload in uses), thread_counts)
    drawn = gains((Draw(seed, k).case() for k in tqdm(range(count), disable=None)), thread_counts)
    table = Table(strategy=15, best_on_a_detector=44, drawn_runs=10, least=5, median=6, best=5)
    for strategy in describe().strategies:
        best = "{:.2f}: {}".format(*max(real[strategy])) if real[strategy] else ""
        spread = np.quantile([gain for gain, _ in drawn[strategy]] or [np.nan], [0, 0.5, 1])
        table.row(strategy, best, len(drawn[strategy]), *(f"{gain:.2f}" for gain in spread))
