"""PyTorch functions and modules that run on the native kernels, and export as one node each."""

from ortops._extras import require

require("torch")

from .functional import corner_pool, deformable_psroi_pool, roi_pool, rroi_align
from .modules import CornerPool, DeformablePSROIPool, RoIPool, RRoIAlign
from .openmmlab import DeformRoIPool, RoIAlignRotated, deform_roi_pool, roi_align_rotated
from .pyramid import (
    MultiScaleRoIAlign,
    MultiScaleRoIAlignRotated,
    multi_scale_roi_align,
    multi_scale_roi_align_rotated,
)
from .suppression import nms_rotated, soft_nms

__all__ = [
    "CornerPool",
    "DeformRoIPool",
    "DeformablePSROIPool",
    "MultiScaleRoIAlign",
    "MultiScaleRoIAlignRotated",
    "RRoIAlign",
    "RoIAlignRotated",
    "RoIPool",
    "corner_pool",
    "deform_roi_pool",
    "deformable_psroi_pool",
    "multi_scale_roi_align",
    "multi_scale_roi_align_rotated",
    "nms_rotated",
    "roi_align_rotated",
    "roi_pool",
    "rroi_align",
    "soft_nms",
]
