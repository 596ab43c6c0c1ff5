"""Converts a model's features to float16, and leaves its geometry in float32.

ONNX Runtime's converter rounds the inputs of the nodes that it is told to leave alone. So it is
given only the nodes to convert, and the casts around them are made here.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper, numpy_helper

from ortops._extras import require
from ortops._schema import DType
from ortops._tools import external_data
from ortops._tools.files import Destination, PathLike, load_structure
from ortops._tools.functions import inlined
from ortops._tools.geometry import SHAPE_READERS, Flow, position_inputs
from ortops._tools.graphs import (
    Names,
    Site,
    canonical,
    names_read,
    our_schema,
    sort_nodes,
    unlist_weights,
)

FLOAT32, FLOAT16 = TensorProto.FLOAT, TensorProto.FLOAT16
# A number this large stands for infinity, and may be clamped.
_SMALLEST_MASK = 1e9


def _takes_float16(site: Site) -> bool:
    """Whether a node's schema allows float16 features beside float32 positions."""
    from onnxruntime.transformers.float16 import DEFAULT_OP_BLOCK_LIST

    node, domain = site.node, canonical(site.node.domain)
    if schema := our_schema(node):
        if schema.kernel == "delegated_on_cuda":  # The runtime's kernel takes only one type.
            return False
        has_features = any(
            own.type == "feature" and not own.full_precision for own in schema.inputs
        )
        return has_features and DType.FLOAT16 in schema.feature_types
    opset = site.opset(domain) or 0
    if node.op_type in DEFAULT_OP_BLOCK_LIST or not onnx.defs.has(node.op_type, opset, domain):
        return False
    if node.op_type.startswith("Constant"):  # The converter changes only a tensor.
        return [item.name for item in node.attribute] == ["value"]
    if position_inputs(node):
        return node.op_type == "Resize"
    standard = onnx.defs.get_schema(node.op_type, opset, domain)
    allowed = {own.type_param_str: own.allowed_type_strs for own in standard.type_constraints}
    return all(
        "tensor(float16)" in allowed.get(ports[min(index, len(ports) - 1)].type_str, ())
        for names, ports in [(node.input, standard.inputs), (node.output, standard.outputs)]
        for index, name in enumerate(names)
        if site.dtype(name) == FLOAT32
    )


def _overflowing(graph: GraphProto) -> Iterator[str]:
    """Weights that the converter would clamp, such as the variances of a batch norm."""
    constants = [
        (name, attribute.t)
        for node in graph.node
        if node.op_type == "Constant"
        for name, attribute in zip(node.output, node.attribute, strict=False)
    ]
    for name, tensor in [*constants, *((item.name, item) for item in graph.initializer)]:
        if tensor.data_type == FLOAT32:
            sizes = np.abs(numpy_helper.to_array(tensor))
            if ((sizes > np.finfo(np.float16).max) & (sizes < _SMALLEST_MASK)).any():
                yield name


class _Narrower:
    """Converts the chosen nodes of one graph."""

    def __init__(self, graph: GraphProto, chosen: dict[int, Site], names: Names) -> None:
        self.graph, self.chosen, self.names = graph, chosen, names
        self.twins: dict[str, str] = {}  # The float16 tensor for each float32 one that has one.
        others = [node for index, node in enumerate(graph.node) if index not in chosen]
        self.needed_wide = set(names_read(others))
        self.needed_wide.update(value.name for value in (*graph.input, *graph.output))
        for site in chosen.values():
            self.needed_wide.update(site.node.input[k] for k in position_inputs(site.node))
        self.weights = [
            tensor
            for tensor in graph.initializer
            if tensor.data_type == FLOAT32 and tensor.name not in self.needed_wide
        ]
        self.twins |= {tensor.name: tensor.name for tensor in self.weights}

    def cast(self, source: str, result: str, dtype: int) -> NodeProto:
        return helper.make_node("Cast", [source], [result], self.names.fresh("Cast"), to=dtype)

    def with_casts(self, site: Site) -> Iterator[NodeProto]:
        node, positions = site.node, position_inputs(site.node)
        for index, name in enumerate(node.input):
            if site.dtype(name) != FLOAT32 or index in positions:
                continue
            if name not in self.twins and node.op_type not in SHAPE_READERS:
                self.twins[name] = self.names.fresh(f"{name}_float16")
                yield self.cast(name, self.twins[name], FLOAT16)
            node.input[index] = self.twins.get(name, name)
        yield node
        for index, name in enumerate(node.output):
            if site.dtype(name) != FLOAT32:
                continue
            self.twins[name] = name
            if name in self.needed_wide:
                node.output[index] = self.twins[name] = self.names.fresh(f"{name}_float16")
                yield self.cast(self.twins[name], name, FLOAT32)

    def run(self, model: ModelProto) -> None:
        from onnxruntime.transformers.float16 import convert_float_to_float16

        graph = self.graph
        part = ModelProto(opset_import=model.opset_import)
        part.graph.node.extend(site.node for site in self.chosen.values())
        part.graph.initializer.extend(self.weights)
        convert_float_to_float16(
            part, disable_shape_infer=True, op_block_list=[], force_fp16_initializers=True
        )
        originals = [*(site.node for site in self.chosen.values()), *self.weights]
        for own, converted in zip(
            originals, [*part.graph.node, *part.graph.initializer], strict=True
        ):
            own.CopyFrom(converted)

        nodes: list[NodeProto] = []
        for index, node in enumerate(graph.node):
            nodes += self.with_casts(self.chosen[index]) if index in self.chosen else [node]
        del graph.node[:]
        graph.node.extend(nodes)
        for value in graph.value_info:
            if self.twins.get(value.name) == value.name:
                value.type.tensor_type.elem_type = FLOAT16


def to_float16(input: PathLike, output: PathLike) -> None:
    """Writes a copy of an ONNX file whose features and weights are float16.

    Boxes, angles, grids and final scores stay in float32, from the layer that predicts them on.
    The model's inputs and outputs keep their types. Files are treated as by `accelerate`.
    """
    require("onnxruntime")
    model = load_structure(Path(input))
    destination = Destination(Path(output), Path(input), model)
    model = inlined(model)
    unlist_weights(model)
    sort_nodes(model.graph)
    flow = Flow(model)
    external_data.load(model, Path(input))
    graphs = [
        site.body for site in flow.sites if site.index == 0 and isinstance(site.body, GraphProto)
    ]
    overflowing = {name for graph in graphs for name in _overflowing(graph)}

    def cannot_be_converted(site: Site) -> bool:
        names = [name for name in (*site.node.input, *site.node.output) if name]
        is_typed = all(map(site.dtype, names))
        return site.branches or not (
            is_typed and overflowing.isdisjoint(names) and _takes_float16(site)
        )

    chosen: dict[int, dict[int, Site]] = {id(graph): {} for graph in graphs}
    for site, is_exact in zip(flow.sites, flow.exact_sites(cannot_be_converted), strict=True):
        # A shape can be read from whichever type is at hand.
        if not is_exact or (site.node.op_type in SHAPE_READERS and not cannot_be_converted(site)):
            chosen[id(site.body)][site.index] = site
    names = Names(flow.sites)
    # From the inside out, since a graph's nodes are copied when they are put in order.
    for graph in reversed(graphs):
        _Narrower(graph, chosen[id(graph)], names).run(model)
    destination.save(model, Path(input))
