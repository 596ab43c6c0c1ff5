"""Quantises a model's features and weights to int8, and leaves its geometry in float32."""

import itertools
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from onnx import ModelProto, TensorShapeProto

from ortops._extras import require
from ortops._session import registered
from ortops._tools import external_data
from ortops._tools.files import Destination, PathLike, load_structure, scratch_folder
from ortops._tools.functions import inlined
from ortops._tools.geometry import Flow, reachable
from ortops._tools.graphs import Names, Site, canonical, parts, sort_nodes, unlist_weights

Feeds = Mapping[str, Any]

_BEFORE_SOFTMAX = {"Add", "Mul", "Reshape", "Softmax", "Sub", "Transpose", "Where"}


class _Reader:
    """The samples, as ONNX Runtime's calibrator takes them."""

    def __init__(self, samples: Iterable[Feeds]) -> None:
        checked = map(self.checked, samples)
        first = next(checked, None)
        if first is None:
            raise ValueError("samples is empty, but must hold the inputs of at least one run")
        self.samples = itertools.chain([first], checked)

    @staticmethod
    def checked(feeds: Feeds) -> Feeds:
        if not isinstance(feeds, Mapping):
            raise TypeError(
                f"samples holds a {type(feeds).__name__}, but must hold dicts from the names of "
                "the model's inputs to arrays"
            )
        for name, array in feeds.items():
            if isinstance(array, np.ndarray) and array.dtype.kind == "f" and np.isnan(array).any():
                raise ValueError(f"a sample's {name} holds NaN, which would spoil every range")
        return dict(feeds)

    def get_next(self) -> Feeds | None:
        return next(self.samples, None)


def _unmeasured(ranges: Any) -> set[str]:
    """The tensors whose range tells nothing, such as a mask head's if no sample has a detection."""
    bounds = {name: ranges[name].range_value for name in ranges}
    return {name for name, (low, high) in bounds.items() if not -np.inf < low < high < np.inf}


def _set_apart(model: ModelProto, unmeasured: set[str]) -> list[str]:
    """Returns the names of the nodes that stay in float32, which then share nothing with others."""
    flow = Flow(model)
    # A mask of -10000 would take up the whole range of the scores that it is added to.
    softmaxes = [site.node.output[0] for site in flow.sites if site.node.op_type == "Softmax"]
    masked = reachable(softmaxes, lambda name: flow.origins_through(name, _BEFORE_SOFTMAX))

    def stays(site: Site) -> bool:
        node = site.node
        return (
            not unmeasured.isdisjoint([*node.input, *node.output])
            or (node.op_type in _BEFORE_SOFTMAX and node.output[0] in masked)
            # The quantiser takes only a vector for a bias.
            or (node.op_type == "Gemm" and any(len(site.sizes(own)) > 1 for own in node.input[2:]))
            # The runtime has no int8 kernel for a normalisation, and does not quantise subgraphs.
            or node.op_type.endswith("Normalization")
            or site.body is not model.graph
        )

    names, exact = Names(flow.sites), flow.exact_sites(stays)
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


def _quantized(path: Path, reader: _Reader, is_external: bool) -> ModelProto:
    """The steps of `quantize_static`, with the choice of nodes made once the ranges are known."""
    from onnxruntime import quantization
    from onnxruntime.quantization.registry import QDQRegistry, QLinearOpsRegistry

    op_types = [*QDQRegistry, *QLinearOpsRegistry]
    calibrator = quantization.create_calibrator(
        path, op_types, str(path.with_name("probed.onnx")), use_external_data_format=is_external
    )
    calibrator.collect_data(reader)
    ranges, model = calibrator.compute_data(), load_structure(path)
    del calibrator  # It holds the weights twice.
    unmeasured = _unmeasured(ranges)
    for name in unmeasured:
        del ranges.data[name]
    kept = _set_apart(model, unmeasured)
    external_data.load(model, path)
    opset = max(own.version for own in model.opset_import if not canonical(own.domain))
    result: ModelProto = quantization.QDQQuantizer(
        model,
        per_channel=opset >= 13,
        # Without VNNI, the runtime's convolutions saturate on weights of the full range.
        reduce_range=True,
        weight_qType=quantization.QuantType.QInt8,
        activation_qType=quantization.QuantType.QUInt8,
        tensors_range=ranges,
        nodes_to_quantize=[],
        nodes_to_exclude=kept,
        op_types_to_quantize=op_types,
        extra_options={},
    ).quantize_model()
    sort_nodes(result.graph)  # The quantiser's order overlooks what subgraphs read.
    return result


def _forget_other_symbols(model: ModelProto, symbols: set[str]) -> None:
    """Given the names that inference invents, the runtime fuses reshapes that fail when empty."""
    for size in parts(model, TensorShapeProto.Dimension):
        if size.dim_param not in symbols:
            size.ClearField("dim_param")


def quantize(input: PathLike, output: PathLike, samples: Iterable[Feeds]) -> None:
    """Writes a copy of an ONNX file whose features and weights are int8, in the QDQ format.

    `samples` are feeds, as for `InferenceSession.run`, from which the ranges are measured. Boxes,
    angles, grids and final scores stay in float32, from the layer that predicts them on. The
    model's inputs and outputs keep their types. Files are treated as by `accelerate`.
    """
    # Older quantisers fail on empty tensors and on external data.
    require("onnxruntime", (1, 21))
    from onnxruntime import quantization

    model = load_structure(Path(input))
    destination, reader = Destination(Path(output), Path(input), model), _Reader(samples)
    is_external = bool(external_data.locations(model))
    symbols = {size.dim_param for size in parts(model, TensorShapeProto.Dimension)}
    unlist_weights(model)
    with scratch_folder() as folder, registered():
        plain, prepared = folder / "plain.onnx", folder / "prepared.onnx"
        Destination(plain, Path(input), model).save(inlined(model), Path(input))
        # Symbolic inference fails on most detectors, and only types are needed.
        quantization.quant_pre_process(
            plain,
            prepared,
            skip_symbolic_shape=True,
            save_as_external_data=is_external,
            all_tensors_to_one_file=True,
        )
        model = _quantized(prepared, reader, is_external)
    _forget_other_symbols(model, symbols)
    destination.save(model, Path(input))
