"""Finds every node of a model that cannot run, or that would run wrongly."""

import difflib
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import onnx
from onnx import ModelProto, NodeProto, helper

from ortops._extras import require
from ortops._info import CUDA_REMEDY
from ortops._schema import Schema, describe
from ortops._session import InferenceSession
from ortops._tools.acceleration import is_candidate
from ortops._tools.files import PathLike, load_structure
from ortops._tools.functions import inlined
from ortops._tools.graphs import Finding, Site, canonical, our_schema, schema_without_domain, sites
from ortops._tools.rounding import rounded_geometry
from ortops._tools.schemas import infer_types, native_node

_EXTENSIONS_DOMAINS = ("ai.onnx.contrib", "com.microsoft.extensions")
_UNKNOWN_OPERATOR = re.compile("is not a registered function/op|No Op registered")


@dataclass
class Check:
    problems: list[Finding] = field(default_factory=list)  # Each with a remedy.
    notes: list[Finding] = field(default_factory=list)


def _nearest(name: str, names: Iterable[str]) -> str | None:
    by_lower_case = {option.lower(): option for option in names}
    matches = difflib.get_close_matches(name.lower(), by_lower_case, 1, 0.75)
    return by_lower_case[matches[0]] if matches else None


def _refusals(site: Site, schema: Schema) -> list[str]:
    """What the library says of a node."""
    node = site.node
    # Those that a function's callers give are checked when the whole model is loaded.
    if any(attribute.ref_attr_name for attribute in node.attribute):
        return []
    try:
        inputs = [site.types.get(name) for name in node.input]
        infer_types(native_node(node), inputs)
    except ValueError as error:
        return re.split("; (?=attribute )", str(error).removeprefix(f"{schema.name}: "))
    return []


def _our_problems(site: Site, schema: Schema) -> Iterator[str]:
    node, opset, refusals = site.node, describe().opset, _refusals(site, schema)
    if site.opset(node.domain) != opset:
        yield f"its domain needs version {opset}; put ('{node.domain}', {opset}) in opset_import"
    names = [attribute.name for attribute in schema.attributes]
    spellings = [name for attribute in schema.attributes for name in attribute.spellings]
    for attribute in node.attribute:
        unknown = f"attribute {attribute.name} is unknown"
        if attribute.name not in spellings and not any(unknown in line for line in refusals):
            nearest = _nearest(attribute.name, names)
            remedy = (
                f"rename it to {nearest}"
                if nearest
                else f"remove it, or use one of: {', '.join(names)}"
            )
            yield f"{unknown}; {remedy}"
    yield from refusals


def _load_error(model: Path | ModelProto) -> str | None:
    require("onnxruntime")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    source = model if isinstance(model, Path) else model.SerializeToString()
    try:
        InferenceSession(source, options, ["CPUExecutionProvider"], enable_fallback=False)
    except Exception as error:  # The runtime's errors have no closer base in common.
        return " ".join(str(error).split())
    return None


def _unknown_operator_remedy(node: NodeProto) -> str:
    if node.domain in _EXTENSIONS_DOMAINS:
        return "register onnxruntime-extensions' library in the session too"
    if node.op_type.startswith("TRT"):
        return "it is a TensorRT plugin; export again for the onnxruntime backend"
    if nearest := _nearest(node.op_type, describe().schemas):
        return (
            f"if {describe().schemas[nearest].domains[0]}::{nearest} was meant, rename it to that"
        )
    if not canonical(node.domain):
        return "export at an opset that has it, or upgrade ONNX Runtime"
    return f"register the library that implements the domain {node.domain}, or export without it"


class _Prober:
    """Asks the runtime about each kind of node, in a model of its own."""

    def __init__(self, ir_version: int) -> None:
        self.ir_version = ir_version
        self.errors: dict[bytes, str | None] = {}

    def error(self, site: Site) -> str | None:
        node = site.node
        inputs = [f"in{index}" if name else "" for index, name in enumerate(node.input)]
        outputs = [f"out{index}" if name else "" for index, name in enumerate(node.output)]
        probe = helper.make_node(node.op_type, inputs, outputs, domain=node.domain)
        probe.attribute.extend(node.attribute)
        # Without their shapes, most of a model's nodes are alike.
        values = [
            helper.make_tensor_value_info(own, site.dtype(name) or onnx.TensorProto.FLOAT, None)
            for own, name in zip(inputs, node.input, strict=True)
            if name
        ]
        results = [helper.make_empty_tensor_value_info(name) for name in outputs if name]
        model = helper.make_model(
            helper.make_graph([probe], "probe", values, results),
            opset_imports=site.owner.opset_import,
            ir_version=self.ir_version,
        )
        key = model.SerializeToString()
        if key not in self.errors:
            self.errors[key] = _load_error(model)
        return self.errors[key]

    def problems(self, site: Site) -> Iterator[str]:
        node = site.node
        if schema := schema_without_domain(node):
            yield (
                f"it was written with no domain; `ortops accelerate` mends it, to "
                f"{schema.domains[0]}::{schema.name}"
            )
            return
        if site.opset(node.domain) is None:
            yield f"its domain is not in opset_import; add it, and {_unknown_operator_remedy(node)}"
            return
        error = self.error(site) or ""
        dtypes = [site.dtype(name) for name in node.input if name]
        if _UNKNOWN_OPERATOR.search(error):
            yield f"neither ONNX Runtime nor ortops has it; {_unknown_operator_remedy(node)}"
        # Any other error may come from the types that were guessed, or from the missing context.
        elif "NOT_IMPLEMENTED" in error and all(dtypes):
            names = ", ".join(onnx.TensorProto.DataType.Name(dtype).lower() for dtype in dtypes)
            yield (
                f"ONNX Runtime has no CPU kernel for it on ({names}); "
                "cast to float32 around it, or export at another opset"
            )


def _note(site: Site) -> str | None:
    if schema := our_schema(site.node):
        if schema.runs_on_cuda:
            return None
        reason = (
            "it has no CUDA kernel"
            if describe().cuda
            else f"this build has no CUDA kernels; {CUDA_REMEDY}"
        )
        return f"in a CUDA session it falls back to the CPU, since {reason}"
    if is_candidate(site.node):
        return "`ortops accelerate` may make it faster"
    return None


def check(model: PathLike) -> Check:
    """Lists the nodes of an ONNX file that cannot run, or whose geometry has been rounded.

    It also notes those of ours that would leave the GPU.

    Raises OSError or ValueError if the file cannot be read as a model.
    """
    structure, report = load_structure(Path(model)), Check()
    # A pipe can be read only once.
    load_error = _load_error(Path(model) if Path(model).is_file() else structure)
    prober = _Prober(structure.ir_version)
    functions = {(function.domain, function.name) for function in structure.functions}
    for site in sites(structure):
        schema = our_schema(site.node)
        problems = list(_our_problems(site, schema)) if schema else []
        if load_error and not problems and (site.node.domain, site.node.op_type) not in functions:
            problems = list(prober.problems(site))
        report.problems += map(site.finding, problems)
        if note := _note(site):
            report.notes.append(site.finding(note))
    if load_error and not report.problems:
        report.problems.append(Finding("the model", f"ONNX Runtime refuses it: {load_error}"))
    # Only the functions of a valid model can be inlined.
    for finding, is_coarse in rounded_geometry(structure if load_error else inlined(structure)):
        (report.problems if is_coarse else report.notes).append(finding)
    return report
