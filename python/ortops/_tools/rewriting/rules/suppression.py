"""NonMaxSuppression(boxes, scores, ...) -> StandardNMS(boxes, scores, ...)"""

import onnx_ir as ir

from ..editor import Editor, node_rule
from ..nodes import attribute, operand


def _build(node: ir.Node, editor: Editor) -> ir.Value:
    inputs = operand(node, 0), operand(node, 1), *node.inputs[2:]
    centred = attribute(node, "center_point_box", 0)
    return editor.add_ours("StandardNMS", *inputs, center_point_box=centred)


RULE = node_rule("NonMaxSuppression", _build)
