"""PyTorch functions and modules that run on the native kernels, and export as one node each."""

try:
    import torch  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "ortops.export needs PyTorch. Install the extra ortops[export].", name="torch"
    ) from error

from .functional import corner_pool, deformable_psroi_pool, roi_pool, rroi_align
from .modules import CornerPool, DeformablePSROIPool, RoIPool, RRoIAlign

__all__ = [
    "CornerPool",
    "DeformablePSROIPool",
    "RRoIAlign",
    "RoIPool",
    "corner_pool",
    "deformable_psroi_pool",
    "roi_pool",
    "rroi_align",
]
