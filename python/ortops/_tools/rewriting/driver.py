"""Runs the rules over a model."""

import itertools
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import onnx
import onnx_ir as ir
from numpy.typing import NDArray
from onnx_ir.passes.common import ShapeInferencePass

from ortops._tools import external_data
from ortops._tools.graphs import Changes, Finding, lists_all_weights, our_schema, sites
from ortops._tools.schemas import register_schemas

from .editor import Editor, Match, Rule
from .facts import Reader
from .nodes import made_by, operator


def _reader(source: Path | None, weights_are_listed: bool) -> Reader:
    def read(value: ir.Value) -> NDArray[Any] | None:
        # Any other input that has a default may be given another value.
        if value.is_graph_input() and not weights_are_listed:
            return None
        if not (value.is_initializer() or made_by(value, "Constant")):
            return None
        tensor = ir.convenience.get_const_tensor(value)
        if isinstance(tensor, ir.ExternalTensor):
            if source is None:
                return None
            external_data.load(stored := ir.serde.serialize_tensor(tensor), source)
            tensor = ir.serde.deserialize_tensor(stored)
        return None if tensor is None else tensor.numpy()

    return read


@contextmanager
def _inferred_shapes(model: ir.Model) -> Iterator[dict[ir.Value, ir.Shape | None]]:
    """They are not kept, since the runtime refuses a file in which its own inference differs."""
    values = [value for node in model.graph.all_nodes() for value in node.outputs]
    values += [value for graph in model.graphs() for value in graph.inputs]
    declared = [(value, value.type, value.shape) for value in values]
    register_schemas()
    # It would log a traceback for a malformed node, which gets a plain reason later.
    logger, silence = logging.getLogger(ShapeInferencePass.__module__), logging.Filter("nothing")
    logger.addFilter(silence)
    ShapeInferencePass(check_type=False, strict_mode=False)(model)
    logger.removeFilter(silence)
    yield {value: shape for value, _, shape in declared}
    for value, own_type, shape in declared:
        value.type, value.shape = own_type, shape


def _match(rule: Rule, node: ir.Node) -> Match | None:
    with suppress(ValueError, IndexError, TypeError):  # It is malformed, which `check` reports.
        if node.graph is not None and operator(node) in rule.operators:
            return rule.match(node)
    return None


def rewritten(
    proto: onnx.ModelProto, source: Path | None, rules: Sequence[Rule], report: Changes
) -> onnx.ModelProto:
    """Adds to `report`. If no rule applies, the model is the one that was given."""
    operators = {name for rule in rules for name in rule.operators}
    own_sites = [site for site in sites(proto, infers=False) if site.owner is proto]
    names = ("ours::" * bool(our_schema(site.node)) + site.node.op_type for site in own_sites)
    if operators.isdisjoint(names):
        return proto
    try:
        if any(getattr(site.body, "sparse_initializer", None) for site in own_sites):
            raise ir.serde.SerdeError("it would drop the sparse tensors")
        model = ir.from_proto(proto)
    except ir.serde.SerdeError as error:
        report.left.append(Finding("the model", f"onnx-ir cannot read it: {error}"))
        return proto
    site_of = dict(zip(model.graph.all_nodes(), own_sites, strict=True))
    model.graph.sort()
    changed: list[Finding] = []
    with _inferred_shapes(model) as declared:
        editor = Editor(model, _reader(source, lists_all_weights(proto)), declared)
        for rule, node in itertools.product(rules, site_of):
            if (match := _match(rule, node)) is None:
                continue
            try:
                message = match.rewrite(editor)
            except (ValueError, IndexError, TypeError) as reason:  # The last two, if malformed.
                editor.discard()
                prefix = f"its {rule.pattern} is not fused, since " if rule.pattern else ""
                report.left.append(site_of[match.nodes[-1]].finding(f"{prefix}{reason}"))
            else:
                changed += [site_of[own].finding(message) for own in match.nodes]
    report.changed += changed
    return ir.to_proto(model) if changed else proto
