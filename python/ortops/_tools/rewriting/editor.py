"""What a rule uses to look at a graph and to change it."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import onnx_ir as ir

from ortops._node import Node
from ortops._schema import describe

from .facts import Facts, Reader
from .nodes import operator

_FLOATS = ir.DataType.FLOAT16, ir.DataType.FLOAT, ir.DataType.DOUBLE


def is_used(value: ir.Value) -> bool:
    return bool(value.uses()) or value.is_graph_output() or value.is_graph_input()


class Editor:
    """New nodes wait until `replace` puts them in, so a rule may give up at any point."""

    def __init__(
        self, model: ir.Model, read: Reader, declared: dict[ir.Value, ir.Shape | None]
    ) -> None:
        """`declared` has the shapes that the file gives, before any were inferred."""
        self._declared = declared
        self.model = model
        self.read = read
        self.facts = Facts(model.graph, read)
        self.opset = model.opset_imports.get("", model.opset_imports.get("ai.onnx", 0))
        self.waiting: list[ir.Node] = []
        self._places = {node: place for place, node in enumerate(model.graph.all_nodes())}
        taken = {node.name for node in self._places}
        taken.update(value.name for node in self._places for value in node.outputs)
        for graph in model.graphs():
            taken.update(graph.initializers, (value.name for value in graph.inputs))
        names = (f"ortops_{count}" for count in itertools.count())
        self._names = (name for name in names if name not in taken)

    def add(self, op_type: str, *inputs: Any, domain: str = "", **attributes: Any) -> ir.Value:
        """An input may be a value, None, or the elements of a constant."""
        values = [own if isinstance(own, ir.Value | None) else self.constant(own) for own in inputs]
        while values and values[-1] is None:
            values.pop()
        output = self.value()
        self.waiting.append(
            ir.node(op_type, values, attributes, domain=domain, outputs=[output], name=output.name)
        )
        return output

    def value(self) -> ir.Value:
        return ir.Value(name=next(self._names))

    def constant(self, elements: Any) -> ir.Value:
        return self.add("Constant", value=ir.tensor(np.asarray(elements)))

    def add_ours(self, op_type: str, *inputs: Any, **attributes: Any) -> ir.Value:
        Node(op_type, attributes, 1)  # Raises the reason if it cannot take them.
        return self.add(op_type, *inputs, domain="ortops", **attributes)

    def discard(self) -> None:
        for node in self.waiting:
            node.resize_inputs(0)
        self.waiting = []

    def replace(self, old: ir.Value, new: ir.Value, after: bool = False) -> None:
        root = old.producer()
        assert root is not None
        self.replace_all({old: new}, root, after)

    def replace_all(
        self, news: dict[ir.Value, ir.Value], root: ir.Node, after: bool = False
    ) -> None:
        """Replaces outputs of `root`, and removes whatever served only them.

        New nodes go before it, or `after` it.
        """
        assert root.graph is not None
        (root.graph.insert_after if after else root.graph.insert_before)(root, self.waiting)
        if any(own.domain == "ortops" for own in self.waiting):
            self.model.opset_imports.setdefault("ortops", describe().opset)
        added, self.waiting = self.waiting, []
        for old, new in news.items():
            new.name, old.name = old.name, new.name
            new.type, new.shape = old.type, self._outline(old)
            self.facts.inherit(new, old)
            old.replace_all_uses_with(new, replace_graph_outputs=True)
            if root.name and not after and (node := new.producer()) and old is root.outputs[0]:
                node.name = root.name
        self.remove_unused([*news, root.outputs[0], *(own.outputs[0] for own in added)])

    def _outline(self, value: ir.Value) -> ir.Shape | None:
        """The runtime cannot infer shapes past our nodes, and optimises what follows by them."""
        if value.shape is None or value.is_graph_output():
            return self._declared.get(value)
        with suppress(ValueError):
            pairs = zip(value.shape, self.facts.shape(value), strict=True)
            return ir.Shape([said if said == proved else None for said, proved in pairs])
        return None

    def remove_unused(self, values: Iterable[ir.Value | None]) -> None:
        pending = list(values)
        while pending:
            value = pending.pop()
            if value is None or value.graph is None or is_used(value):
                continue
            if (node := value.producer()) is None:
                value.graph.initializers.pop(value.name or "", None)
            elif not any(map(is_used, node.outputs)):
                pending += node.inputs
                value.graph.remove(node, safe=True)

    def check_private(self, nodes: Sequence[ir.Node], result: ir.Value) -> None:
        """Fails unless the nodes, and whatever looks at their shapes, serve only `result`."""
        root = result.producer()
        assert root is not None
        holding, seen = {*nodes, root}, {*nodes, root}
        pending = [node for node in nodes if node is not root]
        while pending:
            node = pending.pop()
            is_shared = any(value.is_graph_output() for value in node.outputs)
            for reader in node.successors():
                is_late = self._places.get(reader, len(self._places)) > self._places[root]
                takes_elements = node in holding and reader not in holding
                is_shared |= is_late or (takes_elements and operator(reader) != "Shape")
                pending += [reader] * (reader not in seen)
                seen.add(reader)
            if is_shared:
                raise ValueError("something else uses one of its intermediate results")


def check_floats(*values: ir.Value) -> ir.DataType | None:
    """Their type, where it is known. Fails unless our nodes take it."""
    dtypes = {value.dtype for value in values if value.dtype is not None}
    for dtype in dtypes - set(_FLOATS):
        name = dtype.name.lower()
        raise ValueError(f"its input is {name}, and ours takes float16, float32 or float64")
    if len(dtypes) > 1:
        raise ValueError("its inputs have different types")
    return dtypes.pop() if dtypes else None


class Match(NamedTuple):
    nodes: Sequence[ir.Node]  # Those that the report names.
    # Says what they have become. Raises ValueError, with the reason, if they must stay.
    rewrite: Callable[[Editor], str]


class Rule(NamedTuple):
    operators: tuple[str, ...]  # Of the last node of its pattern.
    match: Callable[[ir.Node], Match | None]
    pattern: str = ""  # Its name, if it spans several nodes.
    suits_cuda: bool = False  # Whether it replaces none of the runtime's GPU kernels.


def node_rule(
    op_type: str, build: Callable[[ir.Node, Editor], ir.Value], suits_cuda: bool = False
) -> Rule:
    """For one standard node. `build` gives what takes the place of its output."""

    def rewrite(node: ir.Node, editor: Editor) -> str:
        (old,) = node.outputs
        new = build(node, editor)
        (ours,) = (own.op_type for own in editor.waiting if own.domain)
        editor.replace(old, new)
        return f"now ortops::{ours}"

    return Rule((op_type,), lambda node: Match([node], lambda e: rewrite(node, e)), "", suits_cuda)
