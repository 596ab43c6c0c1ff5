"""Writes a node under each of PyTorch's two ONNX exporters."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import is_fake
from torch.onnx import symbolic_helper

from ortops._node import Node, TensorType
from ortops._schema import AttributeType, Schema, describe

from ._native import NATIVE_DTYPES, TORCH_DTYPES, Inputs

Value = TypeVar("Value")

# How the TorchScript exporter reads each type; the first letter is how it writes it.
_FORMATS = {
    AttributeType.FLOAT: "f",
    AttributeType.INT: "i",
    AttributeType.STRING: "s",
    AttributeType.FLOATS: "fs",
    AttributeType.INTS: "is",
}


def _present(inputs: Sequence[Value | None]) -> list[Value]:
    # Only trailing inputs are optional. Writing them as "" would crash older runtimes.
    return [value for value in inputs if value is not None]


def is_exporting(inputs: Inputs) -> bool:
    """Whether the default exporter is tracing. The other one needs real values."""
    return torch.onnx.is_in_onnx_export() and any(map(is_fake, inputs))


def emit(
    schema: Schema, inputs: Inputs, attributes: Mapping[str, Any], outputs: Sequence[TensorType]
) -> Sequence[Tensor]:
    return torch.onnx.ops.symbolic_multi_out(
        f"{schema.domains[0]}::{schema.name}",
        _present(inputs),
        {name: value for name, value in attributes.items() if value is not None},
        dtypes=[TORCH_DTYPES[output.dtype] for output in outputs],
        shapes=[output.shape for output in outputs],
        version=describe().opset,
    )


def _value_type(value: Any, rank: int) -> TensorType:
    dtype = value.type().dtype() or torch.float32
    return TensorType(NATIVE_DTYPES[dtype], value.type().varyingSizes() or [None] * rank)


def register_symbolic(op_name: str, schema: Schema, output_count: int) -> None:
    """For `dynamo=False`."""
    formats = [_FORMATS[attribute.type] for attribute in schema.attributes]

    def symbolic(graph: Any, *arguments: Any) -> Any:
        inputs = []
        for port, value in zip(schema.inputs, arguments, strict=False):
            if port.variadic:
                inputs += value.node().inputs()
            elif not value.node().mustBeNone():
                inputs.append(value)
        values = zip(schema.attributes, formats, arguments[len(schema.inputs) :], strict=True)
        given = [entry for entry in values if entry[2] is not None]
        node = Node(schema.name, {item.name: value for item, _, value in given}, output_count)
        types = node.infer(
            [
                _value_type(value, len(schema.input(index).dimensions) or 4)
                for index, value in enumerate(inputs)
            ]
        )
        results = graph.op(
            f"{schema.domains[0]}::{schema.name}",
            *inputs,
            outputs=output_count,
            **{f"{item.name}_{kind[0]}": value for item, kind, value in given},
        )
        for result, found in zip(results if output_count > 1 else [results], types, strict=True):
            tensor_type = inputs[0].type().with_dtype(TORCH_DTYPES[found.dtype])
            result.setType(tensor_type.with_sizes(found.shape))
        return results

    descriptors: Any = ["v"] * len(schema.inputs) + formats
    parsing = symbolic_helper.parse_args(*descriptors)(symbolic)
    torch.onnx.register_custom_op_symbolic(op_name, parsing, 1)
