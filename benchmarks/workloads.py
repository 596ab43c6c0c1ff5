"""The detector workloads: normal features, and boxes inside the image with log-uniform sides."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from support.cases import Case

Array = NDArray[np.float32]
Shape = tuple[int, ...]


@dataclass
class Workload:
    name: str
    make: Callable[[], Case]
    goal: float | None = None  # Times the fastest peer.


def normal(*shape: int) -> Array:
    return np.random.default_rng(sum(shape)).standard_normal(shape, np.float32)


def boxes(
    count: int, extent: tuple[float, float], sides: tuple[float, float], turn: float
) -> Array:
    """Corners; or, given the largest angle `turn`, centres, sides and angles."""
    rng = np.random.default_rng(count)
    size = np.minimum(np.exp(rng.uniform(*np.log(sides), (count, 2))), extent)
    low = rng.random((count, 2)) * (extent - size)
    angles = rng.uniform(-turn, turn, (count, 1))
    return np.hstack(
        [low + size / 2, size, angles] if turn else [low, low + size], dtype=np.float32
    )


@dataclass
class Scene:
    """A map and the boxes on it. `sides` are in pixels of the image."""

    shape: Shape
    count: int
    sides: tuple[float, float]
    scale: float
    size: tuple[int, int] = (7, 7)
    ratio: int = 2

    def rois(self, turn: float = 0) -> Array:
        extent = (self.shape[3] - 1) / self.scale, (self.shape[2] - 1) / self.scale
        images = np.arange(self.count)[:, None] * self.shape[0] // self.count
        return np.hstack([images, boxes(self.count, extent, self.sides, turn)], dtype=np.float32)

    def case(
        self, op: str, sizes: str = "pooled_h pooled_w", turn: float = 0, **more: object
    ) -> Case:
        attributes = dict(zip(sizes.split(), self.size, strict=True), spatial_scale=self.scale)
        return Case(op, attributes | more, [normal(*self.shape), self.rois(turn)])

    def roi_pool(self, outputs: int = 1) -> Case:
        case = self.case("RoIPool")
        case.output_count = outputs
        return case

    def rroi_align(self) -> Case:
        return self.case("RRoIAlign", turn=90, sampling_ratio=self.ratio)

    def deformable(self, group: int) -> Case:
        case = self.case("DeformablePSROIPool", group_size=[group] * 2, sample_per_part=self.ratio)
        return case.with_input(2, normal(self.count, 2, *self.size))

    def roi_align(self) -> Case:
        settings = {"sampling_ratio": self.ratio, "aligned": 1, "mode": "avg"}
        return self.case("MMCVRoiAlign", "output_height output_width", **settings)

    def ps_roi_pool(self) -> Case:
        return self.case("PSRoIPool")

    def ps_roi_align(self) -> Case:
        return self.case("PSRoIAlign", sampling_ratio=self.ratio)

    def roi_align_rotated(self) -> Case:
        settings = {"sampling_ratio": self.ratio, "aligned": 1, "clockwise": 1}
        return self.case("MMCVRoIAlignRotated", "output_height output_width", 1.57, **settings)

    def deform_roi_pool(self) -> Case:
        settings = {"sampling_ratio": float(self.ratio), "gamma": 0.1}
        case = self.case("MMCVDeformRoIPool", "pooled_height pooled_width", **settings)
        return case.with_input(2, normal(self.count, 2, *self.size))

    def feature_align(self, points: int) -> Case:
        images, _, height, width = self.shape
        pixels = np.moveaxis(np.indices((height, width)), 0, -1) + normal(images, height, width, 2)
        shapes = boxes(pixels.size // 2, (1e6, 1e6), self.sides, 1.57)[:, 2:]
        rows = np.concatenate([pixels / self.scale, shapes.reshape(*pixels.shape[:3], 3)], axis=3)
        attributes = {"spatial_scale": self.scale, "points": points}
        return Case("MMCVRotatedFeatureAlign", attributes, [normal(*self.shape), np.float32(rows)])

    def pyramid(self) -> Case:
        images, channels, height, width = self.shape
        maps = [normal(images, channels, -(-height >> k), -(-width >> k)) for k in range(4)]
        attributes = {"pooled_h": self.size[0], "pooled_w": self.size[1]}
        attributes |= {"sampling_ratio": self.ratio}
        scales = [self.scale / 2**level for level in range(4)]
        return Case("MultiScaleRoIAlign", attributes, [self.rois(), *maps]).but(
            spatial_scales=scales
        )


def corner_pool(shape: Shape, mode: int) -> Case:
    return Case("MMCVCornerPool", {"mode": mode}, [normal(*shape)])


def cummax(shape: Shape, dim: int, outputs: int) -> Case:
    return Case("cummax", {"dim": dim}, [normal(*shape)], outputs)


CORNERNET = (1, 128, 128, 128)
DOTA_P3 = Scene((1, 256, 128, 128), 1000, (32, 224), 1 / 8)
FPN_P3 = Scene((1, 256, 100, 152), 1000, (32, 224), 1 / 8)
RFCN_CLS = Scene((1, 3969, 38, 50), 300, (32, 512), 1 / 16)
LIGHT_HEAD = Scene((1, 490, 50, 84), 1000, (32, 512), 1 / 16)

CORE = [
    Workload("cornernet top", partial(corner_pool, CORNERNET, 0), 25),
    Workload("cornernet bottom", partial(corner_pool, CORNERNET, 1), 25),
    Workload("cornernet left", partial(corner_pool, CORNERNET, 2), 10),
    Workload("cornernet right", partial(corner_pool, CORNERNET, 3), 10),
    Workload("RoIPool vgg16", Scene((1, 512, 38, 50), 300, (32, 512), 1 / 16).roi_pool, 4),
    Workload("RoIPool fpn-p2", Scene((1, 256, 200, 304), 1000, (16, 112), 1 / 4).roi_pool, 4),
    Workload("RoIPool few-boxes", Scene((1, 256, 100, 152), 8, (32, 224), 1 / 8).roi_pool, 2),
    Workload("RRoIAlign dota-p3", DOTA_P3.rroi_align, 35),
    Workload("RRoIAlign dota-p2", Scene((1, 256, 256, 256), 2000, (12, 112), 1 / 4).rroi_align, 35),
    Workload(
        "RRoIAlign text", Scene((1, 32, 160, 160), 32, (24, 160), 1 / 4, (8, 64), -1).rroi_align, 8
    ),
    Workload(
        "Deformable rfcn-cls",
        partial(replace(RFCN_CLS, ratio=4).deformable, 7),
        100,
    ),
    Workload(
        "Deformable light-head",
        partial(replace(LIGHT_HEAD, ratio=4).deformable, 7),
        60,
    ),
    Workload(
        "Deformable dcn-fpn",
        partial(Scene((1, 256, 100, 152), 1000, (32, 224), 1 / 8, ratio=4).deformable, 1),
        50,
    ),
]

SIBLINGS = [
    Workload("cummax down", partial(cummax, CORNERNET, 2, 1), 5),
    Workload("cummax across", partial(cummax, CORNERNET, 3, 1), 5),
    Workload("cummax down, indices", partial(cummax, CORNERNET, 2, 2), 5),
    Workload("cummax across, indices", partial(cummax, CORNERNET, 3, 2), 5),
    Workload("MMCVRoiAlign", FPN_P3.roi_align, 18),
    Workload("MMCVRoIAlignRotated", DOTA_P3.roi_align_rotated, 18),
    Workload("MMCVDeformRoIPool", FPN_P3.deform_roi_pool, 18),
    Workload("MMCVRotatedFeatureAlign", partial(DOTA_P3.feature_align, 5), 18),
    Workload("MultiScaleRoIAlign", Scene((1, 256, 200, 304), 1000, (16, 640), 1 / 4).pyramid),
    Workload("PSRoIPool", RFCN_CLS.ps_roi_pool),
    Workload("PSRoIAlign", RFCN_CLS.ps_roi_align),
]

# The goals are against torchvision.
TORCHVISION = [
    Workload("roi_align fpn-p3", FPN_P3.roi_align, 10),
    Workload("roi_align fpn-p3, adaptive", replace(FPN_P3, ratio=-1).roi_align, 10),
    Workload("roi_align vgg16", Scene((1, 512, 38, 50), 300, (32, 512), 1 / 16).roi_align, 10),
    Workload("ps_roi_pool rfcn-cls", RFCN_CLS.ps_roi_pool, 10),
    Workload("ps_roi_pool light-head", LIGHT_HEAD.ps_roi_pool, 5),
    Workload("ps_roi_align rfcn-cls", RFCN_CLS.ps_roi_align, 10),
    Workload("ps_roi_align rfcn-cls, adaptive", replace(RFCN_CLS, ratio=-1).ps_roi_align, 10),
    Workload("ps_roi_align light-head", LIGHT_HEAD.ps_roi_align, 5),
    Workload("ps_roi_align light-head, adaptive", replace(LIGHT_HEAD, ratio=-1).ps_roi_align, 5),
]

# Other uses in real detectors, by which a strategy can earn its place.
OTHER_USES = [
    Workload("RoIPool wsddn", Scene((1, 512, 86, 114), 2000, (32, 800), 1 / 8).roi_pool),
    Workload("RRoIAlign dota-p3, ratio 4", replace(DOTA_P3, ratio=4).rroi_align),
    Workload(
        "RRoIAlign image crops", Scene((1, 3, 720, 1280), 50, (40, 400), 1, (32, 128), 1).rroi_align
    ),
    Workload(
        "MMCVRoiAlign mask targets",
        Scene((8, 1, 800, 1344), 128, (32, 500), 1, (28, 28), 0).roi_align,
    ),
    Workload(
        "MMCVDeformRoIPool few-boxes",
        Scene((2, 256, 200, 304), 32, (16, 112), 1 / 4).deform_roi_pool,
    ),
]
