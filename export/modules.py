"""The four core operators, as modules. They have no parameters."""

from torch import Tensor

from ._arguments import Boxes, Size
from ._module import SettingsModule
from .functional import corner_mode, corner_pool, deformable_psroi_pool, roi_pool, rroi_align


class CornerPool(SettingsModule):
    """[N, C, H, W] to its running maximum, for the "top", "bottom", "left" or "right" corner.

    See `corner_pool`.
    """

    def __init__(self, mode: str) -> None:
        super().__init__()
        corner_mode(mode)
        self.mode = mode

    def forward(self, x: Tensor) -> Tensor:
        return corner_pool(x, self.mode)


class RoIPool(SettingsModule):
    """[N, C, H, W] and boxes [R, 5] to the maximum in each bin, [R, C, *output_size].

    A box is (batch index, x1, y1, x2, y2), and is rounded to whole pixels. See `roi_pool`.
    """

    def __init__(self, output_size: Size, spatial_scale: float = 1.0) -> None:
        super().__init__()
        self.output_size = output_size
        self.spatial_scale = float(spatial_scale)

    def forward(self, input: Tensor, rois: Boxes) -> Tensor:
        return roi_pool(input, rois, self.output_size, self.spatial_scale)


class RRoIAlign(SettingsModule):
    """[N, C, H, W] and rotated boxes [R, 6] to upright bilinear crops, [R, C, *output_size].

    A box is (batch index, cx, cy, w, h, degrees counter-clockwise), and is not rounded.
    See `rroi_align`.
    """

    def __init__(
        self, output_size: Size, spatial_scale: float = 1.0, sampling_ratio: int = -1
    ) -> None:
        super().__init__()
        self.output_size = output_size
        self.spatial_scale = float(spatial_scale)
        self.sampling_ratio = sampling_ratio

    def forward(self, input: Tensor, boxes: Boxes) -> Tensor:
        return rroi_align(input, boxes, self.output_size, self.spatial_scale, self.sampling_ratio)


class DeformablePSROIPool(SettingsModule):
    """[N, C, H, W], boxes [R, 5] and offsets [R, 2K, *part_size] to [R, output_dim, *output_size].

    A box is (batch index, x1, y1, x2, y2), and is rounded before it is scaled. An offset is a
    fraction of its sides, times `trans_std`. See `deformable_psroi_pool`.
    """

    def __init__(
        self,
        output_size: Size,
        spatial_scale: float = 1.0,
        *,
        output_dim: int | None = None,
        group_size: Size = 1,
        part_size: Size | None = None,
        sample_per_part: int = 1,
        trans_std: float = 0.1,
    ) -> None:
        super().__init__()
        self.output_size = output_size
        self.spatial_scale = float(spatial_scale)
        self.output_dim = output_dim
        self.group_size = group_size
        self.part_size = part_size
        self.sample_per_part = sample_per_part
        self.trans_std = float(trans_std)

    def forward(self, input: Tensor, boxes: Boxes, trans: Tensor | None = None) -> Tensor:
        return deformable_psroi_pool(
            input,
            boxes,
            trans,
            self.output_size,
            self.spatial_scale,
            output_dim=self.output_dim,
            group_size=self.group_size,
            part_size=self.part_size,
            sample_per_part=self.sample_per_part,
            trans_std=self.trans_std,
        )
