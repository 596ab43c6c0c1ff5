"""Times shapes that nobody tuned for, and prints the worst ratios first."""

from collections import Counter

import numpy as np
import torch
from tqdm import tqdm

from benchmarks.draws import Draw
from benchmarks.peers import built_in
from benchmarks.sessions import Result, float16_seconds, floor_seconds, measure, ours
from benchmarks.timing import Table, median_seconds, milliseconds
from benchmarks.torch_functions import (
    our_function,
    peer_function,
    tensors_of,
    training_step,
)
from support.cases import Case
from support.zero_border_cases import ATTENTION

BUDGET = 0.06
TRAINED = {"MMCVCornerPool", "RoIPool", "RRoIAlign", "DeformablePSROIPool"}
TRAINED |= {"MMCVRoiAlign", "PSRoIPool", "PSRoIAlign", ATTENTION}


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
    if case.op not in TRAINED:
        return None
    torch.set_num_threads(threads)
    function, inputs = our_function(case), tensors_of(case)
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


def report(seed: int, count: int, thread_counts: list[int], mode: str, only: str) -> None:
    measure_in_mode, goal = MODES[mode]
    empty_session = median_seconds(built_in("Neg", [np.float32([0])], 1).run)
    results = []
    for index in tqdm(range(count), disable=None):
        name, case = Draw(seed, index).case(only)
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
