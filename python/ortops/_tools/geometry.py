"""Finds the tensors of a model that hold geometry: boxes, angles, offsets, grids and final scores.

Their values need more digits than features do, and mix units in one tensor. They begin at the
layer that predicts them, and end at a node that takes positions, or at an output.
"""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator

from onnx import GraphProto, ModelProto, NodeProto, TensorProto

from ortops._tools.graphs import Site, canonical, our_schema, sites, subgraphs

# By their positions, the inputs of standard nodes that take boxes, grids, offsets or scores.
_GEOMETRY_INPUTS = {
    "RoiAlign": {1: "rois"},
    "MaxRoiPool": {1: "rois"},
    "CropAndResize": {1: "rois"},
    "GridSample": {1: "grid"},
    "DeformConv": {2: "offset"},
    "NonMaxSuppression": {0: "boxes", 1: "scores", 3: "iou_threshold", 4: "score_threshold"},
}
_RESIZES = {"Resize", "Upsample"}
_CONVOLUTIONS = {"Conv", "ConvTranspose", "FusedConv"}
_CONVOLUTIONS |= {"DeformConv", "MMCVDeformConv2d", "MMCVModulatedDeformConv2d"}
_PRODUCTS = {"Gemm", "MatMul", "FusedGemm", "FusedMatMul"}
_REARRANGEMENTS = {"Cast", "Flatten", "Identity", "Reshape", "Squeeze", "Transpose", "Unsqueeze"}
SHAPE_READERS = {"Shape", "Size"}
_COUNTS = (TensorProto.INT32, TensorProto.INT64)
# A matrix no larger than this converts between forms of a box, such as four corners.
_BOX_FIELDS = 9


def geometry_inputs(node: NodeProto) -> dict[int, str]:
    """The names of a node's inputs that take geometry, by their positions."""
    if schema := our_schema(node):
        ports = enumerate(map(schema.input, range(len(node.input))))
        found = {index: port.name for index, port in ports if port.full_precision}
    elif canonical(node.domain) in ("", "com.microsoft"):
        found = _GEOMETRY_INPUTS.get(node.op_type, {})
    else:
        found = {}
    return {k: name for k, name in found.items() if k < len(node.input) and node.input[k]}


def position_inputs(node: NodeProto) -> list[int]:
    """Those inputs, or the scales of a resize, which decide the size of its output."""
    if node.op_type in _RESIZES:
        return list(range(1, len(node.input)))
    return list(geometry_inputs(node))


def _pools_features(node: NodeProto) -> bool:
    """Position-sensitive pooling does not: what it reads has been predicted already."""
    if schema := our_schema(node):
        is_sensitive = schema.name.startswith("PSRoI") or any(
            own.name == "group_size" and own.ints != [1, 1] for own in node.attribute
        )
        has_maps = any(
            port.type == "feature" and not port.full_precision and len(port.dimensions) == 4
            for port in schema.inputs
        )
        return has_maps and not is_sensitive
    return list(geometry_inputs(node)) == [1]


def reachable(seeds: Iterable[str], step: Callable[[str], Iterable[str]]) -> set[str]:
    found = set(filter(None, seeds))
    pending = list(found)
    while pending:
        for name in step(pending.pop()):
            if name and name not in found:
                found.add(name)
                pending.append(name)
    return found


def _handed_over(node: NodeProto, graph: GraphProto) -> Iterator[tuple[str, str]]:
    """Each tensor that takes its value across the border of a subgraph, and from which."""
    inputs, outputs = ([value.name for value in own] for own in (graph.input, graph.output))
    yield from zip(reversed(node.output), reversed(outputs), strict=False)
    yield from zip(reversed(inputs), reversed(node.input), strict=False)
    yield from zip(inputs[node.op_type == "Loop" :], outputs, strict=False)
    if node.op_type == "Loop":
        yield from zip(node.output, node.input[2:], strict=False)


class Flow:
    """Which tensors give their values to which, through all the graphs of a model."""

    def __init__(self, model: ModelProto) -> None:
        self.outputs = [value.name for value in model.graph.output]
        self.sites = [site for site in sites(model) if isinstance(site.owner, ModelProto)]
        # Neighbouring subgraphs may use one name, which then counts as one tensor.
        self.producers: dict[str, list[Site]] = defaultdict(list)
        self.handed: dict[str, list[str]] = defaultdict(list)
        results: dict[str, list[str]] = defaultdict(list)
        for site in self.sites:
            node = site.node
            for name in node.output:
                self.producers[name].append(site)
            for name in node.input:
                results[name] += node.output
            for _, graph in subgraphs(node):
                for name, origin in _handed_over(node, graph):
                    self.handed[name].append(origin)
        weights = {tensor.name for tensor in model.graph.initializer}
        given = [value.name for value in model.graph.input if value.name not in weights]
        self.variables = reachable([*given, *self.handed], lambda name: results[name])

    def predicts(self, site: Site) -> bool:
        """Whether a node is a layer that reads features, and not arithmetic on geometry."""
        node = site.node
        if node.op_type not in _CONVOLUTIONS | _PRODUCTS or len(node.input) < 2:
            return False
        if node.op_type in _PRODUCTS:
            sizes = site.sizes(node.input[1])
            if node.input[1] in self.variables or 0 < max(sizes, default=0) <= _BOX_FIELDS:
                return False
        # YOLO and D-FINE weigh a softmax over bins, to find a distance.
        before = reachable(node.input[:1], lambda name: self.origins_through(name, _REARRANGEMENTS))
        return all(own.node.op_type != "Softmax" for x in before for own in self.producers[x])

    def origins_through(self, name: str, op_types: Container[str]) -> Iterator[str]:
        """What a tensor is computed from, if one of these operators computes it."""
        for site in self.producers[name]:
            if site.node.op_type in op_types:
                yield from site.node.input

    def origins(self, name: str) -> Iterator[str]:
        """What a tensor is computed from, unless a layer predicts it."""
        yield from self.handed[name]
        for site in self.producers[name]:
            if site.branches:
                yield from site.node.input[:1]
            elif site.node.op_type not in SHAPE_READERS and not self.predicts(site):
                yield from site.node.input
            elif site.node.op_type == "Gemm":  # Its bias may be the boxes that it refines.
                yield from site.node.input[2:]

    def _is_pooled(self, name: str) -> bool:
        return any(_pools_features(site.node) for site in self.producers[name])

    def geometry(self) -> set[str]:
        """All tensors that are geometry, or that are needed to compute it."""
        taken = [site.node.input[k] for site in self.sites for k in position_inputs(site.node)]
        # Any input of another library's node may be geometry.
        foreign = [own.node for own in self.sites if canonical(own.node.domain)]
        taken += [name for node in foreign if not our_schema(node) for name in node.input]
        # Sizes and indices are often computed in floating point.
        casts = [
            (site, source, result)
            for site in self.sites
            if site.node.op_type == "Cast"
            for source, result in zip(site.node.input, site.node.output, strict=False)
        ]
        taken += [source for site, source, result in casts if site.dtype(result) in _COUNTS]
        found = reachable(taken, self.origins)
        found.update(result for site, source, result in casts if site.dtype(source) in _COUNTS)

        def unpooled(names: Iterable[str]) -> Iterator[str]:
            return (name for name in names if not self._is_pooled(name))

        found |= reachable(unpooled(self.outputs), lambda name: unpooled(self.origins(name)))
        # What is computed from geometry alone, such as a box's area, is geometry too.
        for site in self.sites:
            read = self.values_read(site)
            if read and found.issuperset(read) and not self.predicts(site):
                found.update(site.node.output)
        return found

    def values_read(self, site: Site) -> list[str]:
        """A node's inputs of real numbers, without its constants and positions."""
        positions = position_inputs(site.node)
        return [
            name
            for index, name in enumerate(site.node.input)
            if name in self.variables
            and index not in positions
            and site.dtype(name) == TensorProto.FLOAT
            and site.node.op_type not in SHAPE_READERS
        ]

    def exact_sites(self, also: Callable[[Site], bool]) -> list[bool]:
        """For each site, whether it stays in float32: for geometry's sake, or because of `also`."""
        geometry = self.geometry()
        exact = [
            also(site) or not geometry.isdisjoint([*site.node.output, *self.values_read(site)])
            for site in self.sites
        ]
        # Their constants must not be rounded on the way either.
        kept = [site for site, flag in zip(self.sites, exact, strict=True) if flag]
        constants = reachable(
            (name for site in kept for name in site.node.input if name not in self.variables),
            lambda name: (own for site in self.producers[name] for own in site.node.input),
        )
        return [
            flag or not constants.isdisjoint(site.node.output)
            for site, flag in zip(self.sites, exact, strict=True)
        ]
