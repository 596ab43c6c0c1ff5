"""The pyramid poolers as modules, with the interface of torchvision's."""

from typing import Any

import torch
from torch import Tensor, nn

from ._arguments import Boxes, Names, Size, pair
from ._entry import fx_leaf
from ._module import SettingsModule
from .multi_scale import multi_scale_roi_align, multi_scale_roi_align_rotated

# torchvision's detectors take only instances of its own class.
try:
    from torchvision.ops import MultiScaleRoIAlign as _Original
except Exception:  # It is optional, and beside another build of PyTorch it raises RuntimeError.
    _Original = nn.Module


def _example_value(size: Any) -> int:
    # int() of a symbolic size would fix it in the exported graph.
    example: Any = size.node.hint if isinstance(size, torch.SymInt) else size
    return int(example)


def _plain(size: int) -> int:
    if not torch.jit.is_scripting():
        return _example_value(size)
    return size


def _nearest_power_of_two(side: int, whole: int) -> float:
    """To side / whole. Under dynamo they stay symbols, which can be compared but not divided."""
    if side <= 0 or whole <= 0:
        raise ValueError("a map or an image has no rows, so the scales cannot be inferred")
    scale = 1.0
    while 2 * side * side < whole * whole:
        side, scale = 2 * side, scale / 2
    while side * side > 2 * whole * whole:
        whole, scale = 2 * whole, scale * 2
    return scale


@fx_leaf
def _named_maps(x: dict[str, Tensor], names: Names) -> list[Tensor]:
    maps: list[Tensor] = []
    for name, tensor in x.items():
        if name in names:
            maps.append(tensor)
    if len(maps) == 0:
        raise ValueError(f"x has the maps {list(x.keys())}, but must have one of {names}")
    return maps


@fx_leaf
def _inferred_scales(maps: list[Tensor], image_shapes: list[tuple[int, int]]) -> list[float]:
    """As in torchvision, they are powers of two, from the heights."""
    if len(image_shapes) == 0:
        raise ValueError("image_shapes is empty, but must have a size for each image")
    height = max([_plain(shape[0]) for shape in image_shapes])
    return [_nearest_power_of_two(_plain(x.shape[-2]), height) for x in maps]


class _Pyramid(SettingsModule):
    scales: list[float] | None

    def __init__(self, featmap_names: Names, output_size: Size, sampling_ratio: int) -> None:
        # Of torchvision's class, only the type is inherited.
        nn.Module.__init__(self)
        self.featmap_names = featmap_names
        self.output_size = pair(output_size, "output_size")
        self.sampling_ratio = sampling_ratio
        self.scales = None

    def levels(
        self, x: dict[str, Tensor], image_shapes: list[tuple[int, int]]
    ) -> tuple[list[Tensor], list[float]]:
        """The scales of the first call are kept."""
        maps, scales = _named_maps(x, self.featmap_names), self.scales
        if scales is None:
            scales = _inferred_scales(maps, image_shapes)
            # Under torch.fx they are only a symbol.
            if isinstance(scales, list):
                self.scales = scales
        return maps, scales


class MultiScaleRoIAlign(_Pyramid, _Original):  # type: ignore[misc]
    """A drop-in for `torchvision.ops.MultiScaleRoIAlign`, which exports as one node.

    It takes a dict of maps [N, C, Hi, Wi], a list of boxes [Ri, 4] of (x1, y1, x2, y2), and the
    images' (height, width). It returns [R, C, *output_size]. See `multi_scale_roi_align`.
    """

    __repr__ = nn.Module.__repr__

    def __init__(
        self,
        featmap_names: Names,
        output_size: Size,
        sampling_ratio: int,
        *,
        canonical_scale: float = 224,
        canonical_level: int = 4,
    ) -> None:
        super().__init__(featmap_names, output_size, sampling_ratio)
        self.canonical_scale = float(canonical_scale)
        self.canonical_level = canonical_level

    def forward(
        self, x: dict[str, Tensor], boxes: Boxes, image_shapes: list[tuple[int, int]]
    ) -> Tensor:
        maps, scales = self.levels(x, image_shapes)
        return multi_scale_roi_align(
            maps,
            boxes,
            self.output_size,
            scales,
            self.sampling_ratio,
            canonical_scale=self.canonical_scale,
            canonical_level=self.canonical_level,
        )


def pool_for_torchvision(
    self: Any, x: dict[str, Tensor], boxes: list[Tensor], image_shapes: list[tuple[int, int]]
) -> Tensor:
    """A `forward` for torchvision's own class, which leaves the module as it is."""
    maps, scales = _named_maps(x, self.featmap_names), self.scales
    return multi_scale_roi_align(
        maps,
        boxes,
        self.output_size,
        _inferred_scales(maps, image_shapes) if scales is None else scales,
        self.sampling_ratio,
        canonical_scale=float(self.canonical_scale),
        canonical_level=self.canonical_level,
    )


class MultiScaleRoIAlignRotated(_Pyramid):
    """As `MultiScaleRoIAlign`, for boxes [Ri, 5] of (cx, cy, w, h, radians), with mmdet's levels.

    See `multi_scale_roi_align_rotated`.
    """

    def __init__(
        self,
        featmap_names: Names,
        output_size: Size,
        sampling_ratio: int,
        *,
        finest_scale: float = 56,
        aligned: bool = True,
        clockwise: bool = False,
    ) -> None:
        super().__init__(featmap_names, output_size, sampling_ratio)
        self.finest_scale = float(finest_scale)
        self.aligned = bool(aligned)
        self.clockwise = bool(clockwise)

    def forward(
        self, x: dict[str, Tensor], boxes: Boxes, image_shapes: list[tuple[int, int]]
    ) -> Tensor:
        maps, scales = self.levels(x, image_shapes)
        return multi_scale_roi_align_rotated(
            maps,
            boxes,
            self.output_size,
            scales,
            self.sampling_ratio,
            aligned=self.aligned,
            clockwise=self.clockwise,
            finest_scale=self.finest_scale,
        )
