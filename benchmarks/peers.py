"""The other implementations of each operator, on the same inputs and as many threads."""

import importlib.util
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import openvino
import openvino.opset13 as ov
import torch
import torchvision
from numpy.typing import NDArray

from benchmarks.pooling import Pooling, upright
from benchmarks.torch_functions import peer_function
from benchmarks.workloads import Array
from support.cases import Case
from support.models import feeds, model_of, session_options


@dataclass
class Peer:
    name: str
    run: Callable[[], Any]  # Returns the first output.
    # A stand-in computes something else, with no more work, so its result is not compared.
    stand_in: bool = False
    # What its own way of rounding explains: an error in any output, and any error in a few.
    tolerance: float = 0
    excused: NDArray[np.bool_] | bool = False
    odd_rows: float = 0  # The share of selected rows that it may decide otherwise.


def summing(peer: Peer) -> Peer:
    """It adds the same terms, of about 1, in another order."""
    return replace(peer, tolerance=1e-5)


def in_session(case: Case, threads: int, library: Path | None = None) -> Callable[[], Any]:
    options = session_options(threads)
    if library:
        options.register_custom_ops_library(str(library))
    session = onnxruntime.InferenceSession(model_of(case, 19).SerializeToString(), options)
    inputs = feeds(case)
    return lambda: session.run(None, inputs)[0]


def built_in(
    op: str, inputs: list[Any], threads: int, stand_in: bool = False, **attributes: Any
) -> Peer:
    return Peer(f"ORT {op}", in_session(Case(op, attributes, inputs, domain=""), threads), stand_in)


def mmdeploy(case: Case, threads: int) -> Iterator[Peer]:
    # Its wheel is for x86-64 only.
    if spec := importlib.util.find_spec("mmdeploy"):
        library = Path(str(spec.origin)).parent / "lib" / "libmmdeploy_onnxruntime_ops.so"
        theirs = Case(case.op, case.attributes, case.inputs, domain="mmdeploy")
        yield Peer("mmdeploy", in_session(theirs, threads, library))


def compiled_by_openvino(model: Any, inputs: list[Any], threads: int) -> Peer:
    config = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32"}
    # Pinning would also hold the threads of whatever is timed next.
    config |= {"ENABLE_CPU_PINNING": False}
    request = openvino.Core().compile_model(model, "CPU", config).create_infer_request()
    return Peer("OpenVINO", lambda: request.infer(inputs, share_inputs=True, share_outputs=True)[0])


def in_openvino(build: Callable[..., Any], inputs: list[Any], threads: int) -> Peer:
    parameters = [ov.parameter(array.shape, array.dtype) for array in inputs]
    return compiled_by_openvino(openvino.Model([build(*parameters)], parameters), inputs, threads)


def scan_peers(case: Case, _threads: int) -> Iterator[Peer]:
    (x,) = case.inputs
    mode = case.attributes.get("mode", 1)
    axis = case.attributes.get("dim", 2 + mode // 2)
    reverse = mode in (0, 2)
    tensor = torch.from_numpy(x)
    # Spared the two flips that a reverse scan would cost it.
    yield Peer("torch.cummax", lambda: torch.cummax(tensor, axis)[0], stand_in=reverse)
    if case.output_count == 1:
        flipped = (axis,) if reverse else ()
        yield Peer(
            "NumPy", lambda: np.flip(np.maximum.accumulate(np.flip(x, flipped), axis), flipped)
        )


def windows_moved_by_rounding(rois: Array, pooling: Pooling) -> NDArray[np.bool_]:
    """[R, 1, height, width]. OpenVINO finds their edges exactly, and the original in float32."""
    corners = np.floor(rois[:, 1:] * np.float32(pooling.scale) + np.float32(0.5))
    columns, rows = np.maximum(corners[:, 2:] - corners[:, :2] + 1, 1).T

    def along(lengths: Array, bins: int) -> NDArray[np.bool_]:
        rounded = np.outer(lengths / np.float32(bins), np.arange(bins + 1, dtype=np.float32))
        exact = np.outer(lengths, np.arange(bins + 1.0)) / bins
        begins, ends = (edge(rounded) != edge(exact) for edge in (np.floor, np.ceil))
        return begins[:, :-1] | ends[:, 1:]

    height, width = pooling.size
    return along(rows, height)[:, None, :, None] | along(columns, width)[:, None, None, :]


def roi_pool_peers(case: Case, threads: int) -> Iterator[Peer]:
    pooling = Pooling.of(case)
    tensors = [torch.from_numpy(array) for array in case.inputs]
    yield Peer(
        "torchvision", lambda: torchvision.ops.roi_pool(*tensors, pooling.size, pooling.scale)
    )
    # The others have no argmaxes.
    if case.output_count == 1:
        peer = in_openvino(
            lambda x, rois: ov.roi_pooling(x, rois, pooling.size, pooling.scale),
            case.inputs,
            threads,
        )
        yield replace(peer, excused=windows_moved_by_rounding(case.inputs[1], pooling))
        yield built_in(
            "MaxRoiPool",
            case.inputs,
            threads,
            pooled_shape=pooling.size,
            spatial_scale=pooling.scale,
        )


def built_in_align(
    x: Array, rois: Array, pooling: Pooling, threads: int, stand_in: bool = True
) -> Peer:
    inputs = [x, np.ascontiguousarray(upright(rois)[:, 1:]), rois[:, 0].astype(np.int64)]
    return built_in(
        "RoiAlign",
        inputs,
        threads,
        stand_in,
        output_height=pooling.size[0],
        output_width=pooling.size[1],
        spatial_scale=pooling.scale,
        sampling_ratio=pooling.ratio,
    )


def roi_align_peers(case: Case, threads: int) -> Iterator[Peer]:
    (x, rois), pooling = case.inputs, Pooling.of(case)
    yield summing(built_in_align(x, rois, pooling, threads, stand_in=False))
    settings = *pooling.size, pooling.ratio, pooling.scale, "avg", "half_pixel_for_nn"
    inputs = [x, np.ascontiguousarray(rois[:, 1:]), rois[:, 0].astype(np.int32)]
    yield summing(in_openvino(lambda *nodes: ov.roi_align(*nodes, *settings), inputs, threads))


def rotated_peers(case: Case, threads: int) -> Iterator[Peer]:
    (x, rois), pooling = case.inputs, Pooling.of(case)
    yield built_in_align(x, rois, pooling, threads)
    if case.op == "RRoIAlign":
        radians = np.hstack([rois[:, :5], np.float64(rois[:, 5:]) * np.pi / 180], dtype=np.float32)
        attributes = {
            "output_height": pooling.size[0],
            "output_width": pooling.size[1],
            "aligned": 0,
            "clockwise": 0,
            "spatial_scale": pooling.scale,
            "sampling_ratio": pooling.ratio,
        }
        case = Case("MMCVRoIAlignRotated", attributes, [x, radians])
    yield from map(summing, mmdeploy(case, threads))


def deformable_peers(case: Case, threads: int) -> Iterator[Peer]:
    (x, rois, _), pooling = case.inputs, Pooling.of(case)
    group = case.attributes.get("group_size", [1])[0]
    if group == 1:
        yield built_in_align(x, rois, pooling, threads)
        return

    def build(maps: Any, boxes: Any, offsets: Any) -> Any:
        return ov.deformable_psroi_pooling(
            maps,
            boxes,
            x.shape[1] // group**2,
            pooling.scale,
            group,
            spatial_bins_x=pooling.ratio,
            spatial_bins_y=pooling.ratio,
            trans_std=0.1,
            part_size=group,
            offsets=offsets,
        )

    yield summing(in_openvino(build, case.inputs, threads))


def position_sensitive_peers(case: Case, threads: int) -> Iterator[Peer]:
    (x, _), pooling = case.inputs, Pooling.of(case)
    _, module, tensors = peer_function(case, "cpu")
    yield summing(Peer("torchvision", lambda: module(*tensors)))
    if case.op == "PSRoIPool" and pooling.size[0] == pooling.size[1]:
        # It counts the second corner into the box, and rounds before it scales.
        settings = (
            x.shape[1] // pooling.size[0] ** 2,
            pooling.size[0],
            pooling.scale,
            1,
            1,
            "average",
        )
        peer = in_openvino(lambda *nodes: ov.psroi_pooling(*nodes, *settings), case.inputs, threads)
        yield replace(peer, stand_in=True)


def feature_align_peers(case: Case, threads: int) -> Iterator[Peer]:
    x, boxes = case.inputs
    centres = boxes[..., 1::-1] * case.attributes["spatial_scale"] / x.shape[:1:-1] * 2 - 1
    grid = np.repeat(np.float32(centres), case.attributes["points"], axis=2)
    yield built_in("GridSample", [x, grid], threads, stand_in=True)


def pyramid_peers(case: Case, threads: int) -> Iterator[Peer]:
    (rois, *maps), pooling = case.inputs, Pooling.of(case)
    scales = case.attributes["spatial_scales"]
    names = [str(level) for level in range(len(maps))]
    pooler = torchvision.ops.MultiScaleRoIAlign(names, pooling.size, pooling.ratio)
    features = dict(zip(names, map(torch.from_numpy, maps), strict=True))
    boxes = [torch.from_numpy(rois[rois[:, 0] == image, 1:]) for image in range(len(maps[0]))]
    pooler.scales = scales
    pooler.map_levels = torchvision.ops.poolers.LevelMapper(
        *(int(-np.log2(scales[end])) for end in (0, -1))
    )
    yield summing(Peer("torchvision", lambda: pooler(features, boxes, [])))
    # Spared the assignment of levels, and the merging of their results.
    levels = pooler.map_levels(boxes).numpy()
    parts = [
        built_in_align(
            x, rois[levels == level], Pooling(pooling.size, scale, pooling.ratio), threads
        )
        for level, (x, scale) in enumerate(zip(maps, scales, strict=True))
        if (levels == level).any()
    ]
    yield Peer("ORT RoiAlign", lambda: [part.run() for part in parts], stand_in=True)


def standard_nms_peers(case: Case, threads: int) -> Iterator[Peer]:
    yield built_in("NonMaxSuppression", case.inputs, threads)
    settings = [ov.constant(values[0]) for values in case.inputs[2:]]

    def build(boxes: Any, scores: Any) -> Any:
        node = ov.non_max_suppression(boxes, scores, *settings, sort_result_descending=False)
        return node.output(0)

    # It decides a rare box otherwise than ONNX Runtime does.
    yield replace(in_openvino(build, case.inputs[:2], threads), odd_rows=1e-3)


def nms_peers(case: Case, threads: int) -> Iterator[Peer]:
    boxes, scores = case.inputs
    threshold = case.attributes["iou_threshold"]
    tensors = torch.from_numpy(boxes), torch.from_numpy(scores)
    yield Peer("torchvision", lambda: torchvision.ops.nms(*tensors, threshold))
    inputs = [boxes[None], scores[None, None], np.int64([len(boxes)]), np.float32([threshold])]
    for peer in standard_nms_peers(Case("StandardNMS", {}, inputs), threads):
        yield replace(peer, run=lambda run=peer.run: run()[:, 2])


def batched_nms_peers(case: Case, threads: int) -> Iterator[Peer]:
    boxes, scores, labels = case.inputs
    tensors, threshold = list(map(torch.from_numpy, case.inputs)), case.attributes["iou_threshold"]
    yield Peer("torchvision", lambda: torchvision.ops.batched_nms(*tensors, threshold))
    # Spared the masking of the scores, and the merging of the classes.
    masked = np.where(np.unique(labels)[:, None] == labels, scores, np.float32(-1))
    settings = np.int64([len(boxes)]), np.float32([threshold]), np.float32([-1])
    standard = Case("StandardNMS", {}, [boxes[None], masked[None], *settings])
    yield from (replace(peer, stand_in=True) for peer in standard_nms_peers(standard, threads))


PEERS: dict[str, Callable[[Case, int], Iterator[Peer]]] = {
    "MMCVCornerPool": scan_peers,
    "cummax": scan_peers,
    "RoIPool": roi_pool_peers,
    "RRoIAlign": rotated_peers,
    "MMCVRoIAlignRotated": rotated_peers,
    "MMCVRoiAlign": roi_align_peers,
    "DeformablePSROIPool": deformable_peers,
    "MMCVDeformRoIPool": deformable_peers,
    "MMCVRotatedFeatureAlign": feature_align_peers,
    "PSRoIPool": position_sensitive_peers,
    "PSRoIAlign": position_sensitive_peers,
    "MultiScaleRoIAlign": pyramid_peers,
    "NMSRotated": mmdeploy,
    "NMSMatch": mmdeploy,
    "NonMaxSuppression": nms_peers,
    "StandardNMS": standard_nms_peers,
    "BatchedNMS": batched_nms_peers,
    "SoftNonMaxSuppression": lambda _case, _threads: iter(()),
}
