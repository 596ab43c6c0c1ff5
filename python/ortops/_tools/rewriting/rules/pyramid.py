"""The RoI nodes of a feature pyramid, with their selection and merging, become one node.

y = zeros
for each level:                                     levels = none
    rows = NonZero(mask)                     ->     for each level: levels = Where(mask, k, levels)
    y[rows] = RoiAlign(map, rois[rows])             y = RoIAlignByLevel(rois, levels, *maps)
"""

from functools import partial
from typing import Any

import numpy as np
import onnx_ir as ir

from ortops._node import Node
from ortops._schema import describe

from ..editor import Editor, Match, Rule, check_floats
from ..facts import Facts
from ..nodes import attribute, before_reshapes, made_by, operand, operator
from . import roi_align
from .pyramid_boxes import ROTATED, Boxes, boxes_of, mask_of

_SCATTERS = "ScatterND", "ScatterElements", "Scatter"
_POOLERS = "RoiAlign", "ours::MMCVRoiAlign", ROTATED


def _check_scatter(scatter: ir.Node, pooler: ir.Node, mask: ir.Value, facts: Facts) -> None:
    indices, pooled = operand(scatter, 1), facts.shape(pooler.outputs[0])
    overwrites = attribute(scatter, "reduction", "none") == "none"
    if not overwrites or attribute(scatter, "axis", 0) not in (0, -4):
        raise ValueError("it scatters along another axis, or does not overwrite")
    fits = facts.shape(operand(scatter, 2)) == pooled
    if scatter.op_type != "ScatterND":
        expansion = made_by(indices, "Expand")
        fits = fits and expansion is not None and facts.shape(indices) == pooled
        indices = operand(expansion) if expansion else indices
    fits = fits and facts.shape(indices)[1:] == (1,) * (1 if scatter.op_type == "ScatterND" else 3)
    if not fits or mask_of(indices, facts) is not mask:
        raise ValueError("its results do not go back to the rows that they came from")


def _is_zeros(value: ir.Value, editor: Editor) -> bool:
    value = before_reshapes(value)[0]
    while node := made_by(value, "Expand", "Cast"):
        value = before_reshapes(operand(node))[0]
    if node := made_by(value, "ConstantOfShape"):
        return "value" not in node.attributes or not attribute(node, "value").numpy().any()
    if node := made_by(value, "Mul"):
        return any(editor.facts.number(operand(node, index)) == 0 for index in (0, 1))
    return (stored := editor.read(value)) is not None and not stored.any()


def _check_start(
    start: ir.Value, poolers: list[ir.Node], boxes: list[Boxes], editor: Editor
) -> None:
    facts, padded = editor.facts, made_by(start, "Concat")
    parts = [operand(padded, k) for k in range(len(padded.inputs))] if padded else [start]
    if not all(_is_zeros(part, editor) for part in parts):
        raise ValueError("it does not start from zeros")
    rows, *sides = facts.shape(start)
    if {facts.shape(value)[0] for own in boxes for value in (own.rois, own.mask)} != {rows}:
        raise ValueError("its masks, boxes and results are not known to have the same rows")
    if any(list(facts.shape(node.outputs[0])[1:]) != sides for node in poolers):
        raise ValueError("its levels are not known to fill whole rows")
    batches = {facts.shape(operand(node))[0] for node in poolers}
    if sum(isinstance(batch, int) for batch in batches) > 1:
        raise ValueError("its maps have different numbers of images")


def _levels(boxes: list[Boxes], editor: Editor) -> ir.Value:
    """The last level that takes a row has it, as the last scatter wins. The others have none."""
    levels = editor.constant(len(boxes))
    for level, own in enumerate(boxes):
        is_bool = own.mask.dtype == ir.DataType.BOOL
        mask = own.mask if is_bool else editor.add("Cast", own.mask, to=ir.DataType.BOOL)
        levels = editor.add("Where", mask, level, levels)
    return levels


def _shifted(boxes: list[Boxes], levels: ir.Value, editor: Editor) -> ir.Value:
    """Before opset 16, RoiAlign has no half-pixel mode, so mmdeploy moves each level's boxes."""
    rois = boxes[0].rois
    if not any(own.shift for own in boxes):
        return rois
    if rois.dtype is None:
        raise ValueError("its type is not known")
    rows = np.array([[0, *[own.shift] * 4] for own in boxes] + [[0] * 5], rois.dtype.numpy())
    return editor.add("Add", rois, editor.add("Gather", rows, levels))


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
    boxes = [boxes_of(node, facts) for node in poolers]
    maps = [operand(node) for node in poolers]
    check_floats(*maps)
    if any(own.rois is not boxes[0].rois for own in boxes):
        raise ValueError("its levels choose from different boxes")
    for scatter, pooler, own in zip(scatters, poolers, boxes, strict=True):
        _check_scatter(scatter, pooler, own.mask, facts)
    _check_start(operand(scatters[0]), poolers, boxes, editor)

    levels = _levels(boxes, editor)
    op = "RoIAlignRotatedByLevel" if operator(poolers[0]) == ROTATED else "RoIAlignByLevel"
    inputs = _shifted(boxes, levels, editor), levels, *maps
    editor.replace(result, editor.add_ours(op, *inputs, spatial_scales=scales, **settings[0]))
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
