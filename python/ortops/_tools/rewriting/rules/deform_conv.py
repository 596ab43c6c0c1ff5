"""DeformConv(X, W, offset, B, mask) -> MMCVModulatedDeformConv2d(X, offset, mask, W, B)

With no mask it is MMCVDeformConv2d(X, offset, W) + B.
"""

import onnx_ir as ir

from ..editor import Editor, check_floats, node_rule
from ..nodes import attribute, operand, optional


def _build(node: ir.Node, editor: Editor) -> ir.Value:
    x, weights, offsets = (operand(node, index) for index in range(3))
    bias, mask = optional(node, 3), optional(node, 4)
    check_floats(x, weights, offsets)
    if len(editor.facts.shape(weights)) != 4:
        raise ValueError("it is not two-dimensional")
    pads = list(attribute(node, "pads", [0] * 4))
    if pads[:2] != pads[2:]:
        raise ValueError("its padding is uneven")
    settings = {
        "stride": list(attribute(node, "strides", [1, 1])),
        "padding": pads[:2],
        "dilation": list(attribute(node, "dilations", [1, 1])),
        "groups": attribute(node, "group", 1),
        "deform_groups": attribute(node, "offset_group", 1),
    }
    if mask is not None:
        inputs = x, offsets, mask, weights, bias
        return editor.add_ours("MMCVModulatedDeformConv2d", *inputs, **settings)
    y = editor.add_ours("MMCVDeformConv2d", x, offsets, weights, **settings)
    return y if bias is None else editor.add("Add", y, editor.add("Reshape", bias, [-1, 1, 1]))


RULE = node_rule("DeformConv", _build)
