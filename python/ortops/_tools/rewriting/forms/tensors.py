"""NumPy's notation for standard ONNX nodes, which onnxscript writes in the model's own opset."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
import onnx_ir as ir
from onnxscript import BuilderFeature, TapeBuilder

type Size = Tensor | int
type Operand = Tensor | float

INT64, FLOAT, DOUBLE = ir.DataType.INT64, ir.DataType.FLOAT, ir.DataType.DOUBLE
_END = 2**63 - 1


class _Tape(TapeBuilder):
    """The nodes of one graph. onnxscript gives each number the type of the tensor beside it."""

    def __init__(self, opset: int, new_value: Callable[[], ir.Value]) -> None:
        super().__init__(features=BuilderFeature.SCHEMA_AWARE | BuilderFeature.INFER_SHAPES)
        self.opset, self.new_value = opset, new_value
        self._constants: dict[tuple[Any, ...], ir.Value] = {}

    def _promote_constant(self, value: Any, dtype: ir.DataType | None) -> ir.Value:
        tensor = ir.tensor(np.asarray(value, dtype.numpy()) if dtype else value)
        key = tensor.dtype, tensor.shape.numpy(), tensor.tobytes()
        if key not in self._constants:
            self._constants[key] = op.Constant(value=tensor).value
        return self._constants[key]


_tape = ContextVar[_Tape]("tape")


@contextmanager
def recording(opset: int, new_value: Callable[[], ir.Value]) -> Iterator[list[ir.Node]]:
    """The list holds the nodes that the block has written, once that ends."""
    nodes: list[ir.Node] = []
    tape = _Tape(opset, new_value)
    before = _tape.set(tape)
    try:
        yield nodes
    finally:
        _tape.reset(before)
        nodes += tape.nodes
        for node in nodes:
            node.metadata_props.clear()  # Where onnxscript notes that an inference failed.
            # The sizes that a file declares may be stale, and the runtime would act on ours.
            for value in node.outputs:
                value.shape = None


def opset() -> int:
    return _tape.get().opset


class _Operators:
    """A keyword becomes an attribute or an input, whichever the opset has of that name."""

    def __getattr__(self, op_type: str) -> Callable[..., Tensor]:
        return lambda *inputs, **keywords: several(1, op_type, *inputs, **keywords)[0]


op = _Operators()


def several(count: int, op_type: str, *inputs: Any, **keywords: Any) -> list[Tensor]:
    """The outputs of a node that has `count` of them."""
    tape = _tape.get()
    outputs = [tape.new_value() for _ in range(count)]
    values = [own.value if isinstance(own, Tensor) else own for own in inputs]
    tape.call_op(op_type, values, keywords, version=tape.opset, outputs=outputs)
    return list(map(Tensor, outputs))


def _binary(op_type: str, swapped: bool = False) -> Callable[[Tensor, Operand], Tensor]:
    return lambda *operands: several(1, op_type, *operands[:: -1 if swapped else 1])[0]


class Tensor:
    def __init__(self, value: ir.Value) -> None:
        self.value = value

    __add__ = __radd__ = _binary("Add")
    __mul__ = __rmul__ = _binary("Mul")
    __sub__, __rsub__ = _binary("Sub"), _binary("Sub", swapped=True)
    # Whole numbers are never negative here, so rounding down and towards zero are the same.
    __truediv__ = __floordiv__ = _binary("Div")
    __rtruediv__ = __rfloordiv__ = _binary("Div", swapped=True)
    __mod__, __matmul__ = _binary("Mod"), _binary("MatMul")
    __lt__, __gt__, equals = _binary("Less"), _binary("Greater"), _binary("Equal")
    __and__, __or__ = _binary("And"), _binary("Or")

    def __ge__(self, other: Operand) -> Tensor:
        return (
            op.GreaterOrEqual(self, other) if opset() > 11 else (self > other) | self.equals(other)
        )

    def __neg__(self) -> Tensor:
        return op.Neg(self)

    def __bool__(self) -> bool:
        raise TypeError("a tensor has no value until the model runs")

    @property
    def dtype(self) -> ir.DataType:
        assert self.value.dtype is not None
        return self.value.dtype

    def to(self, dtype: ir.DataType) -> Tensor:
        if self.value.dtype == dtype:
            return self
        cast = op.Cast(self, to=dtype)
        cast.value.dtype = dtype  # Nothing is inferred from an input of unknown type.
        return cast

    def like(self, other: Tensor) -> Tensor:
        """In the type of a tensor, which need not be known from opset 15 on."""
        return self.to(other.value.dtype) if other.value.dtype else op.CastLike(self, other)

    def size(self, axis: int) -> Tensor:
        return op.Shape(self).take(axis)

    def sizes(self, rank: int) -> list[Tensor]:
        shape = op.Shape(self)
        return [shape.take(axis) for axis in range(rank)]

    def reshape(self, *sizes: Size) -> Tensor:
        """Reshape takes a 0 for the size that was there, so an empty axis should be the -1."""
        return op.Reshape(self, vector(*sizes))

    def split_rows(self, *sizes: Tensor) -> Tensor:
        """Of a matrix, into axes of which any may be empty."""
        # The leading axes that this adds are as empty as those which a 0 then copies from them.
        shape = vector(*sizes, self.size(1))
        return op.Reshape(op.Expand(self.unsqueeze(*range(len(sizes) - 1)), op.Sign(shape)), shape)

    def transpose(self, *axes: int) -> Tensor:
        return op.Transpose(self, perm=axes)

    def unsqueeze(self, *axes: int) -> Tensor:
        return op.Unsqueeze(self, axes=list(axes))

    def take(self, indices: Any, axis: int = 0) -> Tensor:
        return op.Gather(self, indices, axis=axis)

    def fields(self, count: int, axis: int = -1) -> list[Tensor]:
        return [self.take(index, axis) for index in range(count)]

    def cut(self, start: Size = 0, end: Size = _END, axis: int = 0) -> Tensor:
        return op.Slice(self, vector(start), vector(end), vector(axis))


def constant(elements: Any, dtype: ir.DataType = INT64) -> Tensor:
    return Tensor(_tape.get()._promote_constant(elements, dtype))


def vector(*sizes: Size) -> Tensor:
    if all(isinstance(size, int) for size in sizes):
        return constant(sizes)
    parts = (constant([size]) if isinstance(size, int) else size.unsqueeze(0) for size in sizes)
    return concatenate(list(parts))


def concatenate(parts: Sequence[Tensor], axis: int = 0) -> Tensor:
    return op.Concat(*parts, axis=axis) if len(parts) > 1 else parts[0]


def arange(count: Size) -> Tensor:
    return op.Range(constant(0), count, constant(1))


def full(shape: Tensor, element: float, dtype: ir.DataType) -> Tensor:
    return op.ConstantOfShape(shape, value=ir.tensor([element], dtype))


def clip(x: Tensor, low: Operand, high: Operand) -> Tensor:
    """Clip itself takes only scalars as bounds."""
    return op.Min(op.Max(x, low), high)


def at_least(count: Tensor, least: int) -> Tensor:
    """Max takes no whole numbers in opset 11."""
    return op.Where(count < least, least, count)


def rounded(x: Tensor) -> Tensor:
    """Half away from zero, where Round goes to even."""
    whole = op.Floor(magnitude := op.Abs(x))
    return op.Sign(x) * (whole + (magnitude - whole >= 0.5).to(x.dtype))


def total(terms: Sequence[Tensor]) -> Tensor:
    return functools.reduce(op.Add, terms)


def loop(rounds: Tensor, step: Callable[..., Sequence[Tensor]], *state: Tensor) -> list[Tensor]:
    """`step` takes the round and the state. It returns the next state, and then any results.

    This returns the last state, and then each result with those of all rounds stacked.
    """
    outer = _tape.get()
    inputs = [outer.new_value() for _ in range(2 + len(state))]
    for value, dtype in zip(
        inputs, [INT64, ir.DataType.BOOL, *(s.dtype for s in state)], strict=True
    ):
        value.dtype = dtype
    inputs[0].shape = inputs[1].shape = ir.Shape([])
    number, goes_on, *current = map(Tensor, inputs)
    with recording(outer.opset, outer.new_value) as nodes:
        # A body's outputs must be its own, and distinct.
        outputs = [op.Identity(own).value for own in (goes_on, *step(number, *current))]
    body = ir.Graph(inputs, outputs, nodes=nodes, name=f"{inputs[0].name}_body")
    results = several(len(outputs) - 1, "Loop", rounds, np.array(True), *state, body=body)
    for result, inner in zip(results, outputs[1:], strict=True):
        result.value.type = inner.type
    return results
