"""Replaces our nodes with standard operators, so that a model runs without the library."""

from dataclasses import dataclass, field
from pathlib import Path

from onnx import ModelProto, version_converter
from onnx.shape_inference import InferenceError

from ortops._extras import require
from ortops._schema import describe
from ortops._tools.files import Destination, PathLike, load_structure
from ortops._tools.graphs import (
    Changes,
    Finding,
    canonical,
    import_domain,
    our_schema,
    sites,
)
from ortops._tools.preparation import prepared

_OLDEST_OPSET = 11
_STANDARD_DOMAINS = "", "ai.onnx.ml"


@dataclass
class Lowering(Changes):
    foreign: list[Finding] = field(default_factory=list)  # Other libraries' nodes, which stay.


class NoStandardForm(ValueError):
    def __init__(self, left: list[Finding]) -> None:
        super().__init__(left)
        self.left = left  # Each with the reason.

    def __str__(self) -> str:
        return f"the model has no standard form: {'; '.join(map(str, self.left))}"


def _in_a_sufficient_opset(model: ModelProto) -> ModelProto:
    import_domain(model, "", _OLDEST_OPSET)
    opset = min(entry.version for entry in model.opset_import if not canonical(entry.domain))
    if opset >= _OLDEST_OPSET or not any(our_schema(own.node) for own in sites(model)):
        return model
    try:
        return version_converter.convert_version(model, _OLDEST_OPSET)
    except (RuntimeError, version_converter.ConvertError, InferenceError) as error:
        reason = f"it needs opset {_OLDEST_OPSET}, and onnx cannot convert it from {opset}: {error}"
        raise NoStandardForm([Finding("the model", reason)]) from None


def _settle_domains(model: ModelProto, report: Lowering) -> None:
    """Drops the imports of our domains, and reports the nodes of any other library."""
    ours = {domain for schema in describe().schemas.values() for domain in schema.domains}
    functions = {(own.domain, own.name) for own in model.functions}
    for site in sites(model, infers=False):
        domain = canonical(site.node.domain)
        if domain in _STANDARD_DOMAINS or (domain, site.node.op_type) in functions:
            continue
        if domain not in ours:
            report.foreign.append(site.finding("it is not ours, so the runtime must have it"))
        elif not our_schema(site.node):
            report.left.append(site.finding("ortops does not have it; `ortops check` has a remedy"))
    unused = ours - {domain for domain, _ in functions}
    for imports in (model.opset_import, *(own.opset_import for own in model.functions)):
        for entry in [entry for entry in imports if entry.domain in unused]:
            imports.remove(entry)


def lower(input: PathLike, output: PathLike) -> Lowering:
    """Writes a copy of an ONNX file in which standard operators take the place of our nodes.

    If a node has no standard form, it writes nothing, and raises a ValueError whose `left` lists
    them all with their reasons. The input is never changed, and the output is written whole or not
    at all. Raises OSError or ValueError if a file cannot be read or written.
    """
    require("onnx_ir")
    require("onnxscript", (0, 7))
    from ortops._tools.rewriting.driver import rewritten
    from ortops._tools.rewriting.forms import RULE

    model = load_structure(Path(input))
    destination = Destination(Path(output), Path(input), model)
    report = Lowering()
    model = prepared(model, lambda node: bool(our_schema(node)), report)
    report.changed.clear()  # Nodes that were given a domain are reported when they go.
    model = rewritten(_in_a_sufficient_opset(model), Path(input), [RULE], report)
    _settle_domains(model, report)
    if report.left:
        raise NoStandardForm(report.left)
    destination.save(model, Path(input))
    return report
