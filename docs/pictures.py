"""Draws each operator's geometry."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from matplotlib import patches
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from support import reference
from support.cases import Case
from support.reference import core, siblings

HEIGHT, WIDTH = 9, 12
X = np.zeros((1, 1, HEIGHT, WIDTH), np.float32)
SIZE = 2, 3
BINS = {"pooled_h": SIZE[0], "pooled_w": SIZE[1]}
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


def as_rois(*box: float) -> np.ndarray:
    return np.float32([[0, *box]])


def samples(axis: Axes, bins: Iterable[core.Bin]) -> None:
    """One colour for each bin."""
    for item in bins:
        axis.scatter(item.xs, item.ys, s=14)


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
    rois = as_rois(1.4, 0.6, 8.7, 7.2)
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
    box = 5.5, 4, 9, 4, 25
    samples(axis, core.rotated_bins(X, as_rois(*box), SIZE, 1, 2, np.radians))
    outline(axis, *box)
    return figure


def deformable_psroi_pool() -> Figure:
    figure, axes = panels("Box (2, 2, 9, 6): 2 x 3 bins of 3 x 3 samples", "With offsets")
    for axis, offsets in zip(axes, [None, OFFSETS], strict=True):
        rois = as_rois(2, 2, 9, 6)
        samples(axis, core.deformable_bins(X, rois, offsets, SIZE, 1, (1, 1), SIZE, 1, 3, 0.1))
        outline(axis, 5.5, 4, 7, 4)
    return figure


def openmmlab() -> Figure:
    figure, axes = panels(
        "MMCVRoiAlign, aligned",
        "MMCVRoIAlignRotated, aligned",
        "MMCVDeformRoIPool",
        "MMCVRotatedFeatureAlign, pixel (3, 4)",
    )
    upright, rotated = as_rois(2, 2, 10, 7), as_rois(6, 4.5, 9, 4, 0.4)
    for axis, offsets in [(axes[0], None), (axes[2], OFFSETS)]:
        samples(axis, siblings.upright_bins(X, upright, SIZE, 1, 2, True, offsets, gamma=0.1))
        outline(axis, 6, 4.5, 8, 5)
    samples(axes[1], core.rotated_bins(X, rotated, SIZE, 1, 2, float, aligned=True))
    outline(axes[1], 6, 4.5, 9, 4, np.degrees(0.4))
    (item,) = siblings.pixel_bins(X, np.float32([[[[4, 6, 7, 4, 0.4]]]]), 1, points=5)
    axes[3].scatter([4, *item.xs], [3, *item.ys], s=14)
    outline(axes[3], 6, 4, 7, 4, -np.degrees(0.4))
    return figure


def angles() -> Figure:
    figure, axes = panels(
        "Counter-clockwise: the poolers", "Clockwise: nms_rotated, rotated_feature_align"
    )
    for axis, degrees in zip(axes, (30, -30), strict=True):
        outline(axis, 5.5, 4, 9, 3, degrees)
        tip = 5.5 + 4.5 * np.cos(np.radians(degrees)), 4 - 4.5 * np.sin(np.radians(degrees))
        axis.plot([5.5, 10], [4, 4], ":", color="0.4")
        axis.annotate("", tip, (5.5, 4), arrowprops={"arrowstyle": "->", "color": "C0"})
        axis.text(7.3, 4 - degrees / 75, "+30°", color="C0", va="center")
    return figure


def draw_all(folder: Path) -> None:
    for draw in (corner_pool, roi_pool, rroi_align, deformable_psroi_pool, openmmlab, angles):
        draw().savefig(folder / f"{draw.__name__}.png", dpi=90)
