"""How time and memory grow at ten times the boxes, or ten times the pixels."""

import ctypes
import re
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np

from benchmarks.detections import GROWING
from benchmarks.sessions import ours
from benchmarks.timing import Run, Table, median_seconds, milliseconds
from benchmarks.workloads import DOTA_P3, Scene

COUNTS = 4_700, 47_000, 470_000
OPERATORS = {
    "RoIPool": Scene.roi_pool,
    "RRoIAlign": Scene.rroi_align,
    "DeformablePSROIPool": partial(Scene.deformable, group=1),
}


def resident_megabytes(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def cost(run: Run) -> tuple[float, float]:
    """Seconds, and the peak of the memory that a first run adds, its output included."""
    # Memory that earlier work freed would be reused unseen.
    ctypes.CDLL(None).malloc_trim(0)
    before = resident_megabytes("VmRSS")
    Path("/proc/self/clear_refs").write_text("5")
    run()
    peak = resident_megabytes("VmHWM") - before
    return median_seconds(run), peak


def report_suppression() -> None:
    table = Table(operator=22, **{f"{count:,} boxes, ms": 17 for count in COUNTS}, growth=10)
    for name, make in GROWING.items():
        runs = [ours(make(count), threads=1) for count in COUNTS]
        # They take turns, so that a noisy second does not pass for growth.
        times = np.min([[median_seconds(run, 0.1) for run in runs] for _ in range(4)], axis=0)
        growth = ", ".join(f"{more / less:.1f}" for less, more in pairwise(times))
        table.row(name, *map(milliseconds, times), growth)


def report() -> None:
    scenes = {
        "usual": DOTA_P3,
        "boxes_x_10": replace(DOTA_P3, count=10 * DOTA_P3.count),
        "pixels_x_10": replace(DOTA_P3, shape=(1, 256, 405, 405)),
    }
    table = Table(operator=19, **dict.fromkeys(scenes, 17))
    for name, make in OPERATORS.items():
        costs = (cost(ours(make(scene), threads=1)) for scene in scenes.values())
        table.row(name, *(f"{milliseconds(seconds)} ms, {peak:.0f} MB" for seconds, peak in costs))
    print()
    report_suppression()
