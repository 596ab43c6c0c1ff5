"""A Loop that appends a row to a tensor in each round gets the rows as a scan output.

rows = start; each round: rows = Concat(rows, row)  ->  each round: yield row

The first form copies all the earlier rows each time. Mask R-CNN pastes its masks in this way.
"""

from functools import partial

import onnx_ir as ir

from ..editor import Editor, Match, Rule
from ..nodes import attribute, made_by, operand


def _yield_rows(loop: ir.Node, index: int, editor: Editor) -> None:
    body, start = attribute(loop, "body"), operand(loop, 2 + index)
    grown, shape = body.outputs[1 + index], editor.facts.shape(start)
    row = operand(grown.producer(), 1)
    body.outputs.append(editor.add("Identity", row))
    body.outputs[-1].dtype = row.dtype
    # The tensor now goes round unchanged, which keeps the loop's inputs as they are.
    editor.replace(grown, editor.add("Identity", body.inputs[2 + index]))
    loop.resize_outputs(len(loop.outputs) + 1)
    rows = loop.outputs[-1]
    rows.name = editor.value().name

    # With no rounds, the runtime knows nothing of a row's shape.
    sides = editor.add("Slice", editor.add("Shape", start), [1], [len(shape)])
    count = editor.add("Slice", editor.add("Shape", rows), [0], [1])
    joined = editor.add("Reshape", rows, editor.add("Concat", count, sides, axis=0))
    if shape[0] != 0:
        joined = editor.add("Concat", start, joined, axis=0)
    editor.replace(loop.outputs[index], joined, after=True)


def _rewrite(loop: ir.Node, indices: list[int], editor: Editor) -> str:
    if editor.opset < 11:
        raise ValueError("its opset is older than 11")
    for index in indices:
        row = operand(attribute(loop, "body").outputs[1 + index].producer(), 1)
        start, shape = editor.facts.shape(operand(loop, 2 + index)), editor.facts.shape(row)
        if shape[:1] != (1,) or len(start) != len(shape) or row.dtype is None:
            raise ValueError("a round is not known to append exactly one row")
    for index in indices:
        _yield_rows(loop, index, editor)
    return "now yields its rows, and does not copy them in each round"


def _only_grows(body: ir.Graph, carried: ir.Value, grown: ir.Value) -> bool:
    concat = made_by(grown, "Concat")
    if concat is None or attribute(concat, "axis") != 0 or len(concat.inputs) != 2:
        return False
    is_private = not grown.uses() and list(body.outputs).count(grown) == 1
    return is_private and list(carried.uses()) == [(concat, 0)] and not carried.is_graph_output()


def _match(loop: ir.Node) -> Match | None:
    body = attribute(loop, "body")
    pairs = zip(body.inputs[2:], body.outputs[1:], strict=False) if body else ()
    indices = [index for index, pair in enumerate(pairs) if _only_grows(body, *pair)]
    return Match([loop], partial(_rewrite, loop, indices)) if indices else None


RULE = Rule(("Loop",), _match)
