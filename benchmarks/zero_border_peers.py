"""The other implementations of attention, deformable convolution and grid sampling."""

import io
import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import onnxruntime
import openvino
import openvino.opset13 as ov
import torch
import torchvision
from onnx import numpy_helper

from benchmarks.peers import Peer, built_in, compiled_by_openvino, in_openvino, mmdeploy
from benchmarks.torch_functions import peer_function
from support.cases import Case
from support.models import model_of, session_options
from support.torch_cases import Call

INTERPOLATIONS = ["bilinear", "nearest", "bicubic"]
PADDINGS = ["zeros", "border", "reflection"]


def placing(peer: Peer, side: int) -> Peer:
    """It rounds a position on a map of this side otherwise, and adds in another order."""
    return replace(peer, tolerance=1e-5 + side * 2e-6)


def attention_peers(case: Case, threads: int) -> Iterator[Peer]:
    _, function, tensors = peer_function(case, "cpu")
    inputs, side = [tensor.numpy() for tensor in tensors], case.inputs[1].max()
    yield placing(Peer("PyTorch", lambda: function(*tensors)), side)
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(Call(function), tuple(tensors), file, dynamo=False, opset_version=17)
    session = onnxruntime.InferenceSession(file.getvalue(), session_options(threads))
    named = {port.name: array for port, array in zip(session.get_inputs(), inputs, strict=True)}
    yield placing(Peer("ORT", lambda: session.run(None, named)[0]), side)
    model = openvino.Core().read_model(file.getvalue())
    yield placing(compiled_by_openvino(model, inputs, threads), side)


def convolution_parts(case: Case) -> tuple[Any, ...]:
    """X, the offsets, the weights, and in a list each, the mask and the bias."""
    x, offset, *rest = case.inputs
    if case.op == "MMCVDeformConv2d":
        return x, offset, rest[0], [], []
    return x, offset, rest[1], rest[:1], rest[2:]


def window_of(case: Case) -> dict[str, Any]:
    stride, padding, groups = (case.attributes[name] for name in ("stride", "padding", "groups"))
    return {"strides": stride, "pads": padding * 2, "group": groups}


def convolution_peers(case: Case, threads: int) -> Iterator[Peer]:
    x, offset, weights, mask, bias = convolution_parts(case)
    stride, padding, dilation, groups, offset_groups = case.attributes.values()

    def build(maps: Any, moves: Any, *masks: Any) -> Any:
        window = stride, padding, padding, dilation, *(masks or [None]), "EXPLICIT"
        node = ov.deformable_convolution(
            maps, moves, ov.constant(weights), *window, groups, offset_groups, True
        )
        return ov.add(node, bias[0][None, :, None, None]) if bias else node

    inputs = [x, weights, offset, *bias, *mask]
    tensors = list(map(torch.from_numpy, [x, offset, weights, *bias]))
    masks = map(torch.from_numpy, mask)
    function = partial(torchvision.ops.deform_conv2d, stride=stride, padding=padding)
    peers = [
        built_in("DeformConv", inputs, threads, **window_of(case), offset_group=offset_groups),
        in_openvino(build, [x, offset, *mask], threads),
        Peer("torchvision", partial(function, *tensors, mask=next(masks, None))),
    ]
    return (placing(peer, max(x.shape[2:])) for peer in peers)


def yardsticks(case: Case, threads: int) -> Iterator[Peer]:
    """A convolution cannot be much faster than the plain one, whose weights are packed ahead."""
    if "DeformConv" not in case.op:
        return
    x, _, weights, _, bias = convolution_parts(case)
    plain = Case("Conv", window_of(case), [x, weights, *bias], domain="")
    model = model_of(plain)
    for port, array in zip(model.graph.input[1:], plain.inputs[1:], strict=True):
        model.graph.initializer.append(numpy_helper.from_array(array, port.name))
    del model.graph.input[1:]
    session = onnxruntime.InferenceSession(model.SerializeToString(), session_options(threads))
    yield Peer("(plain Conv)", partial(session.run, None, {model.graph.input[0].name: x}))


def grid_peers(case: Case, threads: int) -> Iterator[Peer]:
    interpolation, padding, _ = case.attributes.values()
    settings = {"mode": INTERPOLATIONS[interpolation], "padding_mode": PADDINGS[padding]}
    tensors = map(torch.from_numpy, case.inputs)
    peers = [
        Peer("PyTorch", partial(torch.grid_sampler, *tensors, interpolation, padding, False)),
        built_in("GridSample", case.inputs, threads, **settings),
        in_openvino(lambda *nodes: ov.grid_sample(*nodes, settings), case.inputs, threads),
        *mmdeploy(case, threads),
    ]
    for peer in peers:
        # A point between two pixels is no matter of tolerance for the nearest.
        is_excused = interpolation == 1 and peer.name != "PyTorch"
        yield replace(placing(peer, max(case.inputs[0].shape[2:])), stand_in=is_excused)


PEERS = {
    "MMCVMultiScaleDeformableAttention": attention_peers,
    "MMCVDeformConv2d": convolution_peers,
    "MMCVModulatedDeformConv2d": convolution_peers,
    "grid_sampler": grid_peers,
}
