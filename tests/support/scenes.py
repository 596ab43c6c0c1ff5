"""Cases of given sizes, with boxes all over the map."""

import numpy as np

from support.cases import Case
from support.random_cases import Draw


def scattered_boxes(draw, sides, rotated=False):
    """Some reach over the border, and the first is off the map."""
    centres = draw.rng.random((draw.count, 2)) * (draw.width, draw.height)
    centres[0] = -1000
    sides = draw.rng.uniform(*sides, (draw.count, 2))
    angles = draw.rng.uniform(-90, 90, (draw.count, 1))
    boxes = [centres, sides, angles] if rotated else [centres - sides / 2, centres + sides / 2]
    rois = np.hstack([draw.rng.integers(0, draw.images, (draw.count, 1)), *boxes])
    return rois.astype(np.promote_types(draw.dtype, np.float32))


def scene(op, dtype, shape, count, sides, size, **attributes):
    draw = Draw(count, dtype)
    draw.images, channels, draw.height, draw.width = shape
    draw.count, draw.size, draw.scale = count, size, 1.0
    rois = scattered_boxes(draw, sides, op == "RRoIAlign")
    inputs = [draw.features(channels), rois]
    if op == "DeformablePSROIPool":
        inputs.append(draw.normal(count, 2 * attributes.pop("classes", 1), *size))
    return Case(op, draw.bins() | attributes, inputs)
