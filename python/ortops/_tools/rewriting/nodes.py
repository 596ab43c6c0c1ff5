"""Small questions about one node."""

from typing import Any

import onnx_ir as ir

from ortops._schema import describe

# These leave the elements in their order.
RESHAPES = ("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity")


def operator(node: ir.Node | None) -> str:
    """The name of a standard operator, one of ours after "ours::", or else nothing."""
    if node is None:
        return ""
    if node.domain in ("", "ai.onnx"):
        return node.op_type
    schema = describe().schemas.get(node.op_type)
    return f"ours::{node.op_type}" if schema and node.domain in schema.domains else ""


def made_by(value: ir.Value | None, *operators: str) -> ir.Node | None:
    node = value.producer() if value is not None else None
    return node if operator(node) in operators else None


def attribute(node: ir.Node, name: str, default: Any = None) -> Any:
    return node.attributes[name].value if name in node.attributes else default


def optional(node: ir.Node, index: int) -> ir.Value | None:
    return node.inputs[index] if index < len(node.inputs) else None


def operand(node: ir.Node, index: int = 0) -> ir.Value:
    if (value := optional(node, index)) is None:
        raise ValueError(f"a {node.op_type} lacks an input, which ONNX does not allow")
    return value


def only_reshapes(node: ir.Node | None) -> bool:
    if node is not None and operator(node) == "Cast":
        return bool(operand(node).dtype == attribute(node, "to"))
    if node is not None and operator(node) in ("Concat", "Split"):
        return len(node.inputs if node.op_type == "Concat" else node.outputs) == 1
    return operator(node) in RESHAPES


def before_reshapes(value: ir.Value) -> tuple[ir.Value, list[ir.Node]]:
    """The first value that has the same elements in the same order, and the nodes in between."""
    passed = []
    while (node := value.producer()) is not None and only_reshapes(node):
        passed.append(node)
        value = operand(node)
    return value, passed
