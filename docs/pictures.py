"""Draws each operator's geometry."""

from pathlib import Path
from unittest import mock

import numpy as np
from matplotlib import patches
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from support import reference
from support.cases import Case
from support.reference import core, siblings

HEIGHT, WIDTH = 9, 12
X = np.zeros((1, 1, HEIGHT, WIDTH), np.float32)
BINS = {"pooled_h": 2, "pooled_w": 3, "spatial_scale": 1.0}
OFFSETS = np.float32([[[[-1, 0, 1.5], [0, 0, 1]], [[-1.5, 0, -1], [1, 1.5, 0]]]])


def panels(*titles: str) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(3.4 * len(titles), 2.9), layout="constrained")
    axes = list(figure.subplots(1, len(titles), squeeze=False)[0])
    for axis, title in zip(axes, titles, strict=True):
        axis.set(xlim=(-0.5, WIDTH - 0.5), ylim=(HEIGHT - 0.5, -0.5), aspect="equal")
        axis.set_title(title, fontsize=9)
        axis.set_xticks(np.arange(WIDTH) + 0.5, minor=True)
        axis.set_yticks(np.arange(HEIGHT) + 0.5, minor=True)
        axis.grid(which="minor", color="0.88")
        axis.tick_params(which="both", length=0, labelsize=7)
        axis.set_axisbelow(True)
    return figure, axes


def outline(axis: Axes, cx: float, cy: float, w: float, h: float, degrees: float = 0) -> None:
    corner = cx - w / 2, cy - h / 2
    axis.add_patch(
        patches.Rectangle(corner, w, h, angle=-degrees, rotation_point="center", fill=False)
    )


def bins_of(case: Case) -> list[core.Bin]:
    found, pool_samples = [], core.pool_samples

    def recording(x, shape, bins, *arguments, **options):
        found.extend(bins)
        return pool_samples(x, shape, found, *arguments, **options)

    with (
        mock.patch.object(core, "pool_samples", recording),
        mock.patch.object(siblings, "pool_samples", recording),
    ):
        reference.evaluate(case)
    return found


def samples(axis: Axes, op: str, attributes: dict, box: list[float], *offsets: np.ndarray) -> None:
    """One colour for each bin."""
    for item in bins_of(Case(op, attributes, [X, np.float32([[0, *box]]), *offsets])):
        axis.scatter(item.xs, item.ys, s=14)
    x1, y1, x2, y2, *angle = box
    if angle:
        outline(axis, x1, y1, x2, y2, angle[0] if op == "RRoIAlign" else np.degrees(angle[0]))
    else:
        outline(axis, (x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1)


def corner_pool() -> Figure:
    figure, axes = panels("X", "mode 0, top", "mode 2, left")
    x = X.copy()
    x[0, 0, [2, 6, 6], [4, 4, 9]] = [1, 0.6, 0.3]
    pooled = [
        reference.evaluate(Case("MMCVCornerPool", {"mode": mode}, [x]))[0][0] for mode in (0, 2)
    ]
    for axis, values in zip(axes, [x, *pooled], strict=True):
        axis.imshow(values[0, 0], cmap="Blues")
    return figure


def roi_pool() -> Figure:
    figure, (axis,) = panels("Box (1.4, 0.6, 8.7, 7.2): 2 x 3 windows")
    rois = np.float32([[0, 1.4, 0.6, 8.7, 7.2]])
    ramp = np.arange(X.size, dtype=np.float32).reshape(X.shape)
    first, last = (
        reference.evaluate(Case("RoIPool", BINS, [x, rois]))[0][1].ravel() for x in (-ramp, ramp)
    )
    for index, (start, end) in enumerate(zip(first, last, strict=True)):
        top, left = divmod(start, WIDTH)
        size = end % WIDTH - left + 1, end // WIDTH - top + 1
        axis.add_patch(
            patches.Rectangle((left - 0.5, top - 0.5), *size, color=f"C{index}", alpha=0.4)
        )
    outline(axis, 5.05, 3.9, 7.3, 6.6)
    return figure


def rroi_align() -> Figure:
    figure, (axis,) = panels("Box (5.5, 4, 9, 4, 25°): 2 x 3 bins, ratio 2")
    samples(axis, "RRoIAlign", BINS | {"sampling_ratio": 2}, [5.5, 4, 9, 4, 25])
    return figure


def deformable_psroi_pool() -> Figure:
    figure, axes = panels("Box (2, 2, 9, 6): 2 x 3 bins of 3 x 3 samples", "With offsets")
    for axis, offsets in zip(axes, [[], [OFFSETS]], strict=True):
        samples(axis, "DeformablePSROIPool", BINS | {"sample_per_part": 3}, [2, 2, 9, 6], *offsets)
    return figure


def openmmlab() -> Figure:
    figure, axes = panels(
        "MMCVRoiAlign, aligned",
        "MMCVRoIAlignRotated, aligned",
        "MMCVDeformRoIPool",
        "MMCVRotatedFeatureAlign, cell (3, 4)",
    )
    common = {"spatial_scale": 1.0, "sampling_ratio": 2}
    align = common | {"output_height": 2, "output_width": 3, "aligned": 1}
    samples(axes[0], "MMCVRoiAlign", align | {"mode": "avg"}, [2, 2, 10, 7])
    samples(axes[1], "MMCVRoIAlignRotated", align | {"clockwise": 0}, [6, 4.5, 9, 4, 0.4])
    deform = common | {"pooled_height": 2, "pooled_width": 3, "gamma": 0.1}
    samples(axes[2], "MMCVDeformRoIPool", deform, [2, 2, 10, 7], OFFSETS)
    boxes = np.tile(np.float32([4, 6, 7, 4, 0.4]), (1, HEIGHT, WIDTH, 1))
    item = bins_of(
        Case("MMCVRotatedFeatureAlign", {"spatial_scale": 1.0, "points": 5}, [X, boxes])
    )[0]
    axes[3].scatter([4, *item.xs], [3, *item.ys], s=14)
    outline(axes[3], 6, 4, 7, 4, -np.degrees(0.4))
    return figure


def draw_all(folder: Path) -> None:
    for draw in (corner_pool, roi_pool, rroi_align, deformable_psroi_pool, openmmlab):
        draw().savefig(folder / f"{draw.__name__}.png", dpi=90)
