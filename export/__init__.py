"""PyTorch functions and modules that run on the native kernels, and export as one node each."""

from typing import TYPE_CHECKING

from ortops._extras import require

require("torch")

from .attention import multi_scale_deformable_attention
from .functional import corner_pool, deformable_psroi_pool, roi_pool, rroi_align
from .modules import CornerPool, DeformablePSROIPool, RoIPool, RRoIAlign
from .multi_scale import multi_scale_roi_align, multi_scale_roi_align_rotated
from .openmmlab import (
    DeformRoIPool,
    RoIAlignRotated,
    deform_roi_pool,
    roi_align_rotated,
    rotated_feature_align,
)
from .rcnn import PSRoIAlign, PSRoIPool, RoIAlign, ps_roi_align, ps_roi_pool, roi_align
from .stock import for_torchvision
from .suppression import batched_nms, nms, nms_rotated, soft_nms

# These import torchvision, which takes a second, so they are imported when they are first used.
if TYPE_CHECKING:
    from .pyramid import MultiScaleRoIAlign, MultiScaleRoIAlignRotated
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'ortops.export' has no attribute {name!r}")
        from . import pyramid

        return getattr(pyramid, name)

    def __dir__() -> list[str]:
        return __all__


__all__ = [
    "CornerPool",
    "DeformRoIPool",
    "DeformablePSROIPool",
    "MultiScaleRoIAlign",
    "MultiScaleRoIAlignRotated",
    "PSRoIAlign",
    "PSRoIPool",
    "RRoIAlign",
    "RoIAlign",
    "RoIAlignRotated",
    "RoIPool",
    "batched_nms",
    "corner_pool",
    "deform_roi_pool",
    "deformable_psroi_pool",
    "for_torchvision",
    "multi_scale_deformable_attention",
    "multi_scale_roi_align",
    "multi_scale_roi_align_rotated",
    "nms",
    "nms_rotated",
    "ps_roi_align",
    "ps_roi_pool",
    "roi_align",
    "roi_align_rotated",
    "roi_pool",
    "rotated_feature_align",
    "rroi_align",
    "soft_nms",
]
