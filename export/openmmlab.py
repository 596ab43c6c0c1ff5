"""Pooling for rotated and deformable detectors, named and ordered as in `mmcv.ops`."""

from torch import Tensor

from . import _arguments
from ._arguments import Boxes, Size, cast, pair
from ._entry import also_takes, fx_leaf
from ._module import SettingsModule
from ._operator import define

_ROI_ALIGN_ROTATED = define(
    "MMCVRoIAlignRotated",
    "roi_align_rotated",
    output_height="output_size[0]",
    output_width="output_size[1]",
)
_DEFORM_ROI_POOL = define(
    "MMCVDeformRoIPool",
    "deform_roi_pool",
    pooled_height="output_size[0]",
    pooled_width="output_size[1]",
)
_ROTATED_FEATURE_ALIGN = define(
    "MMCVRotatedFeatureAlign", "rotated_feature_align", X="features", boxes="best_rbboxes"
)


# mmrotate's configs use these.
_also_takes_older_names = also_takes(out_size="output_size", sample_num="sampling_ratio")


@fx_leaf
@_also_takes_older_names
def roi_align_rotated(
    input: Tensor,
    rois: Boxes,
    output_size: Size,
    spatial_scale: float,
    sampling_ratio: int = 0,
    aligned: bool = True,
    clockwise: bool = False,
) -> Tensor:
    """mmcv's bilinear crop of rotated boxes. Exports as `mmcv::MMCVRoIAlignRotated`.

    Args:
        input: [N, C, H, W].
        rois: [R, 6] of (batch index, cx, cy, w, h, radians), or a list of [Ri, 5].
        output_size: The bins along each side.
        spatial_scale: Pixels of `input` for each unit of `rois`.
        sampling_ratio: Samples along each side of a bin; 0 gives one for each pixel.
        aligned: Shift the boxes by half a pixel, and let them be smaller than one.
        clockwise: Positive angles turn clockwise as the image is shown.

    Returns:
        [R, C, height, width].
    """
    x = _arguments.features(input)
    height, width = pair(output_size, "output_size")
    pooled = _ROI_ALIGN_ROTATED(
        x,
        _arguments.rois(rois, x, "rois"),
        output_height=height,
        output_width=width,
        spatial_scale=spatial_scale,
        sampling_ratio=sampling_ratio,
        aligned=int(aligned),
        clockwise=int(clockwise),
    )
    return cast(pooled, input.dtype)


@fx_leaf
def deform_roi_pool(
    input: Tensor,
    rois: Boxes,
    offset: Tensor | None,
    output_size: Size,
    spatial_scale: float = 1.0,
    sampling_ratio: int = 0,
    gamma: float = 0.1,
) -> Tensor:
    """mmcv's aligned RoIAlign over bins that offsets move. Exports as `mmcv::MMCVDeformRoIPool`.

    Args:
        input: [N, C, H, W].
        rois: [R, 5] of (batch index, x1, y1, x2, y2), or a list of [Ri, 4].
        offset: [R, 2, height, width] of x and y offsets, which have a gradient; or None.
        output_size: The bins along each side.
        spatial_scale: Pixels of `input` for each unit of `rois`.
        sampling_ratio: Samples along each side of a bin; 0 gives one for each pixel.
        gamma: The fraction of the box's side by which an offset of 1 moves a bin.

    Returns:
        [R, C, height, width].
    """
    x = _arguments.features(input)
    # mmcv also spells "no offsets" as a tensor of shape [0].
    if offset is None or (offset.dim() == 1 and offset.shape[0] == 0):
        offsets = None
    else:
        offsets = _arguments.geometry(offset, "offset", 4, x)
    height, width = pair(output_size, "output_size")
    pooled = _DEFORM_ROI_POOL(
        x,
        _arguments.rois(rois, x, "rois"),
        offsets,
        pooled_height=height,
        pooled_width=width,
        spatial_scale=spatial_scale,
        sampling_ratio=float(sampling_ratio),
        gamma=gamma,
    )
    return cast(pooled, input.dtype)


@fx_leaf
def rotated_feature_align(
    features: Tensor, best_rbboxes: Tensor, spatial_scale: float = 1 / 8, points: int = 1
) -> Tensor:
    """R3Det's refinement of features. Exports as `mmcv::MMCVRotatedFeatureAlign`.

    Args:
        features: [N, C, H, W].
        best_rbboxes: A box for each pixel, as [N, H, W, 5], [N, H * W, 5] or [N * H * W, 5] of
            (cy, cx, w, h, radians). As in mmcv the row comes first, and angles turn clockwise.
        spatial_scale: Pixels of `features` for each unit of the boxes.
        points: 1 samples each box at its centre; 5, at its corners too.

    Returns:
        [N, C, H, W]: each pixel plus the samples of its box.
    """
    x = _arguments.features(features, "features")
    boxes = _arguments.geometry(best_rbboxes, "best_rbboxes", None, x)
    refined = _ROTATED_FEATURE_ALIGN(x, boxes, spatial_scale=spatial_scale, points=points)
    return cast(refined, features.dtype)


class RoIAlignRotated(SettingsModule):
    """[N, C, H, W] and rotated boxes [R, 6] to upright bilinear crops, [R, C, *output_size].

    A box is (batch index, cx, cy, w, h, radians). See `roi_align_rotated`. As in mmcv,
    `out_size` and `sample_num` are other names for `output_size` and `sampling_ratio`.
    """

    @_also_takes_older_names
    def __init__(
        self,
        output_size: Size,
        spatial_scale: float,
        sampling_ratio: int = 0,
        aligned: bool = True,
        clockwise: bool = False,
    ) -> None:
        super().__init__()
        self.output_size = pair(output_size, "output_size")
        self.spatial_scale = float(spatial_scale)
        self.sampling_ratio = int(sampling_ratio)
        self.aligned = bool(aligned)
        self.clockwise = bool(clockwise)

    def forward(self, input: Tensor, rois: Boxes) -> Tensor:
        settings = self.output_size, self.spatial_scale, self.sampling_ratio
        return roi_align_rotated(input, rois, *settings, self.aligned, self.clockwise)


class DeformRoIPool(SettingsModule):
    """[N, C, H, W], boxes [R, 5] and offsets [R, 2, *output_size] to [R, C, *output_size].

    A box is (batch index, x1, y1, x2, y2), and is not rounded. See `deform_roi_pool`.
    """

    def __init__(
        self,
        output_size: Size,
        spatial_scale: float = 1.0,
        sampling_ratio: int = 0,
        gamma: float = 0.1,
    ) -> None:
        super().__init__()
        self.output_size = pair(output_size, "output_size")
        self.spatial_scale = float(spatial_scale)
        self.sampling_ratio = int(sampling_ratio)
        self.gamma = float(gamma)

    def forward(self, input: Tensor, rois: Boxes, offset: Tensor | None = None) -> Tensor:
        settings = self.output_size, self.spatial_scale, self.sampling_ratio, self.gamma
        return deform_roi_pool(input, rois, offset, *settings)
