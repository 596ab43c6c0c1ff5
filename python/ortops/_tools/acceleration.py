"""Moves what it can of a model onto our kernels, and gives our nodes their domain."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from onnx import ModelProto, NodeProto

from ortops._extras import require
from ortops._tools.files import Destination, PathLike, load_structure
from ortops._tools.graphs import Changes, canonical
from ortops._tools.preparation import prepared

type Device = Literal["cpu", "cuda"]

# What `check` points out, and what is worth inlining a function for.
_CANDIDATES = "RoiAlign", "MaxRoiPool", "NonMaxSuppression", "DeformConv", "GridSample"


@dataclass
class Acceleration(Changes):
    device: Device = "cpu"  # What the result is for.


def is_candidate(node: NodeProto) -> bool:
    return not canonical(node.domain) and node.op_type in _CANDIDATES


def accelerated(
    model: ModelProto, source: Path | None, device: Device
) -> tuple[ModelProto, Acceleration]:
    """It may change `model`, whose external data stays beside `source`."""
    if device not in ("cpu", "cuda"):
        raise ValueError(f"device is {device!r}, but must be 'cpu' or 'cuda'")
    require("onnx_ir")
    from ortops._tools.rewriting.driver import rewritten
    from ortops._tools.rewriting.rules import CUDA_RULES, RULES

    report = Acceleration(device=device)
    model = prepared(model, is_candidate, report)
    return rewritten(model, source, CUDA_RULES if device == "cuda" else RULES, report), report


def accelerate(input: PathLike, output: PathLike, device: Device = "cpu") -> Acceleration:
    """Writes a copy of an ONNX file whose detection operators run on ortops, with the same results.

    Pyramids of RoI nodes and weighted sums of GridSamples become one node each. RoiAlign,
    MaxRoiPool, NonMaxSuppression, DeformConv and GridSample move to our kernels. For the device
    "cuda", the runtime's own GPU kernels stay.

    The input is never changed, and the output is written whole or not at all. Raises OSError or
    ValueError if a file cannot be read or written.
    """
    model = load_structure(Path(input))
    destination = Destination(Path(output), Path(input), model)
    model, report = accelerated(model, Path(input), device)
    destination.save(model, Path(input))
    return report
