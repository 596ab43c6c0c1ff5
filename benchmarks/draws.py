"""Draws shapes that nobody tuned for."""

import math
from functools import partial

import numpy as np

from benchmarks import detections, workloads, zero_border
from benchmarks.workloads import Scene
from support.cases import Case

# These keep a case, with its slowest peer, to a few seconds.
MAX_ELEMENTS = 4e7
MAX_READS = 2e8

OUTPUT_SIZES = [(1, 1), (2, 2), (3, 5), (7, 7), (7, 7), (14, 14), (8, 64), (32, 128)]
FAMILIES = ["scan", "RoIPool", "RoIPool", "rotated", "rotated", "deformable", "RoiAlign", "other"]
FAMILIES += ["attention", "convolution", "grid"]


class Draw:
    def __init__(self, seed: int, index: int) -> None:
        self.rng = np.random.default_rng(seed * 100_000 + index)

    def pick(self, count: int) -> int:
        return int(self.rng.integers(count))

    def between(self, low: float, high: float) -> int:
        """Log-uniform."""
        return int(math.exp(self.rng.uniform(math.log(low), math.log(high + 1))))

    def shape(self, groups: int = 1) -> tuple[int, int, int, int]:
        while True:
            channels = [3, self.between(1, 2048), 2 ** self.pick(12)][self.pick(3)] * groups
            height = self.between(7, 2160)
            width = min(max(int(height * self.rng.uniform(0.6, 1.8)), 7), 3840)
            shape = [1, 1, self.between(1, 16)][self.pick(3)], channels, height, width
            if math.prod(shape) <= MAX_ELEMENTS:
                return shape

    def scene(self, group: int = 1, ratios: tuple[int, ...] = (0, 1, 2, 2, 4)) -> Scene:
        while True:
            shape, count = self.shape(group**2), self.between(1, 10_000)
            size = (group, group) if group > 1 else OUTPUT_SIZES[self.pick(len(OUTPUT_SIZES))]
            largest = self.between(2, max(shape[2:]))
            ratio = ratios[self.pick(len(ratios))]
            reads = math.prod(size) * max(ratio, 1) ** 2 * 4 + (0 if ratio else largest**2 * 2)
            if count * (shape[1] // group**2 + 2) * reads <= MAX_READS:
                return Scene(
                    shape, count, (4 * max(largest / 6, 1), 4 * largest), 1 / 4, size, ratio
                )

    def attention(self) -> tuple[str, Case]:
        while True:
            height, width = self.between(4, 200), self.between(4, 300)
            levels = [(-(-height >> k), -(-width >> k)) for k in range(1 + self.pick(5))]
            queries = [None, self.between(1, 10_000)][self.pick(2)]
            heads, points, images = 2 ** self.pick(5), self.between(1, 8), self.between(1, 4)
            channels = [32, 2 ** self.pick(8), self.between(1, 256)][self.pick(3)]
            rows = max(queries or 0, 2 * height * width)
            if images * rows * heads * (channels + 4) * len(levels) * points <= MAX_READS / 4:
                settings = levels, queries, heads, channels, points, images
                return str(settings), zero_border.attention(*settings)

    def convolution(self) -> tuple[str, Case]:
        while True:
            shape, side, stride = self.shape(), [1, 3, 3, 3, 5][self.pick(5)], 1 + self.pick(4) // 3
            groups, offset_groups = (
                math.gcd(shape[1], [1, 1, 2 ** self.pick(7)][self.pick(3)]) for _ in range(2)
            )
            outputs = groups * self.between(1, max(512 // groups, 1))
            samples = math.prod(shape) * side**2 / stride**2
            if samples * (1 + outputs / groups / 64) <= MAX_READS / 8:
                settings = shape, outputs, side, stride, groups, offset_groups, self.pick(4) > 0
                return str(settings), zero_border.convolution(*settings)

    def grid(self) -> tuple[str, Case]:
        while True:
            shape, points = self.shape(), self.between(10, 1e6)
            modes = self.pick(3), [0, 0, 0, 0, 1, 2][self.pick(6)]
            if self.pick(2) and math.prod(shape) * 20 <= MAX_READS:
                return f"{shape} warp, modes {modes}", zero_border.warp(shape, *modes)
            if shape[0] * shape[1] * points * 20 <= MAX_READS:
                name = f"{shape} {points} points, modes {modes}"
                return name, zero_border.scattered(shape, points, *modes)

    def case(self, only: str = "") -> tuple[str, Case]:
        """Of a family whose name contains `only`."""
        families = [family for family in FAMILIES if only in family]
        family = families[self.pick(len(families))]
        if family in ("attention", "convolution", "grid"):
            return getattr(self, family)()
        if family == "scan":
            shape, mode = self.shape(), self.pick(6)
            if mode < 4:
                return f"{shape} mode {mode}", workloads.corner_pool(shape, mode)
            return f"{shape} dim {mode - 2}, indices", workloads.cummax(shape, mode - 2, 2)
        if family == "other" and self.pick(2):
            count, classes = self.between(10, 1500), self.between(1, 8)
            corners = detections.clustered(count, self.between(1, count))
            passing = self.between(1, count * classes)
            return f"{count} boxes, {classes} classes", [
                detections.nms(corners),
                detections.batched(corners, classes, 0.5),
                detections.standard(corners, 0.5, classes, passing, self.between(1, 10_000)),
                detections.nms_match(count, classes),
                detections.aerial(count, classes, passing),
            ][self.pick(5)]
        return self.pooling_case(family)

    def pooling_case(self, family: str) -> tuple[str, Case]:
        if family == "RoIPool":
            scene = self.scene(ratios=(0,))
            case = scene.roi_pool(1 + (self.pick(4) == 0))
        elif family == "rotated":
            scene = self.scene()
            case = scene.rroi_align() if self.pick(2) else scene.roi_align_rotated()
        elif family == "deformable":
            group = [1, 3, 7][self.pick(3)]
            scene = self.scene(group, (1, 2, 4))
            twins = [scene.ps_roi_pool, scene.ps_roi_align] if group > 1 else []
            case = [partial(scene.deformable, group), *twins][self.pick(1 + len(twins))]()
        else:
            scene = self.scene()
            case = scene.roi_align() if family == "RoiAlign" else self.other_case(scene)
        sides = "-".join(f"{side / 4:.0f}" for side in scene.sides)
        name = f"{scene.shape} R={scene.count} sides={sides} {scene.size} ratio={scene.ratio}"
        return name + ", argmaxes" * (case.output_count - 1), case

    def other_case(self, scene: Scene) -> Case:
        choice = self.pick(3)
        if choice == 0 and math.prod(scene.shape) * 20 <= MAX_READS:
            return scene.feature_align([1, 5][self.pick(2)])
        return scene.pyramid() if choice == 1 else scene.deform_roi_pool()
