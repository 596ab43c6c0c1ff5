"""Fits the numbers in ortops/cpu/costs.def to this processor, one at a time."""

import re
import statistics

from benchmarks.draws import Draw
from benchmarks.native import NativeCall
from benchmarks.strategies import Settings, compare
from benchmarks.timing import Run, Table
from ortops._schema import describe
from support.cases import ROOT

COSTS = ROOT / "ortops" / "cpu" / "costs.def"
STEP, MOST_STEPS = 1.5, 4
LEAST_GAIN = 1.01  # Less than this is noise.
# Each run is repeated hundreds of times, and all their tensors stay in memory.
LONGEST_SECONDS = 5e-3
MOST_BYTES = 32 << 20


def drawn_runs(seed: int, count: int, thread_counts: list[int]) -> list[Run]:
    cases = (Draw(seed, index).case()[1] for index in range(count))
    return [
        run
        for case in cases
        if sum(array.nbytes for array in case.inputs) <= MOST_BYTES
        for threads in thread_counts
        for run in NativeCall(case, threads).passes().values()
        if compare(run, {}, budget=0)[0] <= LONGEST_SECONDS
    ]


def gain(runs: list[Run], old: Settings, new: Settings) -> float:
    times = (compare(run, old, new, budget=0) for run in runs)
    return statistics.geometric_mean(before / after for before, after in times)


def fitted(runs: list[Run], names: list[str]) -> Settings:
    """Moves each number by steps, for as long as two measurements in a row show a gain."""
    table, found = Table(cost=28, old=8, new=8), {}
    for name in names:
        old = value = describe().costs[name]
        for step in (STEP, 1 / STEP):
            for _ in range(MOST_STEPS):
                trial = found | {name: float(f"{value * step:.2g}")}
                if not all(gain(runs, found, trial) > LEAST_GAIN for _ in range(2)):
                    break
                found, value = trial, trial[name]
            if value != old:
                break
        table.row(name, f"{old:g}", f"{value:g}")
    return found


def with_values(text: str, values: Settings) -> str:
    for name, value in values.items():
        text = re.sub(rf"(?<=ORTOPS_COST\({name}, )[^)]+", f"{value:g}", text)
    return text


def report(seed: int, count: int, thread_counts: list[int]) -> None:
    names = [name for name in describe().costs if name.endswith(("_cycles", "_factor"))]
    found = fitted(drawn_runs(seed, count, thread_counts), names)
    if not found:
        print("\nNo change gains on this processor.")
        return
    held_out = gain(drawn_runs(seed + 1, count, thread_counts), {}, found)
    print(f"\nOn other shapes, the new numbers are {held_out:.3f} times as fast.")
    if held_out > LEAST_GAIN:
        COSTS.write_text(with_values(COSTS.read_text(), found))
        print(f"They are now in {COSTS.relative_to(ROOT)}; `make install` builds them in.")
    else:
        print("The old ones stay.")
