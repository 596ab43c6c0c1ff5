"""Draws shapes that nobody tuned for, and prints the worst ratios first."""

import math
from collections import Counter

import numpy as np
import torch
from tqdm import tqdm

from benchmarks import workloads
from benchmarks.peers import built_in
from benchmarks.sessions import Result, float16_seconds, floor_seconds, measure, ours
from benchmarks.timing import Table, median_seconds, milliseconds
from benchmarks.torch_functions import our_function, peer_function, training_step
from benchmarks.workloads import Scene
from support.cases import Case

# These keep a case, with its slowest peer, to a few seconds.
MAX_ELEMENTS = 4e7
MAX_READS = 2e8
BUDGET = 0.06

OUTPUT_SIZES = [(1, 1), (2, 2), (3, 5), (7, 7), (7, 7), (14, 14), (8, 64), (32, 128)]
FAMILIES = ["scan", "RoIPool", "RoIPool", "rotated", "rotated", "deformable", "RoiAlign", "other"]


class Draw:
    def __init__(self, seed: int) -> None:
        self.rng = np.random.default_rng(seed)

    def pick(self, count: int) -> int:
        return int(self.rng.integers(count))

    def between(self, low: float, high: float) -> int:
        """Log-uniform."""
        return int(math.exp(self.rng.uniform(math.log(low), math.log(high + 1))))

    def shape(self, cells: int = 1) -> tuple[int, int, int, int]:
        while True:
            channels = [3, self.between(1, 2048), 2 ** self.pick(12)][self.pick(3)] * cells
            height = self.between(7, 2160)
            width = min(max(int(height * self.rng.uniform(0.6, 1.8)), 7), 3840)
            shape = [1, 1, self.between(1, 16)][self.pick(3)], channels, height, width
            if math.prod(shape) <= MAX_ELEMENTS:
                return shape

    def scene(self, group: int = 1, ratios: tuple[int, ...] = (0, 1, 2, 2, 4)) -> Scene:
        while True:
            shape, count = self.shape(group**2), self.between(1, 10_000)
            size = (group, group) if group > 1 else OUTPUT_SIZES[self.pick(len(OUTPUT_SIZES))]
            largest = self.between(2, max(shape[2:]))
            ratio = ratios[self.pick(len(ratios))]
            reads = math.prod(size) * max(ratio, 1) ** 2 * 4 + (0 if ratio else largest**2 * 2)
            if count * (shape[1] // group**2 + 2) * reads <= MAX_READS:
                return Scene(
                    shape, count, (4 * max(largest / 6, 1), 4 * largest), 1 / 4, size, ratio
                )

    def case(self) -> tuple[str, Case]:
        family = FAMILIES[self.pick(len(FAMILIES))]
        if family == "scan":
            shape, mode = self.shape(), self.pick(6)
            if mode < 4:
                return f"{shape} mode {mode}", workloads.corner_pool(shape, mode)
            return f"{shape} dim {mode - 2}, indices", workloads.cummax(shape, mode - 2, 2)
        if family == "other" and self.pick(2):
            count, classes = self.between(10, 1500), self.between(1, 8)
            return f"{count} boxes, {classes} classes", [
                workloads.nms(count),
                workloads.nms_match(count, classes),
                workloads.nms_rotated(count, classes, self.between(1, count * classes)),
            ][self.pick(3)]
        return self.pooling_case(family)

    def pooling_case(self, family: str) -> tuple[str, Case]:
        if family == "RoIPool":
            scene = self.scene(ratios=(0,))
            case = scene.roi_pool(1 + (self.pick(4) == 0))
        elif family == "rotated":
            scene = self.scene()
            case = scene.rroi_align() if self.pick(2) else scene.roi_align_rotated()
        elif family == "deformable":
            group = [1, 3, 7][self.pick(3)]
            scene = self.scene(group, (1, 2, 4))
            case = scene.deformable(group)
        else:
            scene = self.scene()
            case = scene.roi_align() if family == "RoiAlign" else self.other_case(scene)
        sides = "-".join(f"{side / 4:.0f}" for side in scene.sides)
        name = f"{scene.shape} R={scene.count} sides={sides} {scene.size} ratio={scene.ratio}"
        return name + ", argmaxes" * (case.output_count - 1), case

    def other_case(self, scene: Scene) -> Case:
        choice = self.pick(3)
        if choice == 0 and math.prod(scene.shape) * 20 <= MAX_READS:
            return scene.feature_align([1, 5][self.pick(2)])
        return scene.pyramid() if choice == 1 else scene.deform_roi_pool()


def in_session(name: str, case: Case, threads: int) -> Result | None:
    return measure(name, case, threads, BUDGET)


def in_float16(name: str, case: Case, threads: int) -> Result | None:
    """The peer is our own float32."""
    if (seconds := float16_seconds(case, threads, BUDGET)) is None:
        return None
    return Result(
        name, threads, seconds, 0, {"float32": median_seconds(ours(case, threads), BUDGET)}
    )


def in_training(name: str, case: Case, threads: int) -> Result | None:
    """Forward and backward in PyTorch. The floor reads X, and writes Y and the gradient of X."""
    if case.op not in ("MMCVCornerPool", "RoIPool", "RRoIAlign", "DeformablePSROIPool"):
        return None
    torch.set_num_threads(threads)
    function, inputs = our_function(case), [torch.from_numpy(array) for array in case.inputs]
    peer_name, *peer = peer_function(case, "cpu")
    seconds = median_seconds(training_step(function, inputs), BUDGET)
    floor = floor_seconds(case, [function(*inputs).numpy(), case.inputs[0]], threads, BUDGET)
    return Result(
        name, threads, seconds, floor, {peer_name: median_seconds(training_step(*peer), BUDGET)}
    )


# Each with the ratio that it must reach; that of float16 allows for noise.
MODES = {"session": (in_session, 2), "float16": (in_float16, 0.9), "training": (in_training, 2)}


def verdict(result: Result, goal: float, empty_session: float) -> str:
    if result.ratio >= goal:
        return "met"
    if max(result.seconds, result.peers[result.fastest_peer]) <= empty_session + 20e-6:
        return "both tiny"
    return "at floor" if result.seconds <= 1.5 * result.floor else "missed"


def report(seed: int, count: int, thread_counts: list[int], mode: str) -> None:
    measure_in_mode, goal = MODES[mode]
    empty_session = median_seconds(built_in("Neg", [np.float32([0])], 1).run)
    results = []
    for index in tqdm(range(count), disable=None):
        name, case = Draw(seed * 100_000 + index).case()
        found = (measure_in_mode(f"{index} {case.op} {name}", case, n) for n in thread_counts)
        results += [result for result in found if result]
    judged = [(verdict(result, goal, empty_session), result) for result in results]
    judged.sort(key=lambda item: (item[0] != "missed", item[1].ratio))
    table = Table(case=96, threads=7, ms=7, floor=7, fastest_peer=24, ratio=6, verdict=9)
    for outcome, result in judged[:40]:
        peer = f"{result.fastest_peer} {milliseconds(result.peers[result.fastest_peer])}"
        times = milliseconds(result.seconds), milliseconds(result.floor)
        table.row(result.name, result.threads, *times, peer, f"{result.ratio:.1f}", outcome)
    counts = Counter(outcome for outcome, _ in judged)
    median = np.median([result.ratio for result in results])
    print(f"\nMedian ratio {median:.1f}, against a goal of {goal}.")
    print(", ".join(f"{number} {outcome}" for outcome, number in counts.most_common()))
