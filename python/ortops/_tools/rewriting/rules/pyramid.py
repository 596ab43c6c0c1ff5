"""The RoI nodes of a feature pyramid, with their selection and merging, become one node.

y = zeros
for each level:                                     levels = -1
    rows = NonZero(mask)                     ->     for each level: levels = Where(mask, k, levels)
    y[rows] = RoiAlign(map, rois[rows])             y = RoIAlignByLevel(rois, levels, *maps)
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import onnx_ir as ir

from ortops._node import Node
from ortops._schema import describe

from ..editor import Editor, Match, Rule, check_floats
from ..facts import Facts
from ..nodes import attribute, before_reshapes, made_by, only_reshapes, operand, operator
from . import roi_align

_SCATTERS = "ScatterND", "ScatterElements", "Scatter"
_ROTATED = "ours::MMCVRoIAlignRotated"
_POOLERS = "RoiAlign", "ours::MMCVRoiAlign", _ROTATED


def _selecting(indices: ir.Value, facts: Facts) -> ir.Value:
    """The mask whose true positions these are, in order."""
    while not (found := made_by(indices, "NonZero")):
        node = indices.producer()
        if node is None:
            break
        shape = facts.shape(operand(node)) if node.inputs else ()
        is_whole = operator(node) == "Slice" and facts.shape(indices) == shape
        is_list = sum(size != 1 for size in shape) <= 1
        takes_all = operator(node) == "Gather" and shape[attribute(node, "axis", 0)] == 1
        takes_all = takes_all and facts.number(operand(node, 1)) == 0
        if not (
            only_reshapes(node)
            or is_whole
            or takes_all
            or (made_by(indices, "Transpose") and is_list)
        ):
            break
        indices = operand(node)
    if not found or len(facts.shape(operand(found))) != 1:
        raise ValueError("its rows are not chosen by a mask")
    return operand(found)


@dataclass(frozen=True)
class _Columns:
    """Those of the rows that a mask selects from `rois`, each less `shift`."""

    rois: ir.Value
    mask: ir.Value
    columns: tuple[int, ...]
    shift: float = 0


def _columns_of(value: ir.Value, facts: Facts) -> _Columns:
    steps = []
    while (node := value.producer()) is not None and node.inputs:
        if operator(node) == "GatherND" or (
            made_by(value, "Gather") and attribute(node, "axis", 0) in (0, -2)
        ):
            break
        steps.append(node)
        value = operand(node)
        if operator(node) not in ("Gather", "Slice", "Sub") and not only_reshapes(node):
            break
    if node is None or value.producer() is not node:
        raise ValueError("its boxes are not rows of one tensor")
    rois, indices = operand(node, 0), operand(node, 1)
    shape = facts.shape(value)
    is_rows = len(facts.shape(indices)) == 1 + (node.op_type == "GatherND")
    if len(shape) != 2 or len(facts.shape(rois)) != 2 or not is_rows or shape[1] not in (5, 6):
        raise ValueError("its boxes are not rows of one tensor")
    found = _Columns(rois, _selecting(indices, facts), tuple(range(5 if shape[1] == 5 else 6)))
    for step in reversed(steps):
        found = _after(step, found, facts)
    return found


def _after(node: ir.Node, found: _Columns, facts: Facts) -> _Columns:
    before, after = facts.shape(operand(node)), facts.shape(node.outputs[0])
    if only_reshapes(node) and (before == after or len(found.columns) == 1):
        return found
    if node.op_type == "Sub" and not found.shift and (shift := facts.number(operand(node, 1))):
        return replace(found, shift=shift)
    if node.op_type == "Gather" and len(before) == 2:
        chosen = facts.elements(operand(node, 1)).ravel().tolist()
        if all(index in range(len(found.columns)) for index in chosen):
            return replace(found, columns=tuple(found.columns[index] for index in chosen))
    if node.op_type == "Slice" and len(before) == 2 and after[0] == before[0]:
        start, end = facts.cuts(node).get(1, (0, before[1]))
        if isinstance(start, int) and isinstance(end, int):
            return replace(found, columns=found.columns[start:end])
    raise ValueError("its boxes are changed after they are chosen")


def _boxes_of(pooler: ir.Node, facts: Facts) -> _Columns:
    boxes = _columns_of(operand(pooler, 1), facts)
    width = 6 if operator(pooler) == _ROTATED else 5
    if operator(pooler) == "RoiAlign":
        cast = made_by(before_reshapes(operand(pooler, 2))[0], "Cast")
        to_integers = cast is not None and attribute(cast, "to") == ir.DataType.INT64
        images = _columns_of(operand(cast), facts) if cast and to_integers else None
        if images != _Columns(boxes.rois, boxes.mask, (0,)):
            raise ValueError("its batch indices are not the first column of its boxes")
        boxes = replace(boxes, columns=(0, *boxes.columns))
    elif boxes.shift:
        raise ValueError("its boxes are changed after they are chosen")
    if boxes.columns != tuple(range(width)) or facts.shape(boxes.rois)[1] != width:
        raise ValueError("it takes other columns of its boxes")
    return boxes


def _check_scatter(scatter: ir.Node, pooler: ir.Node, mask: ir.Value, facts: Facts) -> None:
    indices, pooled = operand(scatter, 1), facts.shape(pooler.outputs[0])
    if attribute(scatter, "reduction", "none") != "none" or attribute(scatter, "axis", 0) not in (
        0,
        -4,
    ):
        raise ValueError("it scatters along another axis, or does not overwrite")
    fits = facts.shape(operand(scatter, 2)) == pooled
    if scatter.op_type != "ScatterND":
        expansion = made_by(indices, "Expand")
        fits = fits and expansion is not None and facts.shape(indices) == pooled
        indices = operand(expansion) if expansion else indices
    fits = fits and facts.shape(indices)[1:] == (1,) * (1 if scatter.op_type == "ScatterND" else 3)
    if not fits or _selecting(indices, facts) is not mask:
        raise ValueError("its results do not go back to the rows that they came from")


def _is_zeros(value: ir.Value, editor: Editor) -> bool:
    while node := made_by(before_reshapes(value)[0], "Expand", "Cast"):
        value = operand(node)
    value = before_reshapes(value)[0]
    if node := made_by(value, "ConstantOfShape"):
        return "value" not in node.attributes or not attribute(node, "value").numpy().any()
    if node := made_by(value, "Mul"):
        return any(editor.facts.number(operand(node, index)) == 0 for index in (0, 1))
    return (stored := editor.read(value)) is not None and not stored.any()


def _settings_of(pooler: ir.Node, opset: int) -> dict[str, Any]:
    if operator(pooler) == "RoiAlign":
        given = roi_align.settings_of(pooler, opset)
    else:
        schema = describe().schemas[pooler.op_type]
        given = {
            item.name: attribute(pooler, name)
            for item in schema.attributes
            for name in item.spellings
            if name in pooler.attributes
        }
        Node(schema.name, given, 1)  # Raises the reason if one is missing.
    if given.get("mode", "avg") != "avg":
        raise ValueError("its mode is not avg")
    names = {"output_height": "pooled_h", "output_width": "pooled_w"}
    return {names.get(name, name): value for name, value in given.items() if name != "mode"}


def _fuse(scatters: list[ir.Node], poolers: list[ir.Node], editor: Editor) -> str:
    facts, result = editor.facts, scatters[-1].outputs[0]
    between = [own for node in scatters for own in before_reshapes(operand(node, 2))[1]]
    editor.check_private([*poolers, *between, *scatters], result)
    settings = [_settings_of(node, editor.opset) for node in poolers]
    scales = [own.pop("spatial_scale") for own in settings]
    if any(own != settings[0] for own in settings):
        raise ValueError("its levels have different settings")
    boxes = [_boxes_of(node, facts) for node in poolers]
    rois, maps = boxes[0].rois, [operand(node) for node in poolers]
    dtype = check_floats(*maps)
    if any(own.rois is not rois for own in boxes):
        raise ValueError("its levels choose from different boxes")
    for scatter, pooler, own in zip(scatters, poolers, boxes, strict=True):
        _check_scatter(scatter, pooler, own.mask, facts)

    start = operand(scatters[0])
    if not _is_zeros(start, editor):
        raise ValueError("it does not start from zeros")
    rows, *sides = facts.shape(start)
    if {facts.shape(value)[0] for value in [rois, *(own.mask for own in boxes)]} != {rows}:
        raise ValueError("its masks, boxes and results are not known to have the same rows")
    if any(list(facts.shape(node.outputs[0])[1:]) != sides for node in poolers):
        raise ValueError("its levels are not known to fill whole rows")

    def by_level(choices: list[Any], otherwise: Any) -> Any:
        for own, choice in zip(boxes, choices, strict=True):
            mask = own.mask
            if mask.dtype != ir.DataType.BOOL:
                mask = editor.add("Cast", mask, to=ir.DataType.BOOL)
            otherwise = editor.add("Where", mask, choice, otherwise)
        return otherwise

    # Before opset 16, RoiAlign has no half-pixel mode, so mmdeploy moves each level's boxes.
    if any(own.shift for own in boxes) and dtype:
        real = dtype.numpy().type
        shifts = by_level([real(own.shift) for own in boxes], real(0))
        shifts = editor.add(
            "Mul", editor.add("Flatten", shifts, axis=1), np.array([0, 1, 1, 1, 1], real)
        )
        rois = editor.add("Sub", rois, shifts)
    op = "RoIAlignRotatedByLevel" if operator(poolers[0]) == _ROTATED else "RoIAlignByLevel"
    levels = by_level(list(range(len(maps))), -1)
    editor.replace(
        result, editor.add_ours(op, rois, levels, *maps, spatial_scales=scales, **settings[0])
    )
    return f"now part of ortops::{op}"


def _pooler_of(scatter: ir.Node | None) -> ir.Node | None:
    if scatter is None or len(scatter.inputs) != 3:
        return None
    return made_by(before_reshapes(operand(scatter, 2))[0], *_POOLERS)


def _match(last: ir.Node) -> Match | None:
    if any(operator(node) in _SCATTERS and _pooler_of(node) for node in last.successors()):
        return None
    scatters: list[ir.Node] = []
    poolers: list[ir.Node] = []
    scatter: ir.Node | None = last
    while scatter is not None and (pooler := _pooler_of(scatter)):
        scatters.insert(0, scatter)
        poolers.insert(0, pooler)
        scatter = made_by(scatter.inputs[0], *_SCATTERS)
    return Match(poolers, partial(_fuse, scatters, poolers)) if poolers else None


RULE = Rule(_SCATTERS, _match, "pyramid")
