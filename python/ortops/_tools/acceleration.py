"""Moves what it can of a model onto our kernels, and gives our nodes their domain."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import onnx
from onnx import FunctionProto, ModelProto, NodeProto

from ortops._extras import require
from ortops._schema import Schema, describe
from ortops._tools.files import Destination, PathLike, load_structure
from ortops._tools.functions import inlined
from ortops._tools.graphs import Finding, Site, canonical, import_domain, sites

type Device = Literal["cpu", "cuda"]

_CANDIDATES = "RoiAlign", "MaxRoiPool", "NonMaxSuppression", "DeformConv", "GridSample"
_IN_FUNCTION = "its function imports other opsets than the model, and cannot be inlined"


@dataclass
class Acceleration:
    changed: list[Finding] = field(default_factory=list)
    left: list[Finding] = field(default_factory=list)  # Each with the reason.
    device: Device = "cpu"  # What the result is for.


def is_candidate(node: NodeProto) -> bool:
    return not canonical(node.domain) and node.op_type in _CANDIDATES


def schema_without_domain(node: NodeProto) -> Schema | None:
    """The operator of ours that is meant by a node which an old exporter wrote with no domain."""
    if canonical(node.domain) or onnx.defs.has(node.op_type):
        return None
    schemas = describe().schemas.values()
    return next((own for own in schemas if node.op_type in (own.name, *own.aliases)), None)


def _is_wanted(node: NodeProto) -> bool:
    return is_candidate(node) or bool(schema_without_domain(node))


def _mend_domains(model: ModelProto, all_sites: list[Site], report: Acceleration) -> None:
    for site in all_sites:
        if isinstance(site.owner, FunctionProto):
            report.left += [site.finding(_IN_FUNCTION)] * _is_wanted(site.node)
        elif schema := schema_without_domain(site.node):
            report.changed.append(site.finding(f"now {schema.domains[0]}::{schema.name}"))
            site.node.domain, site.node.op_type = schema.domains[0], schema.name
            import_domain(model, site.node.domain, describe().opset)


def accelerated(
    model: ModelProto, source: Path | None, device: Device
) -> tuple[ModelProto, Acceleration]:
    """It may change `model`, whose external data stays beside `source`."""
    if device not in ("cpu", "cuda"):
        raise ValueError(f"device is {device!r}, but must be 'cpu' or 'cuda'")
    require("onnx_ir")
    from ortops._tools.rewriting.driver import rewritten

    # ONNX Runtime cannot infer the type of a custom node inside a function.
    model, report = inlined(model, _is_wanted), Acceleration(device=device)
    all_sites = sites(model, infers=False)
    _mend_domains(model, all_sites, report)
    in_graphs = [site for site in all_sites if site.owner is model]
    outcome = rewritten(model, in_graphs, source, device == "cuda")
    report.changed += outcome.changed
    report.left += outcome.left
    return outcome.model, report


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
