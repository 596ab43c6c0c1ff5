"""Teaches ONNX Runtime's symbolic shape inference, which `quant_pre_process` runs, our nodes.

It ignores domains, and so takes mmcv's NonMaxSuppression for the standard one.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

from onnx import NodeProto

from ortops._schema import describe
from ortops._tools.graphs import our_schema
from ortops._tools.schemas import infer_types, native_node, register_schemas


def _infer(inference: Any, node: NodeProto) -> None:
    inputs = [inference.known_vi_[name].type if name else None for name in node.input]
    for name, found in zip(node.output, infer_types(native_node(node), inputs) or [], strict=False):
        for axis, size in enumerate(found.tensor_type.shape.dim):
            if not size.WhichOneof("value"):
                size.dim_param = str(inference._new_symbolic_dim_from_output(node, 0, axis))
        if name:
            inference.known_vi_[name].type.CopyFrom(found)


@contextmanager
def inferring_our_nodes() -> Iterator[None]:
    register_schemas()
    if find_spec("sympy") is None:  # Then the runtime has no symbolic inference.
        yield
        return
    from onnxruntime.tools.symbolic_shape_infer import SymbolicShapeInference

    original = SymbolicShapeInference.__init__

    def extended(self: Any, *args: Any, **kwargs: Any) -> None:
        original(self, *args, **kwargs)
        standard = dict(self.dispatcher_)

        def dispatch(node: NodeProto) -> None:
            if our_schema(node):
                _infer(self, node)
            elif node.op_type in standard:
                standard[node.op_type](node)

        self.dispatcher_ |= dict.fromkeys(describe().schemas, dispatch)

    SymbolicShapeInference.__init__ = extended
    try:
        yield
    finally:
        SymbolicShapeInference.__init__ = original
