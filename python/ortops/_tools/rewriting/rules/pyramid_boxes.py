"""Finds which boxes the RoI node of one level takes: the rows of `rois` that a mask selects."""

from dataclasses import dataclass, replace

import onnx_ir as ir

from ..facts import Facts
from ..nodes import attribute, before_reshapes, made_by, only_reshapes, operand, operator

ROTATED = "ours::MMCVRoIAlignRotated"


@dataclass(frozen=True)
class Boxes:
    rois: ir.Value
    mask: ir.Value
    columns: tuple[int, ...]
    shift: float = 0  # What has been added to each.


def _keeps_the_list(node: ir.Node, facts: Facts) -> bool:
    if operator(node) not in ("Slice", "Gather", "Transpose"):
        return only_reshapes(node)
    shape = facts.shape(operand(node))
    if node.op_type == "Slice":
        return facts.shape(node.outputs[0]) == shape
    if node.op_type == "Gather":
        return shape[attribute(node, "axis", 0)] == 1 and facts.number(operand(node, 1)) == 0
    return sum(size != 1 for size in shape) <= 1


def mask_of(indices: ir.Value, facts: Facts) -> ir.Value:
    """That whose true positions these are, in order."""
    while (node := indices.producer()) is not None and _keeps_the_list(node, facts):
        indices = operand(node)
    found = made_by(indices, "NonZero")
    if not found or len(facts.shape(operand(found))) != 1:
        raise ValueError("its rows are not chosen by a mask")
    return operand(found)


def _takes_rows(node: ir.Node) -> bool:
    along_rows = attribute(node, "axis", 0) in (0, -2)
    return operator(node) == "GatherND" or (operator(node) == "Gather" and along_rows)


def _after(node: ir.Node, found: Boxes, facts: Facts) -> Boxes:
    before, after = facts.shape(operand(node)), facts.shape(node.outputs[0])
    if only_reshapes(node) and (before == after or len(found.columns) == 1):
        return found
    if node.op_type in ("Add", "Sub") and (number := facts.number(operand(node, 1))) is not None:
        return replace(found, shift=found.shift + (number if node.op_type == "Add" else -number))
    if node.op_type == "Gather" and len(before) == 2:
        chosen = facts.elements(operand(node, 1)).ravel().tolist()
        if all(index in range(len(found.columns)) for index in chosen):
            return replace(found, columns=tuple(found.columns[index] for index in chosen))
    if node.op_type == "Slice" and len(before) == 2 and after[0] == before[0]:
        start, end = facts.cuts(node).get(1, (0, before[1]))
        if isinstance(start, int) and isinstance(end, int):
            return replace(found, columns=found.columns[start:end])
    raise ValueError("its boxes are changed after they are chosen")


def _traced(value: ir.Value, width: int, facts: Facts) -> Boxes:
    steps = []
    while (node := value.producer()) is not None and not _takes_rows(node):
        if operator(node) not in ("Gather", "Slice", "Add", "Sub") and not only_reshapes(node):
            break
        steps.append(node)
        value = operand(node)
    if (
        node is None
        or not _takes_rows(node)
        or facts.shape(operand(node))[1:] != (width,)
        or facts.shape(value)[1:] != (width,)
    ):
        raise ValueError("its boxes are not rows of one tensor")
    found = Boxes(operand(node), mask_of(operand(node, 1), facts), tuple(range(width)))
    for step in reversed(steps):
        found = _after(step, found, facts)
    return found


def boxes_of(pooler: ir.Node, facts: Facts) -> Boxes:
    """Only those of a RoiAlign may have a shift, which leaves out the batch index."""
    width = 6 if operator(pooler) == ROTATED else 5
    boxes = _traced(operand(pooler, 1), width, facts)
    if operator(pooler) == "RoiAlign":
        cast = made_by(before_reshapes(operand(pooler, 2))[0], "Cast")
        images = _traced(operand(cast), width, facts) if cast else None
        if images != Boxes(boxes.rois, boxes.mask, (0,)):
            raise ValueError("its batch indices are not the first column of its boxes")
        boxes = replace(boxes, columns=(0, *boxes.columns))
    elif boxes.shift:
        raise ValueError("its boxes are changed after they are chosen")
    if boxes.columns != tuple(range(width)):
        raise ValueError("it takes other columns of its boxes")
    return boxes
