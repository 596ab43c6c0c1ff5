"""Our nodes in standard operators, for `lower`.

A form takes the node's inputs, in float32 or float64, and its attributes by name. It returns the
outputs, or raises ValueError with the reason why it cannot.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import onnx_ir as ir

from ortops._node import Node
from ortops._schema import AttributeType, Port, Schema, describe
from ortops._tools.schemas import infer_types

from ..editor import Editor, Match, Rule, is_used
from ..nodes import operand
from . import aligners, attention, convolution, grids, pyramids, scans, suppression, windows
from .tensors import DOUBLE, FLOAT, Tensor, recording

FORMS: dict[str, Callable[..., list[Tensor]]] = {
    "MMCVCornerPool": scans.corner_pool,
    "cummax": scans.cummax,
    "cummin": scans.cummin,
    "RoIPool": windows.roi_pool,
    "PSRoIPool": windows.ps_roi_pool,
    "RRoIAlign": aligners.rroi_align,
    "DeformablePSROIPool": aligners.deformable_psroi_pool,
    "PSRoIAlign": aligners.ps_roi_align,
    "MMCVRoiAlign": aligners.roi_align,
    "MMCVRoIAlignRotated": aligners.roi_align,
    "MMCVDeformRoIPool": aligners.deform_roi_pool,
    "MMCVRotatedFeatureAlign": aligners.rotated_feature_align,
    "MultiScaleRoIAlign": pyramids.multi_scale_roi_align,
    "MultiScaleRoIAlignRotated": pyramids.multi_scale_roi_align_rotated,
    "RoIAlignByLevel": pyramids.by_level,
    "RoIAlignRotatedByLevel": pyramids.by_level,
    "MMCVMultiScaleDeformableAttention": attention.mmcv_attention,
    "DeformableAttention": attention.deformable_attention,
    "MMCVDeformConv2d": convolution.deform_conv,
    "MMCVModulatedDeformConv2d": convolution.modulated_deform_conv,
    "grid_sampler": grids.grid_sampler,
    "StandardNMS": suppression.standard_nms,
    "NonMaxSuppression": suppression.nms,
    "BatchedNMS": suppression.batched_nms,
    "NMSMatch": suppression.nms_match,
}

_ROTATED = "no standard operator finds the overlap of rotated boxes"
_SOFT = "no standard operator lowers the scores of overlapping boxes"
REASONS = {
    "NMSRotated": _ROTATED,
    "BatchedNMSRotated": _ROTATED,
    "SoftNonMaxSuppression": _SOFT,
    "BatchedSoftNMS": _SOFT,
}


def _settings(schema: Schema, given: dict[str, Any]) -> dict[str, Any]:
    """Each attribute under its first name, in its declared type."""
    settings = {}
    for own in schema.attributes:
        value = next((given[name] for name in own.spellings if name in given), own.default)
        if isinstance(value, int | float) and own.type == AttributeType.INTS:
            value = [value] * 2
        elif isinstance(value, float) and own.type == AttributeType.INT:
            value = int(value)
        settings[own.name] = tuple(value) if isinstance(value, list) else value
    return settings


def _widened(value: ir.Value | None, port: Port, real: ir.DataType) -> Tensor | None:
    if value is None:
        return None
    dtype = (value.dtype or ir.DataType(port.dtypes[0])) if port.type == "listed" else real
    return Tensor(value).to(FLOAT if dtype == ir.DataType.FLOAT16 else dtype)


def _lower(node: ir.Node, editor: Editor) -> str:
    schema = describe().schemas[node.op_type]
    if schema.name in REASONS:
        raise ValueError(f"{REASONS[schema.name]}; end the model before it, and suppress outside")
    given = {name: own.value for name, own in node.attributes.items()}
    used = {index: own for index, own in enumerate(node.outputs) if is_used(own)}
    # This raises the reason if the library would refuse the node.
    infer_types(
        Node(schema.name, given, max(used, default=0) + 1),
        [None if own is None else ir.serde.serialize_value(own).type for own in node.inputs],
    )
    ports = [schema.input(index) for index in range(len(node.inputs))]
    features = operand(node, [port.type for port in ports].index("feature"))
    if features.dtype is None and editor.opset < 15:
        raise ValueError("the type of its input is not known; declare it in the graph's value_info")
    with recording(editor.opset, editor.value) as nodes:
        real = DOUBLE if features.dtype == DOUBLE else FLOAT
        inputs = [_widened(*pair, real) for pair in zip(node.inputs, ports, strict=True)]
        results = FORMS[schema.name](*inputs, **_settings(schema, given))
        for index in used:
            if index >= len(results):
                name = schema.outputs[index].name
                raise ValueError(f"no standard operator gives its {name}; export it without them")
            if schema.outputs[index].type == "feature":
                results[index] = results[index].like(Tensor(features))
    editor.waiting += nodes
    editor.replace_all({old: results[index].value for index, old in used.items()}, node)
    return "now standard operators"


RULE = Rule(
    tuple(f"ours::{name}" for name in describe().schemas),
    lambda node: Match([node], partial(_lower, node)),
)
