import argparse
import os
import platform
from importlib import import_module
from pathlib import Path

from benchmarks import detections, workloads, zero_border
from ortops._schema import describe

IN_SESSIONS = {
    "core": workloads.CORE,
    "siblings": workloads.SIBLINGS,
    "suppression": detections.SUPPRESSION,
    "zero_border": zero_border.ATTENTION + zero_border.CONVOLUTION + zero_border.GRID,
}
ALL = [workload for suite in IN_SESSIONS.values() for workload in suite]
WORKLOADS = IN_SESSIONS | {
    "pytorch": workloads.CORE + zero_border.ATTENTION,
    "drop_ins": workloads.TORCHVISION,
    "lowered": ALL,
    "wheel": ALL,
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks", description="Times ortops beside its peers."
    )
    suites = [*WORKLOADS, "models", "sweep", "scaling", "strategies", "refit", "gpu"]
    parser.add_argument(
        "suites",
        nargs="*",
        metavar="SUITE",
        help=f"{', '.join(suites)}; by default the first five",
    )
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument(
        "--only",
        default="",
        help="run the workloads, or the sweep's families, whose names contain this",
    )
    parser.add_argument("--seed", type=int, default=0, help="of the drawn shapes")
    parser.add_argument("--cases", type=int, default=100, help="how many shapes are drawn")
    parser.add_argument(
        "--mode",
        choices=["session", "float16", "training"],
        default="session",
        help="what the sweep times",
    )
    parser.add_argument("--chart", type=Path, help="draw the core suite's ratios into this file")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(suites):
        parser.error(f"there is no suite {unknown.pop()!r}")
    return arguments


def run_suite(suite: str, arguments: argparse.Namespace) -> None:
    # Each suite is imported alone, since a machine with a GPU may have only PyTorch.
    module = import_module(f"benchmarks.{'sessions' if suite in IN_SESSIONS else suite}")
    options = WORKLOADS.get(suite, [])
    chosen = [workload for workload in options if arguments.only in workload.name]
    if suite == "sweep":
        module.report(
            arguments.seed, arguments.cases, arguments.threads, arguments.mode, arguments.only
        )
    elif suite in ("strategies", "refit"):
        module.report(arguments.seed, arguments.cases, arguments.threads)
    elif suite == "models":
        module.report(arguments.threads, arguments.only)
    elif suite == "scaling":
        module.report()
    elif suite == "gpu":
        module.report(arguments.only)
    else:
        results = module.report(chosen, arguments.threads)
        if suite == "core" and arguments.chart:
            import_module("benchmarks.chart").draw(results, arguments.chart)


def main() -> None:
    arguments = parse_arguments()
    if describe().instruction_set == "avx2":
        # Holds the peers that can be held, before they are imported.
        os.environ |= {"ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2"}
    print(f"ortops {describe().version}, {describe().instruction_set}, {platform.platform()}")
    for suite in arguments.suites or [*IN_SESSIONS, "pytorch"]:
        print(f"\n## {suite}\n")
        run_suite(suite, arguments)


main()
