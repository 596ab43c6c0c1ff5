"""RoIAlign and R-FCN's two poolers, named and ordered as in `torchvision.ops`."""

from torch import Tensor

from . import _arguments
from ._arguments import POOLER_NAMES, Boxes, Size, cast, pair
from ._entry import fx_leaf
from ._module import SettingsModule
from ._operator import define

_ROI_ALIGN = define(
    "MMCVRoiAlign",
    "roi_align",
    rois="boxes",
    output_height="output_size[0]",
    output_width="output_size[1]",
)
_PS_ROI_POOL = define("PSRoIPool", "ps_roi_pool", **POOLER_NAMES)
_PS_ROI_ALIGN = define("PSRoIAlign", "ps_roi_align", **POOLER_NAMES)


@fx_leaf
def roi_align(
    input: Tensor,
    boxes: Boxes,
    output_size: Size,
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = False,
) -> Tensor:
    """Mask R-CNN's bilinear crop of upright boxes. Exports as `mmcv::MMCVRoiAlign`.

    Args:
        input: [N, C, H, W].
        boxes: [R, 5] of (batch index, x1, y1, x2, y2), or a list of [Ri, 4].
        output_size: The bins along each side.
        spatial_scale: Pixels of `input` for each unit of `boxes`.
        sampling_ratio: Samples along each side of a bin; 0 or less gives one for each pixel.
        aligned: Shift the boxes by half a pixel, and let them be smaller than one.

    Returns:
        [R, C, height, width]. Samples that are off the map count as 0.
    """
    x = _arguments.features(input)
    height, width = pair(output_size, "output_size")
    pooled = _ROI_ALIGN(
        x,
        _arguments.rois(boxes, x),
        output_height=height,
        output_width=width,
        spatial_scale=spatial_scale,
        sampling_ratio=sampling_ratio,
        aligned=int(aligned),
        mode="avg",
    )
    return cast(pooled, input.dtype)


@fx_leaf
def ps_roi_pool(
    input: Tensor, boxes: Boxes, output_size: Size, spatial_scale: float = 1.0
) -> Tensor:
    """R-FCN's position-sensitive mean over whole pixels. Exports as `ortops::PSRoIPool`.

    Args:
        input: [N, C, H, W], with C a multiple of the number of bins.
        boxes: [R, 5] of (batch index, x1, y1, x2, y2), or a list of [Ri, 4]. The scaled corners
            are rounded half away from zero, and the second is outside the box.
        output_size: The bins along each side.
        spatial_scale: Pixels of `input` for each unit of `boxes`.

    Returns:
        [R, C / bins, height, width]. As in torchvision, the last row and column of the map are
        never read. Unlike there, they get no gradient either.
    """
    x = _arguments.features(input)
    rois = _arguments.rois(boxes, x)
    height, width = pair(output_size, "output_size")
    pooled = _PS_ROI_POOL(x, rois, pooled_h=height, pooled_w=width, spatial_scale=spatial_scale)
    return cast(pooled, input.dtype)


@fx_leaf
def ps_roi_align(
    input: Tensor,
    boxes: Boxes,
    output_size: Size,
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
) -> Tensor:
    """Light-Head R-CNN's position-sensitive RoIAlign. Exports as `ortops::PSRoIAlign`.

    It is as `roi_align` with `aligned=True`, but each bin reads planes of its own: C is a multiple
    of the number of bins, and the result is [R, C / bins, height, width].
    """
    x = _arguments.features(input)
    height, width = pair(output_size, "output_size")
    pooled = _PS_ROI_ALIGN(
        x,
        _arguments.rois(boxes, x),
        pooled_h=height,
        pooled_w=width,
        spatial_scale=spatial_scale,
        sampling_ratio=sampling_ratio,
    )
    return cast(pooled, input.dtype)


class RoIAlign(SettingsModule):
    """[N, C, H, W] and boxes [R, 5] to bilinear crops, [R, C, *output_size].

    A box is (batch index, x1, y1, x2, y2), and is not rounded. See `roi_align`.
    """

    def __init__(
        self, output_size: Size, spatial_scale: float, sampling_ratio: int, aligned: bool = False
    ) -> None:
        super().__init__()
        self.output_size = output_size
        self.spatial_scale = float(spatial_scale)
        self.sampling_ratio = sampling_ratio
        self.aligned = bool(aligned)

    def forward(self, input: Tensor, rois: Boxes) -> Tensor:
        settings = self.output_size, self.spatial_scale, self.sampling_ratio, self.aligned
        return roi_align(input, rois, *settings)


class PSRoIPool(SettingsModule):
    """[N, C, H, W] and boxes [R, 5] to the mean in each bin, [R, C / bins, *output_size].

    A box is (batch index, x1, y1, x2, y2), and is rounded to whole pixels. See `ps_roi_pool`.
    """

    def __init__(self, output_size: Size, spatial_scale: float) -> None:
        super().__init__()
        self.output_size = output_size
        self.spatial_scale = float(spatial_scale)

    def forward(self, input: Tensor, rois: Boxes) -> Tensor:
        return ps_roi_pool(input, rois, self.output_size, self.spatial_scale)


class PSRoIAlign(SettingsModule):
    """[N, C, H, W] and boxes [R, 5] to bilinear crops, [R, C / bins, *output_size].

    A box is (batch index, x1, y1, x2, y2), and is not rounded. See `ps_roi_align`.
    """

    def __init__(self, output_size: Size, spatial_scale: float, sampling_ratio: int) -> None:
        super().__init__()
        self.output_size = output_size
        self.spatial_scale = float(spatial_scale)
        self.sampling_ratio = sampling_ratio

    def forward(self, input: Tensor, rois: Boxes) -> Tensor:
        return ps_roi_align(input, rois, self.output_size, self.spatial_scale, self.sampling_ratio)
