"""The `ortops` command."""

import argparse
import io
import itertools
import signal
import sys
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import ortops
from ortops import _signals
from ortops._extras import require
from ortops._info import CUDA_REMEDY


def _printable(line: object) -> str:
    """Names come from model files, and must not steer the terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in str(line))


def _count(items: Sequence[object], noun: str) -> str:
    return f"{len(items)} {noun}{'' if len(items) == 1 else 's'}"


def _print_by_kind(**labelled: Iterable[Any]) -> None:
    for label, findings in labelled.items():
        kinds = defaultdict(list)
        for finding in findings:
            kinds[finding.node.split()[0], finding.message].append(finding)
        for (operator, message), (first, *others) in kinds.items():
            summary = f"{1 + len(others)} {operator} nodes: {message}" if others else first
            print(f"{label}: {_printable(summary)}")


def _print_comparison(arguments: argparse.Namespace, feeds: Any) -> None:
    from ortops._tools.comparison import compare

    found = compare(Path(arguments.input), Path(arguments.output), feeds, arguments.device)
    print(f"\nOn {'random inputs' if feeds is None else _printable(arguments.compare)}:")
    gaps = {name: gap for name, gap in found.differences.items() if gap is not None}
    if gaps:
        worst = max(gaps, key=gaps.__getitem__)
        print(f"The largest difference is {gaps[worst]:.3g}, in {_printable(worst)}.")
    for name in (name for name in found.differences if name not in gaps):
        print(f"The shapes of {_printable(name)} differ.")
    before, after = (1e3 * seconds for seconds in found.seconds)
    print(
        f"A run took {before:.4g} ms, and now {after:.4g} ms: {before / after:.2f} times as fast."
    )
    shares = (f"{_printable(name)} {share:.0%}" for name, share in found.shares[:6])
    print(f"The most time now goes to: {', '.join(shares)}.")


def _accelerate(arguments: argparse.Namespace) -> int:
    feeds = None
    if arguments.compare is not None:
        for package in ("onnxruntime", "tqdm"):
            require(package)
        from ortops._tools.comparison import read_feeds

        feeds = read_feeds(Path(arguments.compare)) if arguments.compare else None
    report = ortops.accelerate(arguments.input, arguments.output, arguments.device)
    _print_by_kind(changed=report.changed, left=report.left)
    counts = f"{_count(report.changed, 'node')} changed, {len(report.left)} left"
    print(f"Wrote {_printable(arguments.output)} for the device {report.device}: {counts}.")
    if report.changed:
        print("Open it with ortops.InferenceSession, or register the library at `ortops path`.")
    if arguments.compare is not None:
        _print_comparison(arguments, feeds)
    return 0


def _lower(arguments: argparse.Namespace) -> int:
    from ortops._tools.lowering import NoStandardForm

    try:
        report = ortops.lower(arguments.input, arguments.output)
    except NoStandardForm as error:
        _print_by_kind(left=error.left)
        print(f"Wrote nothing, since {_count(error.left, 'node')} would still need a library.")
        return 1
    _print_by_kind(changed=report.changed, kept=report.foreign)
    print(f"Wrote {_printable(arguments.output)}: {_count(report.changed, 'node')} changed.")
    print("It runs without ortops.")
    return 0


def _check(arguments: argparse.Namespace) -> int:
    report = ortops.check(arguments.model)
    for label, findings in [("problem", report.problems), ("note", report.notes)]:
        for finding in findings:
            print(f"{label}: {_printable(finding)}")
    print(
        f"Found {_count(report.problems, 'problem')}."
        if report.problems
        else "The model loads with ortops."
    )
    return 1 if report.problems else 0


def _path(_arguments: argparse.Namespace) -> int:
    print(ortops.get_library_path())
    return 0


def _info(_arguments: argparse.Namespace) -> int:
    info = ortops.info()
    architectures = ", ".join(info.cuda_architectures)
    rows = {
        "ortops": info.version,
        **info.packages,
        "library": info.library,
        "instruction set": info.instruction_set,
        "CUDA kernels": f"built with CUDA {info.cuda_toolkit} for {architectures}"
        if info.cuda
        else f"not built; {CUDA_REMEDY}",
    }
    for domain, names in itertools.groupby(info.operators, lambda name: name.split("::")[0]):
        rows[f"domain {domain}"] = ", ".join(name.split("::")[1] for name in names)
    for label, value in rows.items():
        print(
            textwrap.fill(
                value,
                100,
                initial_indent=f"{label:<17}",
                subsequent_indent=" " * 17,
                break_long_words=False,
                break_on_hyphens=False,
            )
        )
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="ortops", description="Fast detection operators for ONNX Runtime."
    )
    commands = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")
    parsers = {}
    for run, summary in [
        (_accelerate, "move a model's detection operators onto ortops, with the same results"),
        (_lower, "write a model with only standard operators, for runtimes without ortops"),
        (_check, "list the nodes of a model that cannot run rightly, with remedies"),
        (_path, "print the path of the shared library"),
        (_info, "print the versions, the instruction set, CUDA support and the operators"),
    ]:
        parsers[run] = commands.add_parser(run.__name__[1:], help=summary, description=summary)
        parsers[run].set_defaults(run=run)
    for run in (_accelerate, _lower):
        parsers[run].add_argument("input", metavar="IN", help="an ONNX file; it is not changed")
        parsers[run].add_argument("output", metavar="OUT", help="the file to write")
    parsers[_accelerate].add_argument(
        "--device", choices=["cpu", "cuda"], default="cpu", help="where OUT will run (default: cpu)"
    )
    parsers[_accelerate].add_argument(
        "--compare",
        nargs="?",
        const="",
        metavar="INPUTS.npz",
        help="run both files, on these inputs or on random ones, and report differences and times",
    )
    parsers[_check].add_argument("model", metavar="MODEL", help="an ONNX file")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A pipe on Windows has an encoding that lacks most letters.
        sys.stdout.reconfigure(errors="backslashreplace")
    # Ctrl-C then ends the command as SIGTERM does: at once, even in native code, and quietly.
    raises = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    try:
        with _signals.handled([signal.SIGINT] if raises else [], signal.SIG_DFL):
            status: int = arguments.run(arguments)
    except (OSError, ValueError, ImportError) as error:
        print(f"ortops: {_printable(error)}", file=sys.stderr)
        return 2
    return status
