"""Writes a node under each of PyTorch's two ONNX exporters."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.proxy_tensor import get_proxy_mode

from ortops._node import Node, TensorType
from ortops._schema import Attribute, AttributeType, DType, Port, Schema, describe

from ._native import NATIVE_DTYPES, TORCH_DTYPES, Inputs

# How the TorchScript exporter reads each type; the first letter is how it writes it.
_FORMATS = {
    AttributeType.FLOAT: "f",
    AttributeType.INT: "i",
    AttributeType.STRING: "s",
    AttributeType.FLOATS: "fs",
    AttributeType.INTS: "is",
}


def _present[Value](inputs: Sequence[Value | None]) -> list[Value]:
    # Only trailing inputs are optional. Writing them as "" would crash older runtimes.
    return [value for value in inputs if value is not None]


def is_exporting() -> bool:
    """Whether the default exporter is recording the operators that a wrapper breaks up into."""
    return get_proxy_mode() is not None and torch.onnx.is_in_onnx_export()


def emit(
    schema: Schema, inputs: Inputs, attributes: Mapping[str, Any], outputs: Sequence[TensorType]
) -> Sequence[Tensor]:
    tensors = _present(inputs)
    shapes = [output.shape for output in outputs]
    listing = next((k for k, port in enumerate(schema.outputs) if port.lists_rows), None)
    if listing is not None:
        # The exporter wants a traced size for the rows, so an unrelated one stands in.
        stand_in = tensors[0].isnan().sum().item()
        torch._check(stand_in >= 0)
        shapes = [[stand_in, *shape[1:]] for shape in shapes]
    results = torch.onnx.ops.symbolic_multi_out(
        f"{schema.domains[0]}::{schema.name}",
        tensors,
        {name: value for name, value in attributes.items() if value is not None},
        dtypes=[TORCH_DTYPES[output.dtype] for output in outputs],
        shapes=shapes,
        version=describe().opset,
    )
    if listing is None:
        return results
    # Selecting every row gives the rest of the graph the real count.
    indices = results[listing] if results[listing].dim() == 1 else results[listing][:, 0]
    rows = (indices >= 0).nonzero()[:, 0]
    return [result.index_select(0, rows) for result in results]


def _value_type(value: Any, port: Port) -> TensorType:
    sizes = value.type().varyingSizes() or [None] * len(port.dimensions)
    dtype = value.type().dtype() or torch.float32
    return TensorType(NATIVE_DTYPES[dtype], sizes)


def _with_narrow_geometry(graph: Any, schema: Schema, inputs: list[Any]) -> list[Any]:
    """This exporter can turn arithmetic on sizes into float64, as it does in Deformable DETR."""
    is_wide = [value.type().dtype() == torch.float64 for value in inputs]
    kinds = [schema.input(index).type for index in range(len(inputs))]
    if any(wide and kind == "feature" for wide, kind in zip(is_wide, kinds, strict=True)):
        return inputs
    return [
        graph.op("Cast", value, to_i=DType.FLOAT32.value) if wide and kind == "geometry" else value
        for value, wide, kind in zip(inputs, is_wide, kinds, strict=True)
    ]


def _constant(graph: Any, value: Any, attribute: Attribute) -> Any:
    from torch.onnx import symbolic_helper

    descriptor: Any = _FORMATS[attribute.type]
    return symbolic_helper.parse_args(descriptor)(lambda _graph, parsed: parsed)(graph, value)


def register_symbolic(op_name: str, schema: Schema, output_count: int) -> None:
    """For `dynamo=False`. What this uses is deprecated, and nothing else may depend on it."""
    register = getattr(torch.onnx, "register_custom_op_symbolic", None)
    if register is None:
        return

    def symbolic(graph: Any, *arguments: Any) -> Any:
        inputs = []
        for port, value in zip(schema.inputs, arguments, strict=False):
            if port.variadic:
                inputs += value.node().inputs()
            elif not value.node().mustBeNone():
                inputs.append(value)
        inputs = _with_narrow_geometry(graph, schema, inputs)
        given = [
            (item, _constant(graph, value, item))
            for item, value in zip(schema.attributes, arguments[len(schema.inputs) :], strict=True)
            if not value.node().mustBeNone()
        ]
        node = Node(schema.name, {item.name: value for item, value in given}, output_count)
        types = node.infer([_value_type(value, schema.input(k)) for k, value in enumerate(inputs)])
        results = graph.op(
            f"{schema.domains[0]}::{schema.name}",
            *inputs,
            outputs=output_count,
            **{f"{item.name}_{_FORMATS[item.type][0]}": value for item, value in given},
        )
        for result, found in zip(results if output_count > 1 else [results], types, strict=True):
            tensor_type = inputs[0].type().with_dtype(TORCH_DTYPES[found.dtype])
            result.setType(tensor_type.with_sizes(found.shape))
        return results

    register(op_name, symbolic, 1)
