"""Moves standard RoiAlign and MaxRoiPool nodes onto our kernels, and gives ours their domain."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import onnx
from onnx import FunctionProto, ModelProto, NodeProto, TensorProto, helper

from ortops._node import Node
from ortops._schema import Schema, describe
from ortops._tools.files import Destination, PathLike, load_structure
from ortops._tools.functions import inlined
from ortops._tools.graphs import (
    Finding,
    Names,
    Site,
    canonical,
    import_domain,
    sites,
)
from ortops._tools.schemas import attributes_of

_IN_FUNCTION = "its function imports other opsets than the model, and cannot be inlined"


@dataclass
class Acceleration:
    changed: list[Finding] = field(default_factory=list)
    left: list[Finding] = field(default_factory=list)  # Each with the reason.


def is_candidate(node: NodeProto) -> bool:
    return not canonical(node.domain) and node.op_type in ("RoiAlign", "MaxRoiPool")


def schema_without_domain(node: NodeProto) -> Schema | None:
    """The operator of ours that is meant by a node which an old exporter wrote with no domain."""
    if canonical(node.domain) or onnx.defs.has(node.op_type):
        return None
    schemas = describe().schemas.values()
    return next((own for own in schemas if node.op_type in (own.name, *own.aliases)), None)


def _mend_domains(model: ModelProto, all_sites: list[Site], report: Acceleration) -> None:
    for site in all_sites:
        if not (schema := schema_without_domain(site.node)):
            continue
        if isinstance(site.owner, FunctionProto):
            report.left.append(site.finding(_IN_FUNCTION))
            continue
        report.changed.append(site.finding(f"now {schema.domains[0]}::{schema.name}"))
        site.node.domain, site.node.op_type = schema.domains[0], schema.name
        import_domain(model, site.node.domain, describe().opset)


def _our_node(site: Site, op_type: str, inputs: Sequence[str], **attributes: Any) -> NodeProto:
    Node(op_type, attributes, 1)
    domain = describe().schemas[op_type].domains[0]
    return helper.make_node(
        op_type, inputs, site.node.output, site.node.name, domain=domain, **attributes
    )


class _Rewriter:
    """Its methods raise ValueError, with the reason, for a node that must stay."""

    def __init__(self, all_sites: list[Site]) -> None:
        self.names = Names(all_sites)

    def rewrite(self, site: Site) -> list[NodeProto]:
        if isinstance(site.owner, FunctionProto):
            raise ValueError(_IN_FUNCTION)
        if len(site.node.input) != (3 if site.node.op_type == "RoiAlign" else 2):
            raise ValueError(f"it has {len(site.node.input)} inputs, which ONNX does not allow")
        dtype = site.dtype(site.node.input[0]) or site.dtype(site.node.input[1])
        if dtype not in (0, TensorProto.FLOAT16, TensorProto.FLOAT, TensorProto.DOUBLE):
            name = TensorProto.DataType.Name(dtype).lower()
            raise ValueError(f"its input is {name}, and ours takes float16, float32 or float64")
        given = attributes_of(site.node)
        scale = given.get("spatial_scale", 1.0)
        if site.node.op_type == "MaxRoiPool":
            height, width = given.get("pooled_shape", (0, 0))
            return [
                _our_node(
                    site,
                    "RoIPool",
                    site.node.input,
                    pooled_h=height,
                    pooled_w=width,
                    spatial_scale=scale,
                )
            ]

        if given.get("mode", b"avg") != b"avg":
            raise ValueError(
                "its mode is not avg; ONNX's max compares weighted corners, and ours samples"
            )
        default = b"half_pixel" if (site.opset("") or 0) >= 16 else b"output_half_pixel"
        boxes = self.indexed_boxes(site, dtype)
        node = _our_node(
            site,
            "MMCVRoiAlign",
            [site.node.input[0], boxes[-1].output[0]],
            output_height=given.get("output_height", 1),
            output_width=given.get("output_width", 1),
            spatial_scale=scale,
            sampling_ratio=given.get("sampling_ratio", 0),
            aligned=int(given.get("coordinate_transformation_mode", default) == b"half_pixel"),
            mode="avg",
        )
        return [*boxes, node]

    def indexed_boxes(self, site: Site, dtype: int) -> list[NodeProto]:
        """Nodes that put the batch indices before the boxes, as their first column."""
        _, boxes, indices = site.node.input
        nodes: list[NodeProto] = []

        def add(op_type: str, *inputs: str, **attributes: Any) -> str:
            name = self.names.fresh(f"ortops_{op_type.lower()}")
            nodes.append(helper.make_node(op_type, inputs, [name], name, **attributes))
            return name

        if dtype == TensorProto.FLOAT16:
            # float16 cannot count the images past 2048.
            dtype = TensorProto.FLOAT
            boxes = add("Cast", boxes, to=dtype)
        if dtype:
            column = add("Cast", indices, to=dtype)
        elif (site.opset("") or 0) >= 15:
            column = add("CastLike", indices, boxes)
        else:
            raise ValueError("its input is not known to be float16, float32 or float64")
        add("Concat", add("Flatten", column, axis=1), boxes, axis=1)
        return nodes


def accelerate(input: PathLike, output: PathLike) -> Acceleration:
    """Writes a copy of an ONNX file whose RoiAlign and MaxRoiPool nodes run on ortops.

    It also gives a domain to those of our nodes that were written with none.

    The input is never changed, and the output is written whole or not at all. Raises OSError or
    ValueError if a file cannot be read or written.
    """
    model = load_structure(Path(input))
    destination = Destination(Path(output), Path(input), model)
    # ONNX Runtime cannot infer the type of a custom node inside a function.
    model = inlined(model, lambda node: is_candidate(node) or bool(schema_without_domain(node)))
    all_sites, report = sites(model), Acceleration()
    _mend_domains(model, all_sites, report)
    if report.changed:
        all_sites = sites(model)  # The types past those nodes are now known.
    rewriter = _Rewriter(all_sites)
    replacements = []
    for site in (site for site in all_sites if is_candidate(site.node)):
        try:
            nodes = rewriter.rewrite(site)
        except ValueError as reason:
            report.left.append(site.finding(str(reason)))
        else:
            report.changed.append(site.finding(f"now {nodes[-1].domain}::{nodes[-1].op_type}"))
            replacements.append((site, nodes))

    # From the back, so that the indices of the nodes still to come stay right.
    for site, nodes in reversed(replacements):
        del site.body.node[site.index]
        for node in reversed(nodes):
            site.body.node.insert(site.index, node)
        import_domain(model, nodes[-1].domain, describe().opset)
    destination.save(model, Path(input))
    return report
