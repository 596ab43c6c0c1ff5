"""Draws the ratios of the core suite."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from benchmarks.sessions import Result


def draw(results: list[Result], path: Path) -> None:
    names = list(dict.fromkeys(result.name for result in results))
    thread_counts = sorted({result.threads for result in results})
    figure = Figure(figsize=(8, 6), layout="constrained")
    axis = figure.subplots()
    height = 0.8 / len(thread_counts)
    for row, threads in enumerate(thread_counts):
        ratios = np.array([result.ratio for result in results if result.threads == threads])
        label = f"{threads} thread{'s' * (threads > 1)}"
        bars = axis.barh(
            np.arange(len(names)) + row * height, ratios - 1, height, left=1, label=label
        )
        axis.bar_label(bars, [f"{ratio:.1f}" for ratio in ratios], padding=2, fontsize=8)
    axis.set(xscale="log", xlim=(1, 300), xlabel="The time of the fastest peer, divided by ours")
    axis.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_yticks(np.arange(len(names)) + 0.4 - height / 2, names)
    axis.invert_yaxis()
    axis.spines[["top", "right"]].set_visible(False)
    axis.legend(loc="center right", frameon=False)
    figure.savefig(path, dpi=90)
