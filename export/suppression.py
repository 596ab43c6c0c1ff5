"""Non-maximum suppression, named and ordered as in `torchvision.ops` and `mmcv.ops`.

It runs on the CPU, and returns its results on the device of its input. float16 and bfloat16 are
computed in float32. Of equal scores the lower index goes first, and a box that is not finite
overlaps nothing.
"""

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import guard_scalar

from . import _arguments
from ._arguments import cast
from ._entry import also_takes, fx_leaf
from ._operator import define

_BATCHED_NMS = define("BatchedNMS", "batched_nms", labels="idxs")
_NMS_ROTATED = define("NMSRotated", "nms_rotated", boxes="dets")
_BATCHED_NMS_ROTATED = define("BatchedNMSRotated", "batched_nms_rotated", boxes="dets")
_SOFT_NMS = define("SoftNonMaxSuppression", "soft_nms")
_BATCHED_SOFT_NMS = define("BatchedSoftNMS", "batched_soft_nms")

_METHODS = ("naive", "linear", "gaussian")


def _as_tensor(values: Tensor | NDArray[Any]) -> Tensor:
    # NumPy's views can run backwards, and PyTorch's cannot.
    return torch.tensor(values.copy()) if isinstance(values, np.ndarray) else values


def _on_host(tensor: Tensor) -> Tensor:
    own = tensor.detach() if tensor.is_floating_point() else tensor
    return own.cpu() if own.is_cuda else own


def _beside(result: Tensor, original: Tensor) -> Tensor:
    return result.to(original.device) if original.is_cuda else result


def _reals(tensor: Tensor, name: str, rank: int) -> Tensor:
    return _on_host(_arguments.features(tensor, name, rank))


def _at_most_float32(tensor: Tensor, name: str, rank: int) -> Tensor:
    own = _reals(tensor, name, rank)
    return own.float() if own.dtype == torch.float64 else own


def _labels(labels: Tensor, name: str) -> Tensor:
    if not torch.jit.is_scripting():
        _arguments.check_tensor(labels, name)
    own = _on_host(labels)
    if own.is_floating_point():
        return cast(own, torch.float32)
    return own if own.dtype == torch.int32 else cast(own, torch.int64)


def _float32_below(value: float) -> float:
    """A float32 is above a Python float just if it is above this."""
    if not torch.jit.is_scripting():
        value = guard_scalar(float(value))  # torch.compile may have made it a symbol.
    if not math.isfinite(value):
        return value
    mantissa, exponent = math.frexp(value)
    return math.ldexp(float(math.floor(math.ldexp(mantissa, 24))), exponent - 24)


def _upright(boxes: Tensor, scores: Tensor, labels: Tensor | None, iou_threshold: float) -> Tensor:
    own = _reals(boxes, "boxes", 2)
    # The node rounds its threshold, and a float64 IoU with it. torchvision rounds neither.
    threshold = iou_threshold if own.dtype == torch.float64 else _float32_below(iou_threshold)
    kept = _BATCHED_NMS(own, _reals(scores, "scores", 1), labels, iou_threshold=threshold)
    return _beside(kept, boxes)


@fx_leaf
def nms(boxes: Tensor, scores: Tensor, iou_threshold: float) -> Tensor:
    """torchvision's greedy suppression of upright boxes. Exports as `ortops::BatchedNMS`.

    Args:
        boxes: [N, 4] of (x1, y1, x2, y2).
        scores: [N]. As in torchvision, NaN is the best.
        iou_threshold: A box is suppressed by a better one whose IoU with it is above this.

    Returns:
        The indices of the kept boxes, [K], best first.
    """
    return _upright(boxes, scores, None, iou_threshold)


@fx_leaf
def batched_nms(boxes: Tensor, scores: Tensor, idxs: Tensor, iou_threshold: float) -> Tensor:
    """As `nms`, but only boxes that have the same label in `idxs`, [N], suppress each other."""
    return _upright(boxes, scores, _labels(idxs, "idxs"), iou_threshold)


@fx_leaf
def nms_rotated(
    dets: Tensor,
    scores: Tensor,
    iou_threshold: float,
    labels: Tensor | None = None,
    clockwise: bool = True,
) -> tuple[Tensor, Tensor]:
    """Greedy suppression of rotated boxes.

    Exports as `mmdeploy::NMSRotated`, or with `labels` as `ortops::BatchedNMSRotated`.

    Args:
        dets: [N, 5] of (cx, cy, w, h, radians).
        scores: [N]. A box that scores NaN or -inf is dropped.
        iou_threshold: A box is suppressed by a better one whose IoU with it is above this.
        labels: [N]. If given, only boxes of the same label suppress each other.
        clockwise: Positive angles turn clockwise as the image is shown.

    Returns:
        The kept boxes with their scores, [K, 6], and their indices, [K]; best first.
    """
    boxes, own_scores = _at_most_float32(dets, "dets", 2), _at_most_float32(scores, "scores", 1)
    if not clockwise:
        boxes = torch.cat([boxes[:, :4], -boxes[:, 4:]], dim=1)
    lowest = -3.4028234663852886e38  # Of float32.
    if labels is None:
        kept = _NMS_ROTATED(
            boxes[None], own_scores[None, None], iou_threshold=iou_threshold, score_threshold=lowest
        )[:, 2]
    else:
        kept = _BATCHED_NMS_ROTATED(
            boxes,
            own_scores,
            _labels(labels, "labels"),
            iou_threshold=iou_threshold,
            score_threshold=lowest,
        )
    kept = _beside(kept, dets)
    return torch.cat([dets[kept], scores[kept][:, None]], dim=1), kept


@fx_leaf
@also_takes(iou_thr="iou_threshold")
def soft_nms[Array: (Tensor, NDArray[Any])](
    boxes: Array,
    scores: Tensor | NDArray[Any],
    iou_threshold: float = 0.3,
    sigma: float = 0.5,
    min_score: float = 1e-3,
    method: str = "linear",
    offset: int = 0,
    labels: Tensor | NDArray[Any] | None = None,
) -> tuple[Array, Array]:
    """Lowers the scores of overlapping boxes.

    Exports as `mmcv::SoftNonMaxSuppression`, or with `labels` as `ortops::BatchedSoftNMS`.

    Args:
        boxes: [N, 4] of (x1, y1, x2, y2), as a tensor or a NumPy array.
        scores: [N], as either.
        iou_threshold: The overlap from which "naive" and "linear" lower a score. As in mmcv,
            `iou_thr` is another name for it.
        sigma: The width of "gaussian", which multiplies a score by exp(-IoU² / sigma).
        min_score: A box that falls below this is dropped.
        method: "naive" sets a score to 0, "linear" multiplies it by 1 - IoU, or "gaussian".
        offset: 0 or 1, which is added to every side.
        labels: [N]. If given, only boxes of the same label lower each other's scores.

    Returns:
        The kept boxes with their final scores, [K, 5], and their indices, [K]; best first.
        They have no gradient.
    """
    if method not in _METHODS:
        raise ValueError(f"method is {method!r}, but must be 'naive', 'linear' or 'gaussian'")
    own_boxes, own_scores = _as_tensor(boxes), _as_tensor(scores)
    inputs = [_at_most_float32(own_boxes, "boxes", 2), _at_most_float32(own_scores, "scores", 1)]
    if labels is not None:
        inputs.append(_labels(_as_tensor(labels), "labels"))
    found, kept = (_SOFT_NMS if labels is None else _BATCHED_SOFT_NMS)(
        *inputs,
        iou_threshold=iou_threshold,
        sigma=sigma,
        min_score=min_score,
        method=_METHODS.index(method),
        offset=offset,
    )
    found = cast(found, own_boxes.dtype)
    if isinstance(boxes, np.ndarray):
        return found.numpy(), kept.numpy()
    return _beside(found, boxes), _beside(kept, boxes)
