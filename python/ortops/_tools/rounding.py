"""Finds geometry that has been rounded on its way to a node."""

from collections import defaultdict
from collections.abc import Iterator

from onnx import ModelProto, TensorProto

from ortops._tools.geometry import Flow, geometry_inputs, reachable
from ortops._tools.graphs import Finding, Site

_HALVES = (TensorProto.FLOAT16, TensorProto.BFLOAT16)
_WIDE_STEPS = (TensorProto.INT16, TensorProto.UINT16)
_REALS = (0, TensorProto.FLOAT, TensorProto.DOUBLE, *_HALVES)


def _roundings(site: Site) -> Iterator[tuple[int, str]]:
    """The tensors around a node that hold rounded values, each after the type that rounded it."""
    node = site.node
    if node.op_type == "DequantizeLinear":
        for steps, name in zip(node.input, node.output, strict=False):
            if site.dtype(steps) != TensorProto.INT32:
                yield site.dtype(steps) or TensorProto.INT8, name
    for name in (*node.input, *node.output):
        if site.dtype(name) in _HALVES:
            yield site.dtype(name), name


def rounded_geometry(model: ModelProto) -> Iterator[tuple[Finding, bool]]:
    """Each finding, and whether its type has too few bits for any image."""
    flow = Flow(model)
    rounded: dict[int, list[str]] = defaultdict(list)
    results: dict[str, list[str]] = defaultdict(list)
    for site in flow.sites:
        for dtype, name in _roundings(site):
            rounded[dtype].append(name)
        # An index only chooses among values, and does not round them.
        for name in (name for name in site.node.output if site.dtype(name) in _REALS):
            for origin in flow.origins(name):
                results[origin].append(name)
    for name, origins in flow.handed.items():
        for origin in origins:
            results[origin].append(name)

    for dtype, names in rounded.items():
        reached = reachable(names, lambda name: results[name])
        is_coarse = dtype not in (*_HALVES, *_WIDE_STEPS)
        effect = (
            "which gives wrong results" if is_coarse else "which costs accuracy on large images"
        )
        remedy = "to_float16" if dtype in _HALVES else "quantize"
        for site in flow.sites:
            for index, port in geometry_inputs(site.node).items():
                if site.node.input[index] in reached:
                    message = (
                        f"its input {port} has passed through "
                        f"{TensorProto.DataType.Name(dtype).lower()}, {effect}; "
                        f"convert the float32 model with ortops.{remedy}"
                    )
                    yield site.finding(message), is_coarse
