"""Walks every node of a model, in subgraphs and functions too."""

import graphlib
import heapq
import itertools
from collections import ChainMap, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

import onnx
from google.protobuf.message import Message
from onnx import FunctionProto, GraphProto, ModelProto, NodeProto, TypeProto, helper

from ortops._schema import Schema, describe
from ortops._tools.schemas import register_schemas

Body = GraphProto | FunctionProto


def parts[Part: Message](message: Message, kind: type[Part]) -> Iterator[Part]:
    """All messages of one kind, at any depth."""
    if isinstance(message, kind):
        yield message
        return
    for descriptor, value in message.ListFields():
        if descriptor.message_type:
            for child in [value] if isinstance(value, Message) else value:
                yield from parts(child, kind)


def canonical(domain: str) -> str:
    return "" if domain == "ai.onnx" else domain


def import_domain(model: ModelProto, domain: str, version: int) -> None:
    if all(canonical(entry.domain) != canonical(domain) for entry in model.opset_import):
        model.opset_import.append(helper.make_opsetid(domain, version))


def lists_all_weights(model: ModelProto) -> bool:
    """Some exporters list every weight as an input. If only some are, those have defaults."""
    inputs = {value.name for value in model.graph.input}
    return all(tensor.name in inputs for tensor in model.graph.initializer)


def unlist_weights(model: ModelProto) -> None:
    """Being listed as an input would fix a weight's type."""
    if lists_all_weights(model):
        weights = {tensor.name for tensor in model.graph.initializer}
        inputs = [value for value in model.graph.input if value.name not in weights]
        del model.graph.input[:]
        model.graph.input.extend(inputs)
        model.ir_version = max(model.ir_version, 4)  # Before it, they had to be listed.


def our_schema(node: NodeProto) -> Schema | None:
    schema = describe().schemas.get(node.op_type)
    return schema if schema and node.domain in schema.domains else None


def schema_without_domain(node: NodeProto) -> Schema | None:
    """The operator of ours that is meant by a node which an old exporter wrote with no domain."""
    if canonical(node.domain) or onnx.defs.has(node.op_type):
        return None
    schemas = describe().schemas.values()
    return next((own for own in schemas if node.op_type in (own.name, *own.aliases)), None)


@dataclass(frozen=True)
class Finding:
    """Something to say about one node, or about the whole model."""

    node: str
    message: str

    def __str__(self) -> str:
        return f"{self.node}: {self.message}"


@dataclass
class Changes:
    changed: list[Finding] = field(default_factory=list)
    left: list[Finding] = field(default_factory=list)  # Each with the reason.


@dataclass
class Site:
    """A node and its surroundings."""

    node: NodeProto
    body: Body
    index: int  # In the body, when the walk began.
    owner: ModelProto | FunctionProto  # What holds the opset imports.
    types: Mapping[str, TypeProto]  # Those that are known.
    place: str

    def opset(self, domain: str) -> int | None:
        imports = {canonical(entry.domain): entry.version for entry in self.owner.opset_import}
        return imports.get(canonical(domain))

    @property
    def branches(self) -> bool:
        return any(subgraphs(self.node))

    def dtype(self, name: str) -> int:
        """0 if it is unknown, or not that of a tensor."""
        return self.types[name].tensor_type.elem_type if name in self.types else 0

    def sizes(self, name: str) -> list[int]:
        """0 for each that is unknown."""
        dimensions = self.types[name].tensor_type.shape.dim if name in self.types else []
        return [size.dim_value for size in dimensions]

    def finding(self, message: str) -> Finding:
        node = self.node
        name = f"'{node.name}'" if node.name else f"number {self.index}"
        operator = f"{node.domain}::{node.op_type}" if node.domain else node.op_type
        return Finding(f"{operator} {name}{self.place}", message)


def _types(body: Body) -> dict[str, TypeProto]:
    if isinstance(body, FunctionProto):
        return {value.name: value.type for value in body.value_info}
    types = {
        tensor.name: helper.make_tensor_type_proto(tensor.data_type, tensor.dims)
        for tensor in body.initializer
    }
    values = [*body.input, *body.value_info, *body.output]
    return types | {value.name: value.type for value in values if value.type.WhichOneof("value")}


def subgraphs(node: NodeProto) -> Iterator[tuple[str, GraphProto]]:
    for attribute in node.attribute:
        for graph in [attribute.g] if attribute.HasField("g") else attribute.graphs:
            yield attribute.name, graph


def names_read(nodes: Iterable[NodeProto]) -> Iterator[str]:
    """With those that their subgraphs read from outside."""
    for node in nodes:
        yield from node.input
        for _, graph in subgraphs(node):
            own = {value.name for value in graph.input} | {item.name for item in graph.initializer}
            own.update(name for inner in graph.node for name in inner.output)
            yield from {*names_read(graph.node), *(value.name for value in graph.output)} - own


def sort_nodes(graph: GraphProto) -> None:
    """Puts each node after those that it reads, as ONNX demands and its runtime does not."""
    nodes = list(graph.node)
    makers = {name: index for index, node in enumerate(nodes) for name in node.output if name}
    sorter = graphlib.TopologicalSorter[int]()
    for index, node in enumerate(nodes):
        for _, inner in subgraphs(node):
            sort_nodes(inner)
        sorter.add(index, *(makers[name] for name in names_read([node]) if name in makers))
    sorter.prepare()
    del graph.node[:]
    # Taking the earliest that is ready leaves a sorted graph as it is.
    ready: list[int] = []
    while sorter.is_active():
        for index in sorter.get_ready():
            heapq.heappush(ready, index)
        graph.node.append(nodes[ready[0]])
        sorter.done(heapq.heappop(ready))


def _walk(
    body: Body,
    typed: Body,
    owner: ModelProto | FunctionProto,
    outer: ChainMap[str, TypeProto],
    place: str,
) -> Iterator[Site]:
    types = outer.new_child(_types(typed))
    for index, (node, twin) in enumerate(zip(body.node, typed.node, strict=True)):
        yield Site(node, body, index, owner, types, place)
        for (name, graph), (_, typed_graph) in zip(subgraphs(node), subgraphs(twin), strict=True):
            inside = f" in {name} of {node.op_type} '{node.name or index}'{place}"
            yield from _walk(graph, typed_graph, owner, types, inside)


def sites(model: ModelProto, infers: bool = True) -> list[Site]:
    """Unless it `infers` them, only the types that the model declares are known."""
    if infers:
        register_schemas()
    try:
        typed = onnx.shape_inference.infer_shapes(model) if infers else model
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError):
        # The tools must work on broken models too, with the types that those declare.
        typed = model
    found = list(_walk(model.graph, typed.graph, model, ChainMap(), ""))
    for function in model.functions:
        found += _walk(function, function, function, ChainMap(), f" in function {function.name}")
    return found


class Names:
    """Gives out names that no tensor or node of a model has."""

    def __init__(self, all_sites: list[Site]) -> None:
        self.taken = {
            name
            for site in all_sites
            for name in (*site.node.input, *site.node.output, site.node.name)
        }
        self.taken.update(*(site.types for site in all_sites if site.index == 0))
        self.counts: dict[str, Iterator[int]] = defaultdict(itertools.count)

    def fresh(self, stem: str) -> str:
        candidates = (f"{stem}_{count}" for count in self.counts[stem])
        name = next(name for name in candidates if name not in self.taken)
        self.taken.add(name)
        return name
