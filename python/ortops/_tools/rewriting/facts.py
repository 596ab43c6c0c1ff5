"""What can be proved about each tensor's shape, and about the elements of small ones.

Exporters compute shapes in the graph, and onnx's own inference loses track of products and of -1.
Everything here assumes that the graph runs without an error.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from .nodes import RESHAPES, attribute, operand, operator, optional
from .sizes import Product, Size, Symbols, product, quotient

type Shape = tuple[Size, ...]
type Elements = NDArray[np.object_]
type Reader = Callable[[ir.Value], NDArray[Any] | None]

_MOST_ELEMENTS = 64
_ARITHMETIC = ("Add", "Sub", "Mul", "Div", "Mod", "Pow", "Min", "Max", "Equal", "Less", "Greater")
_BROADCASTING = (*_ARITHMETIC, "Where", "And", "Or")
_ELEMENTWISE = (
    *("Cast", "Identity", "Clip", "Floor", "Sqrt", "Log", "Exp", "Not", "Neg", "Abs", "Relu"),
    *("Sigmoid", "Softmax", "LayerNormalization", "ScatterND", "ScatterElements"),
)
# Exporters give these to sizes that have nothing to do with each other.
_NO_NAMES = (None, "", "?", "None", "-1")


class Facts:
    """`read` gives the elements of a constant."""

    def __init__(self, graph: ir.Graph, read: Reader) -> None:
        self.symbols = Symbols()
        self._read = read
        self._named: dict[str, Size] = {}
        self._shapes: dict[ir.Value, Shape | None] = {}
        self._elements: dict[ir.Value, Elements | None] = {}
        for node in graph.all_nodes():
            for index, value in enumerate(node.outputs):
                self._learn(node, index, value)

    def shape(self, value: ir.Value) -> Shape:
        """Raises ValueError if not even the rank is known."""
        if value not in self._shapes:
            self._shapes[value] = self._with_declared(value, None)
        if (shape := self._shapes[value]) is None:
            raise ValueError("the rank of one of its tensors is not known")
        return shape

    def elements(self, value: ir.Value) -> Elements:
        """Numbers or sizes. Raises ValueError if they are not known."""
        if value not in self._elements:
            self._elements[value] = self._stored(value)
        if (elements := self._elements[value]) is None:
            raise ValueError("it has a tensor in place of a constant")
        return elements

    def number(self, value: ir.Value) -> float | None:
        """That of a constant with one element."""
        with suppress(ValueError):
            (only,) = self.elements(value).flat
            return None if isinstance(only, Product) else only
        return None

    def integers(self, node: ir.Node, name: str, index: int) -> list[Any] | None:
        """A list that is an attribute in some opsets, and an input in others."""
        value = optional(node, index)
        found = attribute(node, name) if value is None else self.elements(value).ravel()
        return None if found is None else list(found)

    def cuts(self, node: ir.Node) -> dict[int, tuple[Size, Size]]:
        """The start and end of a Slice by axis. An end may be past the tensor's."""
        shape = self.shape(operand(node))
        starts, ends = self.integers(node, "starts", 1) or [], self.integers(node, "ends", 2) or []
        axes = self.integers(node, "axes", 3) or range(len(starts))
        if set(self.integers(node, "steps", 4) or [1]) != {1}:
            raise ValueError("a Slice has steps")

        def bound(index: Size, size: Size) -> Size:
            if isinstance(index, Product):
                return index
            if isinstance(size, int):
                return min(index, size) if index >= 0 else max(index + size, 0)
            if index < 0:
                raise ValueError("a Slice counts from an end that is not known")
            return size if index >= 2**31 - 1 else index

        return {
            range(len(shape))[axis]: (bound(start, shape[axis]), bound(end, shape[axis]))
            for axis, start, end in zip(axes, starts, ends, strict=True)
        }

    def inherit(self, new: ir.Value, old: ir.Value) -> None:
        self._shapes[new] = self._shapes.get(old)

    def _stored(self, value: ir.Value) -> Elements | None:
        with suppress(ValueError):
            shape = self.shape(value)
            if not _is_small(shape):
                return None
            if (array := self._read(value)) is not None:
                return array.astype(object)
            if value.dtype is not None and value.dtype.is_integer():
                count = math.prod(_numbers(shape))
                unknown = [self.symbols.of(value, "element", index) for index in range(count)]
                return np.array(unknown, object).reshape(_numbers(shape))
        return None

    def _with_declared(self, value: ir.Value, own: Sequence[Size | None] | None) -> Shape | None:
        """Sizes that have the same name are equal."""
        if value.shape is None and own is None:
            return None
        declared: Sequence[Any] = [] if value.shape is None else list(value.shape)
        if own is None:
            own = [None] * len(declared)
        if len(declared) != len(own):
            declared = [None] * len(own)
        shape = []
        for axis, (size, said) in enumerate(zip(own, declared, strict=True)):
            if size is None and isinstance(said, int) and said >= 0:
                size = said
            size = self.symbols.of(value, axis) if size is None else size
            name = getattr(said, "value", None)
            is_named = isinstance(size, Product) and name not in _NO_NAMES
            shape.append(self._named.setdefault(str(name), size) if is_named else size)
        return tuple(shape)

    def _learn(self, node: ir.Node, index: int, value: ir.Value) -> None:
        # A node may be malformed, or use what is not known.
        with suppress(ValueError, IndexError, TypeError):
            self._shapes[value] = self._with_declared(value, self._shape_made(node, index))
            shape = self.shape(value)
            if _is_small(shape):
                elements = self._elements_made(node, _numbers(shape))
                self._elements[value] = np.asarray(elements, object).reshape(_numbers(shape))

    def _shape_made(self, node: ir.Node, index: int) -> Sequence[Size | None] | None:
        op = operator(node)
        if op == "ConstantOfShape":
            return list(self.elements(operand(node)))
        if op in _BROADCASTING:
            return _broadcast([self.shape(value) for value in node.inputs if value is not None])
        if op == "Reshape":
            return self._reshaped(node)
        shape: list[Any] = list(self.shape(operand(node)))
        axis = attribute(node, "axis", 0)
        match op:
            case "Shape":
                return [len(shape[attribute(node, "start") : attribute(node, "end")])]
            case "Expand":
                return _broadcast([tuple(shape), tuple(self.elements(operand(node, 1)))])
            case "Transpose":
                return [shape[k] for k in attribute(node, "perm", range(len(shape))[::-1])]
            case "Unsqueeze":
                axes = self.integers(node, "axes", 1) or []
                for place in sorted(range(len(shape) + len(axes))[k] for k in axes):
                    shape.insert(place, 1)
            case "Squeeze" if axes := self.integers(node, "axes", 1) or []:
                gone = {range(len(shape))[k] for k in axes}
                return [size for k, size in enumerate(shape) if k not in gone]
            case "Flatten":
                axis = attribute(node, "axis", 1)
                return [product(shape[:axis]), product(shape[axis:])]
            case "Gather":
                axis = range(len(shape))[axis]
                shape[axis : axis + 1] = self.shape(operand(node, 1))
            case "GatherND" if not attribute(node, "batch_dims"):
                *rows, depth = self.shape(operand(node, 1))
                return [*rows, *shape[_numbers([depth])[0] :]]
            case "Slice":
                for k, (start, end) in self.cuts(node).items():
                    if (
                        isinstance(start, int)
                        and isinstance(end, int)
                        and isinstance(shape[k], int)
                    ):
                        shape[k] = max(end - start, 0)
                    elif (start, end) != (0, shape[k]):
                        shape[k] = None
            case "Split":
                lengths = self.integers(node, "split", 1)
                shape[axis] = lengths[index] if lengths else None
            case "Concat":
                shapes = [self.shape(value) for value in node.inputs if value is not None]
                shape = [min(own, key=_is_symbolic) for own in zip(*shapes, strict=True)]
                shape[axis] = self.symbols.sum(own[axis] for own in shapes)
            case "MatMul" if len(weights := self.shape(operand(node, 1))) == 2 and len(shape) > 1:
                shape[-1] = weights[1]
            case "GridSample" | "ours::grid_sampler":
                shape[2:] = self.shape(operand(node, 1))[1:-1]
            case "ReduceSum" if axes := self.integers(node, "axes", 1) or []:
                gone = {range(len(shape))[k] for k in axes}
                if attribute(node, "keepdims", 1):
                    return [1 if k in gone else size for k, size in enumerate(shape)]
                return [size for k, size in enumerate(shape) if k not in gone]
            case "RoiAlign" | "ours::MMCVRoiAlign" | "ours::MMCVRoIAlignRotated":
                return [self.shape(operand(node, 1))[0], shape[1], None, None]
            case _ if op not in _ELEMENTWISE:
                return None
        return shape

    def _reshaped(self, node: ir.Node) -> list[Size | None]:
        sizes: list[Any] = list(self.elements(operand(node, 1)))
        if not attribute(node, "allowzero"):
            sizes = [
                self.shape(operand(node))[k] if size == 0 else size for k, size in enumerate(sizes)
            ]
        if -1 in sizes:
            rest = None
            with suppress(ValueError):
                others = product(size for size in sizes if size != -1)
                rest = quotient(product(self.shape(operand(node))), others)
            sizes[sizes.index(-1)] = rest
        return sizes

    def _elements_made(self, node: ir.Node, shape: list[int]) -> Any:
        op, axis = operator(node), attribute(node, "axis", 0)
        if op == "Shape":
            return self.shape(operand(node))[attribute(node, "start") : attribute(node, "end")]
        if op == "ConstantOfShape":
            fill = attribute(node, "value")
            return np.full(shape, 0 if fill is None else fill.numpy().item(), object)
        first = self.elements(operand(node))
        if op in RESHAPES:
            return first
        match op:
            case "Cast":
                return _cast(first, operand(node).dtype, ir.DataType(attribute(node, "to")))
            case "Gather":
                return first.take(self.elements(operand(node, 1)).astype(int), axis)
            case "Slice":
                cuts = self.cuts(node)
                return first[tuple(slice(*cuts.get(k, (None,))) for k in range(first.ndim))]
        inputs = [self.elements(value) for value in node.inputs if value is not None]
        if op == "Concat":
            return np.concatenate(inputs, axis)
        if op == "Where" and not any(map(_is_symbolic, first.flat)):
            return np.where(first.astype(bool), *inputs[1:])
        if op in _ARITHMETIC and operand(node).dtype == ir.DataType.INT64:
            return np.frompyfunc(lambda a, b: self._arithmetic(op, a, b), 2, 1)(*inputs)
        raise ValueError(f"the elements of a {op} are not followed")

    def _arithmetic(self, op: str, a: Size, b: Size) -> Size:
        if op == "Add":
            return self.symbols.sum([a, b])
        if op == "Mul":
            return self.symbols.times(a, b)
        if op == "Sub" and isinstance(b, int):
            return self.symbols.sum([a, -b])
        if op == "Div" and (exact := quotient(a, b)) is not None:
            return exact
        if op in ("Div", "Mod") and isinstance(a, int) and isinstance(b, int) and a >= 0 and b > 0:
            return a // b if op == "Div" else a % b
        # PyTorch's expand asks whether each size is -1.
        if op == "Equal" and (b == -1 or a == b or not (_is_symbolic(a) or _is_symbolic(b))):
            return a == b
        return self.symbols.of(op, a, b)


def _is_symbolic(size: object) -> bool:
    return isinstance(size, Product)


def _numbers(sizes: Sequence[Size]) -> list[int]:
    numbers = [size for size in sizes if isinstance(size, int)]
    if len(numbers) < len(sizes):
        raise ValueError("a size is not known")
    return numbers


def _is_small(shape: Shape) -> bool:
    return all(
        isinstance(size, int) and 0 <= size <= _MOST_ELEMENTS for size in (*shape, product(shape))
    )


def _broadcast(shapes: list[Shape]) -> list[Size | None]:
    result: list[Size | None] = []
    for axis in range(-max(map(len, shapes)), 0):
        sizes = {shape[axis] for shape in shapes if -axis <= len(shape)} - {1} or {1}
        numbers = [size for size in sizes if isinstance(size, int)]
        result.append(numbers[0] if numbers else sizes.pop() if len(sizes) == 1 else None)
    return result


def _cast(elements: Elements, source: ir.DataType | None, target: ir.DataType) -> Any:
    if not any(map(_is_symbolic, elements.flat)):
        with np.errstate(all="ignore"):
            return np.array(elements.tolist()).astype(target.numpy()).astype(object)
    if source == ir.DataType.INT64 and target in (source, ir.DataType.FLOAT, ir.DataType.DOUBLE):
        return elements
    raise ValueError("a cast may change a size")
