"""A weighted sum of GridSamples becomes deformable attention.

ReduceSum(Concat(GridSample(map, grid) for each level) * weights)  ->  DeformableAttention(...)

There, the batch axis b counts both images and heads. The maps are [b, d, h, w], the grids
[b, q, k, 2], the weights [b, 1, q, k] and the sum [b, d, q]. attention_inputs.py finds the tensors
that these were cut and transposed from.
"""

from contextlib import suppress
from functools import partial

import onnx_ir as ir

from .. import layouts
from ..editor import Editor, Match, Rule
from ..facts import Facts, Shape
from ..layouts import View
from ..nodes import attribute, before_reshapes, made_by, operand
from ..sizes import Size, can_be_one, product
from . import attention_inputs, grid_sample

_SAMPLERS = "GridSample", "ours::grid_sampler"


def _is_reshape_to(shape: Shape, wanted: Shape) -> bool:
    """The number of elements is the same, which settles one size."""
    return (
        len(shape) == len(wanted) and sum(a != b for a, b in zip(shape, wanted, strict=True)) <= 1
    )


def _is_not_broadcast(a: Size, b: Size) -> bool:
    return a == b or not (can_be_one(a) or can_be_one(b))


def _check_sum(
    total: ir.Node, samples: ir.Value, weights: ir.Value, samplers: list[ir.Node], facts: Facts
) -> list[int]:
    """Returns the points of each level."""
    for node in samplers:
        if any(grid_sample.settings_of(node).values()):
            raise ValueError("a GridSample is not bilinear, with zeros around and no align_corners")
    shapes = [facts.shape(node.outputs[0]) for node in samplers]
    if any(len(shape) != 4 for shape in shapes):
        raise ValueError("a grid is not two-dimensional")
    points = [shape[3] for shape in shapes if isinstance(shape[3], int)]
    if len(points) < len(shapes) or not isinstance(shapes[0][1], int):
        raise ValueError("its numbers of points and channels are not fixed")

    joined = before_reshapes(samples)[0]
    is_sum = facts.integers(total, "axes", 1) in ([-1], [3])
    if concat := made_by(joined, "Concat"):
        parts = [facts.shape(operand(concat, index)) for index in range(len(samplers))]
        is_sum &= attribute(concat, "axis") in (3, 3 - len(parts[0]))
        is_sum &= all(part[:3] == shape[:3] for part, shape in zip(parts, shapes, strict=True))
    shape = facts.shape(samples)
    if not is_sum or not _is_reshape_to(shape, (*facts.shape(joined)[:3], sum(points))):
        raise ValueError("it joins or sums along another axis")
    given = facts.shape(weights)
    if len(given) != 4 or given[1] != 1:
        raise ValueError("its weights are not one for each point")
    if not all(_is_not_broadcast(given[axis], shape[axis]) for axis in (0, 2, 3)):
        raise ValueError("its weights may be broadcast")
    return points


def _is_as_ours(view: View, heads: int, facts: Facts) -> bool:
    """Whether it is [images, q, heads * d]."""
    found = layouts.heads_and_images(view, "qd")
    if not found or found[0] != heads or len(view.layout) != 3:
        return False
    last = product([heads, *(factor.size for factor in view.factors if factor.letter == "d")])
    return view.starts_with("bq") and facts.shape(view.value)[2] == last


def _last_absorbed(
    total: ir.Value, core: list[ir.Node], heads: int, editor: Editor
) -> ir.Value | None:
    """What the sum is transposed to, if that is what our node gives."""
    shape = editor.facts.shape(total)
    for view in layouts.later(View.of(total, "bdqk"[: len(shape)], shape), editor.facts):
        core = [*core, *filter(None, [view.value.producer()])]
        if _is_as_ours(view, heads, editor.facts):
            with suppress(ValueError):
                editor.check_private(core, view.value)
                return view.value
    return None


def _fuse(
    total: ir.Node, samples: ir.Value, weights: ir.Value, samplers: list[ir.Node], editor: Editor
) -> str:
    facts, result = editor.facts, total.outputs[0]
    joined, core = before_reshapes(samples)
    if concat := made_by(joined, "Concat"):
        for index in range(len(samplers)):
            core += before_reshapes(operand(concat, index))[1]
    core += filter(None, [*samplers, concat, operand(total).producer()])
    editor.check_private(core, result)
    points = _check_sum(total, samples, weights, samplers, facts)
    maps, grids = ([operand(node, index) for node in samplers] for index in (0, 1))

    inputs = attention_inputs.Inputs(editor, maps, grids, weights, points)
    attended = editor.add_ours("DeformableAttention", *inputs.values, **inputs.settings)
    if absorbed := _last_absorbed(result, core, inputs.heads, editor):
        editor.replace(absorbed, attended)
    else:
        shape = [-1, facts.shape(maps[0])[1], 0, 1][: len(facts.shape(result))]
        moved = editor.add("Transpose", attended, perm=[0, 2, 1])
        editor.replace(result, editor.add("Reshape", moved, shape))
    return "now part of ortops::DeformableAttention"


def _samplers_of(samples: ir.Value) -> list[ir.Node]:
    joined = before_reshapes(samples)[0]
    concat = made_by(joined, "Concat")
    parts = [operand(concat, k) for k in range(len(concat.inputs))] if concat else [joined]
    found = [made_by(before_reshapes(part)[0], *_SAMPLERS) for part in parts]
    return [] if None in found else list(filter(None, found))


def _match(total: ir.Node) -> Match | None:
    if weighted := made_by(operand(total), "Mul"):
        for index in (0, 1):
            samples, weights = operand(weighted, index), operand(weighted, 1 - index)
            if samplers := _samplers_of(samples):
                return Match(samplers, partial(_fuse, total, samples, weights, samplers))
    return None


RULE = Rule(("ReduceSum",), _match, "weighted sum")
