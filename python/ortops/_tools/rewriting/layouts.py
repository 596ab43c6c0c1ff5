"""Follows the axes of a tensor through reshapes, transposes and cuts.

A layout says what each axis counts, as einops would. In [[b0], [p], [b1, d]], the last axis runs
over part of b, and within that over d.
"""

import itertools
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import onnx_ir as ir

from .facts import Facts, Shape
from .nodes import attribute, only_reshapes, operand, operator
from .sizes import Size, product, quotient


class Factor(NamedTuple):
    letter: str
    digit: tuple[int, ...]  # The parts of a letter sort from the most significant.
    size: Size

    def split(self, *sizes: Size) -> list["Factor"]:
        if len(sizes) == 1:
            return [self._replace(size=sizes[0])]
        return [Factor(self.letter, (*self.digit, k), size) for k, size in enumerate(sizes)]


type Layout = list[list[Factor]]


class View(NamedTuple):
    value: ir.Value
    layout: Layout

    @staticmethod
    def of(value: ir.Value, letters: str, shape: Shape) -> "View":
        """A letter for each axis. One that is repeated spans several."""
        axes = enumerate(zip(letters, shape, strict=True))
        return View(value, [[Factor(own, (k,), size)] * (size != 1) for k, (own, size) in axes])

    @property
    def factors(self) -> list[Factor]:
        return list(itertools.chain(*self.layout))

    def starts_with(self, letters: str) -> bool:
        """Whether each of the leading axes counts only its letter."""
        axes = zip(letters, self.layout, strict=False)
        return all(factor.letter == letter for letter, axis in axes for factor in axis)


def _take(factors: deque[Factor], size: Size, from_back: bool) -> list[Factor] | None:
    """Removes those that make up an axis at one end, if they can be proved to."""
    rest, taken = deque(reversed(factors) if from_back else factors), []
    while size != 1:
        if not rest:
            return None
        factor = rest.popleft()
        if (left := quotient(size, factor.size)) is not None:
            size = left
        elif (spare := quotient(factor.size, size)) is not None:
            factor, other = (
                factor.split(spare, size)[::-1] if from_back else factor.split(size, spare)
            )
            rest.appendleft(other)
            size = 1
        else:
            return None
        taken.append(factor)
    factors.clear()
    factors.extend(reversed(rest) if from_back else rest)
    return taken[::-1] if from_back else taken


def _regrouped(view: View, shape: Shape) -> Layout:
    factors, open_axes = deque(view.factors), deque(k for k, size in enumerate(shape) if size != 1)
    layout: Layout = [[] for _ in shape]
    for end in (0, -1):
        while open_axes and (taken := _take(factors, shape[open_axes[end]], end < 0)) is not None:
            layout[open_axes[end]] = taken
            del open_axes[end]
    # What is left has as many elements on both sides, which settles it if one side is single.
    if len(factors) == 1 and open_axes:
        parts = factors[0].split(*(shape[axis] for axis in open_axes))
        for axis, part in zip(open_axes, parts, strict=True):
            layout[axis] = [part]
    elif len(open_axes) == 1:
        layout[open_axes[0]] = list(factors)
    elif factors or open_axes:
        raise ValueError("a reshape mixes its axes")
    return layout


def _across(view: View, node: ir.Node | None, forwards: bool, facts: Facts) -> View | None:
    if node is None or not (only_reshapes(node) or operator(node) == "Transpose"):
        return None
    value = node.outputs[0] if forwards else operand(node)
    with suppress(ValueError):
        if operator(node) != "Transpose":
            return View(value, _regrouped(view, facts.shape(value)))
        order = list(attribute(node, "perm", range(len(view.layout))[::-1]))
        if sorted(order) == list(range(len(view.layout))):
            sources = order if forwards else map(order.index, range(len(order)))
            return View(value, [view.layout[axis] for axis in sources])
    return None


def earlier(view: View | None, facts: Facts) -> Iterator[View]:
    """The view, and then each tensor before it that holds the same elements."""
    while view is not None:
        yield view
        view = _across(view, view.value.producer(), False, facts)


def later(view: View | None, facts: Facts) -> Iterator[View]:
    while view is not None:
        yield view
        readers = [node for node in view.value.consumers() if operator(node) != "Shape"]
        is_single = len(readers) == 1 and readers[0].inputs[0] is view.value
        view = _across(view, readers[0], True, facts) if is_single else None


class _Cut(NamedTuple):
    source: View
    axis: int
    start: Size
    end: Size


def _cut_of(view: View, letter: str, facts: Facts) -> _Cut:
    """Where a view was cut from, if that is along `letter` or along an axis that it lacks."""
    node, layout = view.value.producer(), list(view.layout)
    if node is None or operator(node) not in ("Gather", "Slice", "Split"):
        raise ValueError("it is not cut from anything")
    shape = facts.shape(operand(node))
    axis = range(len(shape))[attribute(node, "axis", 0)]
    start: Size
    end: Size
    if node.op_type == "Slice":
        cuts = facts.cuts(node).items()
        ((axis, (start, end)),) = ((k, ends) for k, ends in cuts if ends != (0, shape[k]))
    elif node.op_type == "Split":
        lengths = [facts.shape(part)[axis] for part in node.outputs]
        index = node.outputs.index(view.value)
        start = facts.symbols.sum(lengths[:index])
        end = shape[axis] if index == len(lengths) - 1 else facts.symbols.sum(lengths[: index + 1])
    else:
        indices = facts.elements(operand(node, 1))
        (start,) = indices.flat
        end = facts.symbols.sum([start, 1])
        layout[axis : axis + indices.ndim] = [[]]

    own = sorted(factor for factor in view.factors if factor.letter == letter)
    if layout[axis] == own:
        layout[axis] = [Factor(letter, (), shape[axis])]
    elif not layout[axis]:
        layout = [
            [f._replace(digit=(1, *f.digit)) if f.letter == letter else f for f in factors]
            for factors in layout
        ]
        layout[axis] = [Factor(letter, (0,), shape[axis])]
    else:
        raise ValueError("it is cut along another axis")
    return _Cut(View(operand(node), layout), axis, start, end)


def common_source(parts: Sequence[View], letter: str, facts: Facts) -> tuple[View, bool] | None:
    """The tensor that starts with these parts, along `letter`, and whether it holds no more."""

    def outline(cut: _Cut) -> object:
        known = [
            [f if isinstance(f.size, int) else f[:2] for f in own] for own in cut.source.layout
        ]
        return cut.source.value, cut.axis, known

    with suppress(ValueError, IndexError):
        cuts = [_cut_of(part, letter, facts) for part in parts]
        follow = [cut.start for cut in cuts] == [0, *(cut.end for cut in cuts[:-1])]
        if follow and all(outline(cut) == outline(cuts[0]) for cut in cuts):
            source = cuts[0].source
            return source, cuts[-1].end == facts.shape(source.value)[cuts[0].axis]
    return None


def heads_and_images(view: View, letters: str) -> tuple[int, int] | None:
    """If the order is images, the first letter, heads, and the other letters, with b for the two.

    The images are counted as Reshape takes them: 0 stands for the size of the first axis.
    """
    factors = view.factors
    images = list(itertools.takewhile(lambda factor: factor.letter == "b", factors))
    heads = [factor for factor in factors[len(images) :] if factor.letter == "b"]
    first, *others = (sorted(f for f in factors if f.letter == letter) for letter in letters)
    in_order = factors == [*images, *first, *heads, *itertools.chain(*others)]
    count, batch = product(f.size for f in heads), product(f.size for f in images)
    if not in_order or images + heads != sorted(images + heads) or not isinstance(count, int):
        return None
    if isinstance(batch, int):
        return count, batch
    return (count, 0) if view.layout[0] == images else None
