"""Times `InferenceSession.run` beside the peers, after comparing their results."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch

from benchmarks import peers, zero_border_peers
from benchmarks.peers import Peer, built_in
from benchmarks.timing import Run, Table, median_seconds, milliseconds
from benchmarks.workloads import Workload
from ortops._schema import DType, Port, describe
from support.cases import Case
from support.models import feeds, model_of, session_for

PEERS = peers.PEERS | zero_border_peers.PEERS


@dataclass
class Result:
    name: str
    threads: int
    seconds: float
    floor: float
    peers: dict[str, float]
    yardsticks: dict[str, float] = field(default_factory=dict)

    @property
    def fastest_peer(self) -> str:
        return min(self.peers, key=self.peers.__getitem__)

    @property
    def ratio(self) -> float:
        return self.peers[self.fastest_peer] / self.seconds


def ours(case: Case, threads: int) -> Run:
    session, inputs = session_for(model_of(case), threads), feeds(case)
    return lambda: session.run(None, inputs)


def is_narrowed(port: Port, array: Any) -> bool:
    return port.type == "feature" or (
        array.dtype == np.float32 and array.size > 1 and port.type == "listed"
    )


def in_float16(case: Case) -> Case:
    """Boxes and offsets stay float32."""
    schema = describe().schemas[case.op]
    return replace(
        case,
        inputs=[
            array.astype(np.float16) if is_narrowed(schema.input(index), array) else array
            for index, array in enumerate(case.inputs)
        ],
    )


def floor_seconds(case: Case, outputs: list[Any], threads: int, budget: float) -> float:
    """The time to read each input once and write each output once."""
    if case.op in ("MMCVCornerPool", "cummax") and len(outputs) == 1:
        return median_seconds(built_in("Neg", case.inputs, threads).run, budget)
    sources = [torch.from_numpy(array) for array in case.inputs]
    targets = [torch.from_numpy(array.copy()) for array in outputs]
    return median_seconds(
        lambda: ([x.sum() for x in sources], [y.zero_() for y in targets]), budget
    )


def agrees(peer: Peer, got: Any) -> bool:
    want = np.asarray(peer.run())
    if peer.odd_rows:
        own, theirs = ({row.tobytes() for row in rows} for rows in (got, want))
        return len(own ^ theirs) <= peer.odd_rows * len(got)
    return got.shape == want.shape and ((np.abs(got - want) <= peer.tolerance) | peer.excused).all()


def measure(name: str, case: Case, threads: int, budget: float = 0.4) -> Result:
    torch.set_num_threads(threads)
    run = ours(case, threads)
    outputs: Any = run()
    seconds = median_seconds(run, budget)
    times = {}
    for peer in PEERS[case.op](case, threads):
        if not (peer.stand_in or agrees(peer, outputs[0])):
            raise SystemExit(f"{name}: the result differs from that of {peer.name}")
        times[peer.name + "*" * peer.stand_in] = median_seconds(peer.run, budget)
    floor = floor_seconds(case, outputs, threads, budget)
    yardsticks = {
        peer.name: median_seconds(peer.run, budget)
        for peer in zero_border_peers.yardsticks(case, threads)
    }
    return Result(name, threads, seconds, floor, times, yardsticks)


def float16_seconds(case: Case, threads: int, budget: float = 0.4) -> float | None:
    if DType.FLOAT16 not in describe().schemas[case.op].feature_types:
        return None
    return median_seconds(ours(in_float16(case), threads), budget)


def report(workloads: list[Workload], thread_counts: list[int]) -> list[Result]:
    table = Table(workload=25, threads=7, ms=6, float16=7, floor=6, peers=58, ratio=6, goal=10)
    results = []
    for workload in workloads:
        case = workload.make()
        for threads in thread_counts:
            result = measure(workload.name, case, threads)
            half = float16_seconds(case, threads)
            ranked = sorted(result.peers.items(), key=lambda peer: peer[1])
            ranked += result.yardsticks.items()
            missed = workload.goal and result.peers and result.ratio < workload.goal
            table.row(
                workload.name,
                threads,
                milliseconds(result.seconds),
                milliseconds(half) if half else "",
                milliseconds(result.floor),
                ", ".join(f"{name} {milliseconds(seconds)}" for name, seconds in ranked),
                f"{result.ratio:.1f}" if result.peers else "",
                f"{workload.goal or ''}{' missed' if missed else ''}",
            )
            results.append(result)
    print("\nTimes are medians in ms. * is a stand-in, which does the same work or less.")
    return results
