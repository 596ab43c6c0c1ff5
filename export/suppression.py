"""Non-maximum suppression, named and ordered as in `mmcv.ops`.

It runs on the CPU in float32, and returns its results on the device of its input.
"""

from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from . import _arguments
from ._arguments import cast
from ._entry import also_takes, fx_leaf
from ._operator import define

Array = TypeVar("Array", Tensor, NDArray[Any])

_NMS_ROTATED = define("NMSRotated", "nms_rotated", boxes="dets")
_SOFT_NMS = define("SoftNonMaxSuppression", "soft_nms")

_METHODS = ("naive", "linear", "gaussian")
_LOWEST_SCORE = torch.finfo(torch.float32).min


def _as_tensor(values: Tensor | NDArray[Any]) -> Tensor:
    # NumPy's views can run backwards, and PyTorch's cannot.
    return torch.tensor(values.copy()) if isinstance(values, np.ndarray) else values


def _on_host(tensor: Tensor, name: str, rank: int) -> Tensor:
    own = cast(_arguments.features(tensor, name, rank).detach(), torch.float32)
    return own.cpu() if own.is_cuda else own


@fx_leaf
def nms_rotated(
    dets: Tensor,
    scores: Tensor,
    iou_threshold: float,
    labels: Tensor | None = None,
    clockwise: bool = True,
) -> tuple[Tensor, Tensor]:
    """Greedy suppression of rotated boxes. Exports as `mmdeploy::NMSRotated`.

    Args:
        dets: [N, 5] of (cx, cy, w, h, radians).
        scores: [N]. A box that scores NaN or -inf is dropped.
        iou_threshold: A box is suppressed by a better one whose IoU with it is above this.
        labels: [N]. If given, only boxes of the same label suppress each other.
        clockwise: Positive angles turn clockwise as the image is shown.

    Returns:
        The kept boxes with their scores, [K, 6], and their indices, [K]; best first.
    """
    boxes, own_scores = _on_host(dets, "dets", 2), _on_host(scores, "scores", 1)
    if not clockwise:
        boxes = torch.cat([boxes[:, :4], -boxes[:, 4:]], dim=1)
    class_scores = own_scores[None]
    if labels is not None:
        labels = labels.to(boxes.device)
        classes = labels.unique()
        class_scores = torch.where(classes[:, None] == labels, class_scores, _LOWEST_SCORE)
    kept = _NMS_ROTATED(
        boxes[None], class_scores[None], iou_threshold=iou_threshold, score_threshold=_LOWEST_SCORE
    )[:, 2]
    if labels is not None:
        kept = kept[own_scores[kept].argsort(descending=True)]
    kept = kept.to(dets.device)
    return torch.cat([dets[kept], scores[kept][:, None]], dim=1), kept


@fx_leaf
@also_takes(iou_thr="iou_threshold")
def soft_nms(
    boxes: Array,
    scores: Tensor | NDArray[Any],
    iou_threshold: float = 0.3,
    sigma: float = 0.5,
    min_score: float = 1e-3,
    method: str = "linear",
    offset: int = 0,
) -> tuple[Array, Array]:
    """Lowers the scores of overlapping boxes. Exports as `mmcv::SoftNonMaxSuppression`.

    Args:
        boxes: [N, 4] of (x1, y1, x2, y2), as a tensor or a NumPy array.
        scores: [N], as either.
        iou_threshold: The overlap from which "naive" and "linear" lower a score. As in mmcv,
            `iou_thr` is another name for it.
        sigma: The width of "gaussian", which multiplies a score by exp(-IoU² / sigma).
        min_score: A box that falls below this is dropped.
        method: "naive" sets a score to 0, "linear" multiplies it by 1 - IoU, or "gaussian".
        offset: 0 or 1, which is added to every side.

    Returns:
        The kept boxes with their final scores, [K, 5], and their indices, [K]; best first.
        They have no gradient.
    """
    if method not in _METHODS:
        raise ValueError(f"method is {method!r}, but must be 'naive', 'linear' or 'gaussian'")
    own_boxes, own_scores = _as_tensor(boxes), _as_tensor(scores)
    inputs = _on_host(own_boxes, "boxes", 2), _on_host(own_scores, "scores", 1)
    found, kept = _SOFT_NMS(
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
    return found.to(boxes.device), kept.to(boxes.device)
