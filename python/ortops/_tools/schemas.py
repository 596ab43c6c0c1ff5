"""Teaches onnx's checker and shape inference the operators, from the library's own description."""

import functools
from collections.abc import Sequence
from typing import Any

import onnx

# PyTorch's exporter imports this, which fails once two domains have an operator of one name.
import onnx.reference
from onnx import NodeProto, TypeProto, helper
from onnx.defs import OpSchema

from ortops._node import Node, TensorType
from ortops._schema import DType, Port, Schema, describe


def _type_string(dtype: DType) -> str:
    return f"tensor({onnx.TensorProto.DataType.Name(dtype).lower()})"


def _type_name(port: Port) -> str:
    return "T" if port.type == "feature" else f"T_{port.name}"


def _parameter(port: Port) -> OpSchema.FormalParameter:
    options = OpSchema.FormalParameterOption
    option = (
        options.Variadic if port.variadic else options.Optional if port.optional else options.Single
    )
    return OpSchema.FormalParameter(port.name, _type_name(port), port.doc, param_option=option)


def _tensor_type(value: TypeProto | None, port: Port) -> TensorType | None:
    """None if too little is known."""
    if value is None or not value.tensor_type.elem_type:
        return None
    shape = [
        getattr(size, size.WhichOneof("value") or "", None) for size in value.tensor_type.shape.dim
    ]
    if not value.tensor_type.HasField("shape"):
        if not port.dimensions:
            return None
        shape = [None] * len(port.dimensions)
    return TensorType(value.tensor_type.elem_type, shape)


def attributes_of(node: NodeProto) -> dict[str, Any]:
    return {item.name: helper.get_attribute_value(item) for item in node.attribute}


def native_node(node: NodeProto) -> Node:
    """Raises ValueError if one of our nodes has a bad attribute."""
    output_count = max((index + 1 for index, name in enumerate(node.output) if name), default=0)
    return Node(node.op_type, attributes_of(node), output_count)


def infer_types(node: Node, types: Sequence[TypeProto | None]) -> list[TypeProto] | None:
    """The types of a node's outputs, or None if too little is known about its inputs.

    Raises ValueError if they are wrong.
    """
    inputs = [_tensor_type(value, node.schema.input(index)) for index, value in enumerate(types)]
    if any(not item and not node.schema.input(k).optional for k, item in enumerate(inputs)):
        return None
    return [helper.make_tensor_type_proto(item.dtype, item.shape) for item in node.infer(inputs)]


def _infer(schema: Schema, context: Any) -> None:
    names = [name for item in schema.attributes for name in item.spellings]
    given = {name: context.get_attribute(name) for name in names}
    attributes = {name: helper.get_attribute_value(found) for name, found in given.items() if found}
    types = [context.get_input_type(index) for index in range(context.get_num_inputs())]
    try:
        node = Node(schema.name, attributes, context.get_num_outputs())
    except ValueError:
        # The optional outputs may be omitted ones, which cannot be seen from here.
        node = Node(schema.name, attributes, sum(not port.optional for port in schema.outputs))
    outputs = infer_types(node, types)
    if outputs is None and types[0] is not None:
        outputs = [
            helper.make_tensor_type_proto(
                port.dtypes[0] if port.dtypes else types[0].tensor_type.elem_type, None
            )
            for port in schema.outputs[: context.get_num_outputs()]
        ]
    for index, output in enumerate(outputs or []):
        context.set_output_type(index, output)


def _infer_or_fail(schema: Schema, context: Any) -> None:
    try:
        _infer(schema, context)
    except ValueError as error:
        raise onnx.shape_inference.InferenceError(str(error)) from None


def _op_schema(schema: Schema, domain: str) -> OpSchema:
    allowed = {
        _type_name(port): [_type_string(dtype) for dtype in port.dtypes or schema.feature_types]
        for port in (*schema.inputs, *schema.outputs)
    }
    result = OpSchema(
        schema.name,
        domain,
        describe().opset,
        schema.doc,
        inputs=[_parameter(port) for port in schema.inputs],
        outputs=[_parameter(port) for port in schema.outputs],
        type_constraints=[(name, types, "") for name, types in allowed.items()],
        attributes=[
            OpSchema.Attribute(
                name,
                getattr(OpSchema.AttrType, item.type.name),
                item.doc,
                # Inference finds that all of several spellings are missing.
                required=item.required and not item.aliases,
            )
            for item in schema.attributes
            for name in item.spellings
        ],
    )
    result.set_type_and_shape_inference_function(functools.partial(_infer_or_fail, schema))
    return result


def register_schemas() -> None:
    """Makes `onnx.checker` and `onnx.shape_inference` understand the operators.

    A second call does no harm.
    """
    for schema in describe().schemas.values():
        for domain in schema.domains:
            if not onnx.defs.has(schema.name, domain):
                onnx.defs.register_schema(_op_schema(schema, domain))
