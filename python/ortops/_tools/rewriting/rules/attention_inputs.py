"""The inputs of DeformableAttention, from the maps, grids and weights of a sum of GridSamples.

Each is taken from before the cuts and transposes that made it, as far back as shapes can prove.
Failing that, it is transposed back.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import onnx_ir as ir

from .. import layouts
from ..editor import Editor, check_floats
from ..facts import Facts
from ..layouts import View
from ..nodes import attribute, made_by, operand
from ..sizes import Size, product


def _before_scaling(view: View, facts: Facts) -> View | None:
    """The x of 2 * x - 1."""
    if not (shift := made_by(view.value, "Sub")) or facts.number(operand(shift, 1)) != 1:
        return None
    if doubling := made_by(operand(shift), "Mul"):
        for index in (0, 1):
            x = operand(doubling, index)
            is_doubled = facts.number(operand(doubling, 1 - index)) == 2
            if is_doubled and facts.shape(x) == facts.shape(view.value):
                return view._replace(value=x)
    return None


class Inputs:
    def __init__(
        self,
        editor: Editor,
        maps: list[ir.Value],
        grids: list[ir.Value],
        weights: ir.Value,
        points: list[int],
    ) -> None:
        dtype, grid_type = check_floats(*maps, weights), check_floats(*grids)
        if dtype is None or grid_type is None:
            raise ValueError("its type is not known")
        self._editor, self._facts, self._real = editor, editor.facts, grid_type.numpy().type
        self._count = sum(points)
        self._sides = [self._facts.shape(x)[2:] for x in maps]
        self._references: ir.Value | None = None
        self._may_refer = grid_type == dtype
        self.heads = 1
        self.settings: dict[str, Any] = {"points": points}
        shapes = self._shapes(maps)
        value = self._value(maps, shapes, grids[0])
        locations = self._locations(grids)
        # The TorchScript exporter can widen them, and then the runtime refuses the stock file.
        if grid_type != dtype:
            locations = editor.add("Cast", locations, to=dtype)
        self.values = [value, shapes, locations, self._weights(weights), self._references]

    def _shapes(self, maps: list[ir.Value]) -> ir.Value:
        add, rows = self._editor.add, []
        if all(isinstance(size, int) for sides in self._sides for size in sides):
            return self._editor.constant(self._sides)
        for x in maps:
            # Asking the map itself would keep alive the nodes that make it.
            source = None
            if reshape := made_by(x, "Reshape"):
                with suppress(ValueError):
                    if not {0, -1} & set(self._facts.elements(operand(reshape, 1))[2:]):
                        source = operand(reshape, 1)
            rows.append(add("Gather", source or add("Shape", x), [[2, 3]]))
        return add("Concat", *rows, axis=0)

    def _trails(self, values: list[ir.Value], letters: str) -> list[list[View]]:
        views = (View.of(value, letters, self._facts.shape(value)) for value in values)
        return [list(layouts.earlier(view, self._facts)) for view in views]

    def _in_order(self, views: Sequence[View], letters: str) -> Iterator[tuple[View, int, int]]:
        for view in views:
            if found := layouts.heads_and_images(view, letters):
                yield view, *found

    def _taken(self, views: Sequence[View], letters: str, *sizes: Size) -> ir.Value | None:
        """The earliest of the views that is [images, q, heads, *sizes] but for a reshape."""
        for view, heads, images in self._in_order(views[::-1], letters):
            if heads == self.heads:
                return self._editor.add("Reshape", view.value, [images, -1, heads, *sizes])
        return None

    def _transposed(self, value: ir.Value, *sizes: int) -> ir.Value:
        """From [b, q, *sizes] to [images, q, heads, *sizes]."""
        add = self._editor.add
        value = add("Reshape", value, [0, 1, -1, *sizes])
        value = add("Reshape", value, [-1, self.heads, 0, *sizes])
        return add("Transpose", value, perm=[0, 2, 1, *range(3, 3 + len(sizes))])

    def _value(self, maps: list[ir.Value], shapes: ir.Value, grid: ir.Value) -> ir.Value:
        facts, add = self._facts, self._editor.add
        channels = facts.shape(maps[0])[1]
        trails = self._trails(maps, "bdpp")
        views, is_whole = trails[0] if len(maps) == 1 else [], True
        if source := layouts.common_source([trail[-1] for trail in trails], "p", facts):
            views, is_whole = list(layouts.earlier(source[0], facts)), source[1]
        if found := next(self._in_order(views[::-1], "pd"), None):
            view, self.heads, images = found
            value = add("Reshape", view.value, [images, -1, self.heads, channels])
            if is_whole:
                return value
            pixels = add("Mul", *(add("Gather", shapes, k, axis=1) for k in (0, 1)))
            return add("Slice", value, [0], add("ReduceSum", pixels), [1])

        samples = product([facts.shape(grid)[1], self._count])
        pixels_in_all = facts.symbols.sum(map(product, self._sides))
        if not (
            isinstance(samples, int) and isinstance(pixels_in_all, int) and samples >= pixels_in_all
        ):
            raise ValueError(
                "its maps would have to be transposed, which might cost more than it saves"
            )
        joined = add("Concat", *(add("Reshape", x, [0, 0, -1]) for x in maps), axis=2)
        return add("Reshape", add("Transpose", joined, perm=[0, 2, 1]), [0, 0, 1, channels])

    def _offsets(self, views: list[View]) -> ir.Value:
        """For references + offsets / (width, height), which the runtime broadcasts slowly."""
        facts, add = self._facts, self._editor.add
        ((view, heads, _),) = self._in_order(views, "qkc")
        levels, points = len(self._sides), self.settings["points"]
        total = made_by(view.value, "Add")
        scaled = made_by(operand(total, 1), "Div") if total else None
        if total is None or scaled is None:
            raise ValueError("they are computed in another way")
        references, offsets, sizes = operand(total), operand(scaled), operand(scaled, 1)
        wanted = heads, levels, points[0], 2
        if not (
            self._may_refer
            and heads == self.heads
            and len(set(points)) == 1
            and facts.shape(view.value)[2:] == facts.shape(offsets)[2:] == wanted
            and view.starts_with("bq")
            and facts.shape(references)[2:] in [(1, 1, 1, 2), (1, levels, 1, 2)]
            and facts.shape(sizes)[-3:] == (levels, 1, 2)
            and len(facts.shape(sizes)) <= 6
            and facts.elements(sizes).ravel().tolist()
            == [s for own in self._sides for s in own[::-1]]
        ):
            raise ValueError("they have other shapes")
        # Either may have been broadcast over the images or the queries.
        if facts.shape(offsets) != facts.shape(view.value):
            offsets = add("Expand", offsets, add("Shape", references))
        leading = add("Slice", add("Shape", offsets), [0], [2])
        references = add("Expand", references, add("Concat", leading, [1] * 4, axis=0))
        self._references = add("Reshape", references, [0, 0, facts.shape(operand(total))[3], 2])
        return add("Reshape", offsets, [0, 0, heads, self._count, 2])

    def _locations(self, grids: list[ir.Value]) -> ir.Value:
        facts, add = self._facts, self._editor.add
        trails = self._trails(grids, "bqkc")
        views = trails[0] if len(grids) == 1 else []
        source = layouts.common_source([trail[-1] for trail in trails], "k", facts)
        if source and source[1]:
            views = list(layouts.earlier(source[0], facts))
        halved = _before_scaling(views[-1], facts) if views else None
        unscaled = list(layouts.earlier(halved, facts))
        with suppress(ValueError):
            return self._offsets(unscaled[-1:])
        if found := self._taken(unscaled, "qkc", self._count, 2):
            return found
        grid = self._taken(views, "qkc", self._count, 2)
        grid = grid or self._transposed(add("Concat", *grids, axis=2), self._count, 2)
        return add("Mul", add("Add", grid, self._real(1)), self._real(0.5))

    def _weights(self, weights: ir.Value) -> ir.Value:
        facts = self._facts
        (views,) = self._trails([weights], "b.qk")
        if softmax := made_by(views[-1].value, "Softmax"):
            last, rank = views[-1], len(views[-1].layout)
            default = -1 if self._editor.opset >= 13 else 1
            own = [factor for factor in last.factors if factor.letter == "k"]
            if attribute(softmax, "axis", default) in (-1, rank - 1) and last.layout[-1] == own:
                logits = list(layouts.earlier(last._replace(value=operand(softmax)), facts))
                if found := self._taken(logits, "qk", self._count):
                    self.settings["softmax"] = 1
                    return found
        return self._taken(views, "qk", self._count) or self._transposed(weights, self._count)
