import statistics
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager

Run = Callable[[], object]


def median_seconds(run: Run, budget: float = 0.4) -> float:
    """Runs for about `budget` seconds after warming up, and at least three times."""
    # Lets the spinning threads of whatever ran before fall asleep.
    time.sleep(budget / 4)
    times: list[float] = []
    while sum(times) < budget or len(times) < (5 if times[-1] < budget else 3):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times[len(times) // 3 :])


def in_turn(runs: dict[str, Run], turn: float = 0.3, pause: float = 0.1) -> dict[str, float]:
    """The median of each. They take turns, so that they meet the same noise."""
    times: dict[str, list[float]] = {name: [] for name in runs}
    for _ in range(7):
        for name, run in runs.items():
            time.sleep(pause)  # Lets the spinning threads of the last fall asleep.
            turn_ends = time.perf_counter() + turn
            while (start := time.perf_counter()) < turn_ends:
                run()
                times[name].append(time.perf_counter() - start)
    return {name: statistics.median(own[1:]) for name, own in times.items()}


def alternating_seconds(
    conditions: Sequence[Callable[[], AbstractContextManager[object]]], run: Run, budget: float
) -> list[float]:
    """The least time under each condition. They take turns, so that they meet the same noise."""
    run()  # Whichever came first would otherwise meet cold caches.
    least, rounds, end = [float("inf")] * len(conditions), 0, time.perf_counter() + budget
    while rounds < 2 or time.perf_counter() < end:
        for index in [*range(len(conditions)), *reversed(range(len(conditions)))]:
            with conditions[index]():
                start = time.perf_counter()
                run()
                least[index] = min(least[index], time.perf_counter() - start)
        rounds += 1
    return least


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:.3g}" if seconds < 0.1 else f"{seconds * 1e3:.0f}"


class Table:
    """Prints Markdown rows as they come."""

    def __init__(self, **widths: int) -> None:
        self.widths = list(widths.values())
        self.row(*(name.replace("_", " ") for name in widths))
        self.row(*("-" * width for width in self.widths))

    def row(self, *cells: object) -> None:
        padded = (f"{cell!s:<{width}}" for cell, width in zip(cells, self.widths, strict=True))
        print(f"| {' | '.join(padded)} |", flush=True)
