"""Runs torchvision's own models on our functions."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

from . import functional, rcnn, suppression

_FUNCTIONS: list[Callable[..., Any]] = [
    suppression.nms,
    suppression.batched_nms,
    functional.roi_pool,
    rcnn.roi_align,
    rcnn.ps_roi_pool,
    rcnn.ps_roi_align,
]


def _forward(*args: Any, _ours: Callable[..., Any], **kwargs: Any) -> Any:
    return _ours(*args, **kwargs)


def _replace(owner: object, name: str, value: object, undo: ExitStack) -> None:
    undo.callback(setattr, owner, name, getattr(owner, name))
    setattr(owner, name, value)


def _redirect(original: object, ours: Callable[..., Any], undo: ExitStack) -> None:
    """Changes a function itself, since any module may have imported it by name."""
    _replace(original, "__code__", _forward.__code__, undo)
    _replace(original, "__kwdefaults__", {"_ours": ours}, undo)
    # TorchScript would otherwise try to compile the forwarding code.
    hook = "__prepare_scriptable__"
    _replace(original, "__dict__", {hook: vars(ours)[hook]}, undo)


def _replace_in_exports(owner: object, ours: Callable[..., Any], undo: ExitStack) -> None:
    original = getattr(owner, ours.__name__)

    def either(*args: Any, **kwargs: Any) -> Any:
        return (ours if torch.compiler.is_exporting() else original)(*args, **kwargs)

    _replace(owner, ours.__name__, either, undo)


def _change_torchvision(undo: ExitStack) -> None:
    import torchvision
    from torchvision.models.detection import _utils, transform

    from . import _detectors, pyramid

    for ours in _FUNCTIONS:
        _redirect(getattr(torchvision.ops, ours.__name__), ours, undo)
    _replace(torchvision.ops.MultiScaleRoIAlign, "forward", pyramid.pool_for_torchvision, undo)
    _replace_in_exports(transform.GeneralizedRCNNTransform, _detectors.batch_images, undo)
    _replace_in_exports(transform, _detectors._resize_image_and_masks, undo)
    _replace_in_exports(transform, _detectors.paste_masks_in_image, undo)
    _replace_in_exports(_utils.BoxCoder, _detectors.decode, undo)


class _Redirection:
    """It lasts for as long as any thread is inside a block."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.blocks = 0
        self.undo = ExitStack()

    def enter(self) -> None:
        with self.lock, ExitStack() as undo:
            if self.blocks == 0:
                _change_torchvision(undo)
                self.undo = undo.pop_all()
            self.blocks += 1

    def leave(self) -> None:
        with self.lock:
            self.blocks -= 1
            if self.blocks == 0:
                self.undo.close()


_REDIRECTION = _Redirection()


@contextmanager
def for_torchvision() -> Iterator[None]:
    """Inside the block, torchvision's suppression and RoI poolers run on ours, and export as ours.

    That covers `nms`, `batched_nms`, `roi_pool`, `roi_align`, `ps_roi_pool`, `ps_roi_align`, their
    modules and `MultiScaleRoIAlign`, however they were imported, and in every thread. No model is
    changed, and afterwards torchvision is as it was.
    """
    _REDIRECTION.enter()
    try:
        yield
    finally:
        _REDIRECTION.leave()
