"""MaxRoiPool(X, rois) -> RoIPool(X, rois)"""

import onnx_ir as ir

from ..editor import Editor, check_floats, node_rule
from ..nodes import attribute, operand


def _build(node: ir.Node, editor: Editor) -> ir.Value:
    inputs = operand(node, 0), operand(node, 1)
    check_floats(*inputs)
    height, width = attribute(node, "pooled_shape", (0, 0))
    scale = attribute(node, "spatial_scale", 1.0)
    return editor.add_ours("RoIPool", *inputs, pooled_h=height, pooled_w=width, spatial_scale=scale)


# The runtime has only a CPU kernel for it.
RULE = node_rule("MaxRoiPool", _build, suits_cuda=True)
