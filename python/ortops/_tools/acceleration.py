"""Moves standard RoiAlign and MaxRoiPool nodes onto our kernels."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from onnx import FunctionProto, ModelProto, NodeProto, TensorProto, helper, inliner

from ortops._node import Node
from ortops._schema import describe
from ortops._tools.files import PathLike, load_structure, save_copy
from ortops._tools.graphs import Finding, Site, canonical, sites


@dataclass
class Acceleration:
    changed: list[Finding] = field(default_factory=list)
    left: list[Finding] = field(default_factory=list)  # Each with the reason.


def is_candidate(node: NodeProto) -> bool:
    return not canonical(node.domain) and node.op_type in ("RoiAlign", "MaxRoiPool")


def _with_candidates_inlined(model: ModelProto) -> ModelProto:
    """ONNX Runtime cannot infer the type of a custom node inside a function, so those go."""
    all_sites = sites(model)
    chosen: set[tuple[str, str]] = set()
    for _depth in model.functions:
        chosen |= {
            (site.owner.domain, site.owner.name)
            for site in all_sites
            if isinstance(site.owner, FunctionProto)
            and (is_candidate(site.node) or (site.node.domain, site.node.op_type) in chosen)
        }
    if not chosen:
        return model
    # The inliner drops an attribute that a caller leaves to the function's default.
    defaults = {(item.domain, item.name): item.attribute_proto for item in model.functions}
    for node in (
        site.node for site in all_sites if (site.node.domain, site.node.op_type) in chosen
    ):
        given = {attribute.name for attribute in node.attribute}
        node.attribute.extend(
            item for item in defaults[node.domain, node.op_type] if item.name not in given
        )
    inlined = inliner.inline_selected_functions(model, sorted(chosen))
    for function in model.functions:
        for entry in function.opset_import:
            _import_domain(inlined, entry.domain, entry.version)
    return inlined


def _import_domain(model: ModelProto, domain: str, version: int) -> None:
    if all(canonical(entry.domain) != canonical(domain) for entry in model.opset_import):
        model.opset_import.append(helper.make_opsetid(domain, version))


def _our_node(site: Site, op_type: str, inputs: Sequence[str], **attributes: Any) -> NodeProto:
    Node(op_type, attributes, 1)
    domain = describe().schemas[op_type].domains[0]
    return helper.make_node(
        op_type, inputs, site.node.output, site.node.name, domain=domain, **attributes
    )


class _Rewriter:
    """Its methods raise ValueError, with the reason, for a node that must stay."""

    def __init__(self, all_sites: list[Site]) -> None:
        self.names = {
            name
            for site in all_sites
            for name in (*site.node.input, *site.node.output, site.node.name)
        }
        self.names.update(*(site.types for site in all_sites if site.index == 0))

    def fresh_name(self, stem: str) -> str:
        name = next(
            name for k in itertools.count() if (name := f"ortops_{stem}_{k}") not in self.names
        )
        self.names.add(name)
        return name

    def rewrite(self, site: Site) -> list[NodeProto]:
        if isinstance(site.owner, FunctionProto):
            raise ValueError(
                "its function imports other opsets than the model, and cannot be inlined"
            )
        given = {item.name: helper.get_attribute_value(item) for item in site.node.attribute}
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
        boxes = self.indexed_boxes(site)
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

    def indexed_boxes(self, site: Site) -> list[NodeProto]:
        """Nodes that put the batch indices before the boxes, as their first column."""
        x, boxes, indices = site.node.input
        nodes: list[NodeProto] = []

        def add(op_type: str, *inputs: str, **attributes: Any) -> str:
            name = self.fresh_name(op_type.lower())
            nodes.append(helper.make_node(op_type, inputs, [name], name, **attributes))
            return name

        dtype = next(
            (site.types[name].tensor_type.elem_type for name in (x, boxes) if name in site.types), 0
        )
        if dtype == TensorProto.FLOAT16:
            # float16 cannot count the images past 2048.
            dtype = TensorProto.FLOAT
            boxes = add("Cast", boxes, to=dtype)
        if dtype in (TensorProto.FLOAT, TensorProto.DOUBLE):
            column = add("Cast", indices, to=dtype)
        elif not dtype and (site.opset("") or 0) >= 15:
            column = add("CastLike", indices, boxes)
        else:
            raise ValueError("its input is not known to be float16, float32 or float64")
        add("Concat", add("Flatten", column, axis=1), boxes, axis=1)
        return nodes


def accelerate(input: PathLike, output: PathLike) -> Acceleration:
    """Writes a copy of an ONNX file whose RoiAlign and MaxRoiPool nodes run on ortops.

    The input is never changed, and the output is written whole or not at all. Raises OSError or
    ValueError if a file cannot be read or written.
    """
    model = _with_candidates_inlined(load_structure(Path(input)))
    all_sites, report = sites(model), Acceleration()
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
        _import_domain(model, nodes[-1].domain, describe().opset)
    save_copy(model, Path(input), Path(output))
    return report
