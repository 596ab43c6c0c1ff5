"""RoiAlign(X, boxes, images) -> MMCVRoiAlign(X, Concat(images, boxes))"""

from typing import Any

import onnx_ir as ir

from ..editor import Editor, check_floats, node_rule
from ..nodes import attribute, operand


def settings_of(node: ir.Node, opset: int) -> dict[str, Any]:
    """As MMCVRoiAlign names them."""
    if attribute(node, "mode", "avg") != "avg":
        raise ValueError(
            "its mode is not avg; ONNX's max compares weighted corners, and ours samples"
        )
    default = "half_pixel" if opset >= 16 else "output_half_pixel"
    return {
        "output_height": attribute(node, "output_height", 1),
        "output_width": attribute(node, "output_width", 1),
        "spatial_scale": attribute(node, "spatial_scale", 1.0),
        "sampling_ratio": attribute(node, "sampling_ratio", 0),
        "aligned": int(attribute(node, "coordinate_transformation_mode", default) == "half_pixel"),
    }


def _build(node: ir.Node, editor: Editor) -> ir.Value:
    x, boxes, images = (operand(node, index) for index in range(3))
    dtype, settings = check_floats(x, boxes), settings_of(node, editor.opset)
    if dtype == ir.DataType.FLOAT16:
        # float16 cannot count the images past 2048.
        dtype = ir.DataType.FLOAT
        boxes = editor.add("Cast", boxes, to=dtype)
    if dtype:
        column = editor.add("Cast", images, to=dtype)
    elif editor.opset >= 15:
        column = editor.add("CastLike", images, boxes)
    else:
        raise ValueError("its input is not known to be float16, float32 or float64")
    rois = editor.add("Concat", editor.add("Flatten", column, axis=1), boxes, axis=1)
    return editor.add_ours("MMCVRoiAlign", x, rois, **settings, mode="avg")


RULE = node_rule("RoiAlign", _build)
