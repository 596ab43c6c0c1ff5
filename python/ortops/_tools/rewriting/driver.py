"""Runs the rules over a model."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import onnx
import onnx_ir as ir
from numpy.typing import NDArray
from onnx_ir.passes.common import ShapeInferencePass

from ortops._tools import external_data
from ortops._tools.graphs import Finding, Site, lists_all_weights
from ortops._tools.schemas import register_schemas

from .editor import Editor, Match, Rule
from .facts import Reader
from .nodes import made_by, operator
from .rules import RULES

_OPERATORS = {name for rule in RULES for name in rule.operators}
_ON_CUDA = "ours has not been measured as faster than the runtime's own GPU kernels"


class Outcome(NamedTuple):
    model: onnx.ModelProto
    changed: list[Finding]
    left: list[Finding]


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
    ShapeInferencePass(check_type=False, strict_mode=False)(model)
    yield {value: shape for value, _, shape in declared}
    for value, own_type, shape in declared:
        value.type, value.shape = own_type, shape


def _match(rule: Rule, node: ir.Node) -> Match | None:
    with suppress(ValueError, IndexError, TypeError):  # It is malformed, which `check` reports.
        if node.graph is not None and operator(node) in rule.operators:
            return rule.match(node)
    return None


def rewritten(
    proto: onnx.ModelProto, sites: Sequence[Site], source: Path | None, for_cuda: bool
) -> Outcome:
    """`sites` are those of its graphs. If no rule applies, the model is the one that was given."""
    changed: list[Finding] = []
    left: list[Finding] = []
    if not any(site.node.op_type in _OPERATORS for site in sites):
        return Outcome(proto, changed, left)
    if any(getattr(site.body, "sparse_initializer", None) for site in sites):
        return Outcome(proto, [], [Finding("the model", "onnx-ir would drop its sparse tensors")])
    try:
        model = ir.from_proto(proto)
    except ir.serde.SerdeError as error:
        return Outcome(proto, [], [Finding("the model", f"onnx-ir cannot read it: {error}")])
    site_of = dict(zip(model.graph.all_nodes(), sites, strict=True))
    model.graph.sort()
    with _inferred_shapes(model) as declared:
        editor = Editor(model, _reader(source, lists_all_weights(proto)), declared)
        for rule, node in itertools.product(RULES, site_of):
            if (match := _match(rule, node)) is None:
                continue
            try:
                if for_cuda and not rule.suits_cuda:
                    raise ValueError(_ON_CUDA)
                message = match.rewrite(editor)
            except (ValueError, IndexError, TypeError) as reason:  # The last two, if malformed.
                editor.discard()
                prefix = f"its {rule.pattern} is not fused, since " if rule.pattern else ""
                left.append(site_of[match.nodes[-1]].finding(f"{prefix}{reason}"))
            else:
                changed += [site_of[own].finding(message) for own in match.nodes]
    return Outcome(ir.to_proto(model) if changed else proto, changed, left)
