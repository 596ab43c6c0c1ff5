"""Walks every node of a model, in subgraphs and functions too."""

from collections import ChainMap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import onnx
from onnx import FunctionProto, GraphProto, ModelProto, NodeProto, TypeProto, helper

from ortops._tools.schemas import register_schemas

Body = GraphProto | FunctionProto


def canonical(domain: str) -> str:
    return "" if domain == "ai.onnx" else domain


@dataclass(frozen=True)
class Finding:
    """Something to say about one node, or about the whole model."""

    node: str
    message: str

    def __str__(self) -> str:
        return f"{self.node}: {self.message}"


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


def _subgraphs(node: NodeProto) -> Iterator[tuple[str, GraphProto]]:
    for attribute in node.attribute:
        for graph in [attribute.g] if attribute.HasField("g") else attribute.graphs:
            yield attribute.name, graph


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
        for (name, graph), (_, typed_graph) in zip(_subgraphs(node), _subgraphs(twin), strict=True):
            inside = f" in {name} of {node.op_type} '{node.name or index}'{place}"
            yield from _walk(graph, typed_graph, owner, types, inside)


def sites(model: ModelProto) -> list[Site]:
    register_schemas()
    try:
        typed = onnx.shape_inference.infer_shapes(model)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
        # The tools must work on broken models too, with the types that those declare.
        typed = model
    found = list(_walk(model.graph, typed.graph, model, ChainMap(), ""))
    for function in model.functions:
        found += _walk(function, function, function, ChainMap(), f" in function {function.name}")
    return found
