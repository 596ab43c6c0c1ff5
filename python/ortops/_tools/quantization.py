"""Quantises a model's features and weights to int8, and leaves its geometry in float32."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import onnx
from onnx import ModelProto

from ortops._extras import require
from ortops._session import registered
from ortops._tools import external_data
from ortops._tools.files import Destination, PathLike, load_structure, scratch_folder
from ortops._tools.functions import inlined
from ortops._tools.geometry import Flow
from ortops._tools.graphs import Names, canonical, sort_nodes, unlist_weights

Feeds = Mapping[str, Any]


class _Reader:
    """The samples, as ONNX Runtime's calibrator takes them."""

    def __init__(self, samples: Iterable[Feeds]) -> None:
        remaining = iter(samples)
        first = list(itertools.islice(remaining, 1))
        if not first:
            raise ValueError("samples is empty, but must hold the inputs of at least one run")
        self.samples: Iterator[Feeds] = map(self.checked, itertools.chain(first, remaining))
        self.checked(first[0])

    @staticmethod
    def checked(feeds: Feeds) -> Feeds:
        if not isinstance(feeds, Mapping):
            raise TypeError(
                f"samples holds a {type(feeds).__name__}, but must hold dicts from the names of "
                "the model's inputs to arrays"
            )
        return dict(feeds)

    def get_next(self) -> Feeds | None:
        return next(self.samples, None)


def _set_apart(model: ModelProto) -> list[str]:
    """Returns the names of the nodes that stay in float32, which then share nothing with others."""
    flow = Flow(model)
    names, exact = Names(flow.sites), flow.exact_sites(lambda site: site.body is not model.graph)
    kept = [site.node for site, flag in zip(flow.sites, exact, strict=True) if flag]
    others = [site.node for site, flag in zip(flow.sites, exact, strict=True) if not flag]
    for node in kept:
        node.name = names.fresh(node.name or node.op_type)
    # The quantiser replaces a constant for all of its readers.
    read = {name for node in kept for name in node.input}
    shared = {tensor.name: tensor for tensor in model.graph.initializer if tensor.name in read}
    copies: dict[str, str] = {}
    for node in others:
        for index, name in enumerate(node.input):
            if name in shared and name not in copies:
                copy = model.graph.initializer.add()
                copy.CopyFrom(shared[name])
                copy.name = copies[name] = names.fresh(name)
            node.input[index] = copies.get(name, name)
    return [node.name for node in kept]


def quantize(input: PathLike, output: PathLike, samples: Iterable[Feeds]) -> None:
    """Writes a copy of an ONNX file whose features and weights are int8, in the QDQ format.

    `samples` are feeds, as for `InferenceSession.run`, from which the ranges are measured. Boxes,
    angles, grids and final scores stay in float32, from the layer that predicts them on. The
    model's inputs and outputs keep their types. Files are treated as by `accelerate`.
    """
    require("onnxruntime")
    from onnxruntime import quantization

    model = load_structure(Path(input))
    destination, reader = Destination(Path(output), Path(input), model), _Reader(samples)
    is_external = bool(external_data.locations(model))
    unlist_weights(model)
    with scratch_folder() as folder, registered():
        plain, prepared, result = (folder / f"{name}.onnx" for name in ("plain", "ready", "int8"))
        Destination(plain, Path(input), model).save(inlined(model), Path(input))
        # Symbolic inference fails on most detectors, and only types are needed.
        quantization.quant_pre_process(
            plain,
            prepared,
            skip_symbolic_shape=True,
            save_as_external_data=is_external,
            all_tensors_to_one_file=True,
        )
        model = load_structure(prepared)
        kept = _set_apart(model)
        onnx.save_model(model, prepared)
        opset = max(own.version for own in model.opset_import if not canonical(own.domain))
        quantization.quantize_static(
            prepared,
            result,
            reader,
            nodes_to_exclude=kept,
            activation_type=quantization.QuantType.QUInt8,
            per_channel=opset >= 13,
            # Without VNNI, the runtime's convolutions saturate on weights of the full range.
            reduce_range=True,
            use_external_data_format=is_external,
        )
        model = load_structure(result)
        sort_nodes(model.graph)  # The quantiser's order overlooks what subgraphs read.
        destination.save(model, result)
