"""What the peers need to know about a RoI operator's case."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.workloads import Array
from support.cases import Case


@dataclass
class Pooling:
    """The settings that the RoI operators have under different names."""

    size: tuple[int, int]
    scale: float
    ratio: int

    @staticmethod
    def of(case: Case) -> "Pooling":
        def first(*names: str) -> Any:
            return next((case.attributes[name] for name in names if name in case.attributes), 0)

        size = (
            first("pooled_h", "output_height", "pooled_height"),
            first("pooled_w", "output_width", "pooled_width"),
        )
        ratio = max(int(first("sampling_ratio", "sample_per_part")), 0)
        return Pooling(size, first("spatial_scale"), ratio)


def upright(rois: Array) -> Array:
    if rois.shape[1] == 5:
        return rois
    return np.hstack(
        [rois[:, :1], rois[:, 1:3] - rois[:, 3:5] / 2, rois[:, 1:3] + rois[:, 3:5] / 2]
    )
