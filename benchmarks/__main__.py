import argparse
import os
import platform
from pathlib import Path

from ortops._schema import describe


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks", description="Times ortops beside its peers."
    )
    suites = ["core", "siblings", "pytorch", "models", "sweep"]
    parser.add_argument(
        "suites",
        nargs="*",
        metavar="SUITE",
        help=f"{', '.join(suites)}; by default the first three",
    )
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--only", default="", help="run the workloads whose names contain this")
    parser.add_argument("--seed", type=int, default=0, help="of the sweep")
    parser.add_argument("--cases", type=int, default=100, help="of the sweep")
    parser.add_argument("--chart", type=Path, help="draw the core suite's ratios into this file")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(suites):
        parser.error(f"there is no suite {unknown.pop()!r}")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    if describe().instruction_set == "avx2":
        # Holds the peers that can be held, before they are imported.
        os.environ |= {"ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2"}
    from benchmarks import pytorch, sessions, sweep, workloads

    def chosen(options: list[workloads.Workload]) -> list[workloads.Workload]:
        return [workload for workload in options if arguments.only in workload.name]

    print(f"ortops {describe().version}, {describe().instruction_set}, {platform.platform()}")
    for suite in arguments.suites or ["core", "siblings", "pytorch"]:
        print(f"\n## {suite}\n")
        if suite == "core":
            results = sessions.report(chosen(workloads.CORE), arguments.threads)
        elif suite == "siblings":
            sessions.report(chosen(workloads.SIBLINGS), arguments.threads)
        elif suite == "pytorch":
            pytorch.report(chosen(workloads.CORE), arguments.threads)
        elif suite == "sweep":
            sweep.report(arguments.seed, arguments.cases, arguments.threads)


main()
