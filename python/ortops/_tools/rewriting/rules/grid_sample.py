"""GridSample(X, grid) -> grid_sampler(X, grid)"""

import onnx_ir as ir

from ..editor import Editor, check_floats, node_rule
from ..nodes import attribute, operand, operator

_INTERPOLATIONS = {"bilinear": 0, "linear": 0, "nearest": 1, "bicubic": 2, "cubic": 2}
_PADDINGS = {"zeros": 0, "border": 1, "reflection": 2}


def settings_of(node: ir.Node) -> dict[str, int]:
    """As grid_sampler names them, for that node or the standard one."""
    if operator(node) != "GridSample":
        names = "interpolation_mode", "padding_mode", "align_corners"
        return {name: attribute(node, name) for name in names}
    return {
        "interpolation_mode": _INTERPOLATIONS.get(attribute(node, "mode", "linear"), -1),
        "padding_mode": _PADDINGS.get(attribute(node, "padding_mode", "zeros"), -1),
        "align_corners": attribute(node, "align_corners", 0),
    }


def _build(node: ir.Node, editor: Editor) -> ir.Value:
    x, grid = operand(node, 0), operand(node, 1)
    check_floats(x, grid)
    # Other ranks came with opset 20.
    if editor.opset >= 20 and len(editor.facts.shape(grid if x.shape is None else x)) != 4:
        raise ValueError("its grid is not two-dimensional")
    settings = settings_of(node)
    if settings["interpolation_mode"] == _INTERPOLATIONS["nearest"]:
        settings["onnx_nearest"] = 1
    return editor.add_ours("grid_sampler", x, grid, **settings)


RULE = node_rule("GridSample", _build)
