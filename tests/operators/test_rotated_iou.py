"""NMSRotated's overlap, against shapely."""

import numpy as np
import pytest

from support.cases import Case
from support.reference.suppression import rotated_ious


def kept(runner, boxes, scores, threshold):
    attributes = {"iou_threshold": float(threshold), "score_threshold": 0.0}
    inputs = [np.float32([boxes]), np.float32([[scores]])]
    return runner.forward(Case("NMSRotated", attributes, inputs))[0][:, 2].tolist()


PAIRS = {
    "identical": [[5, 6, 8, 3, 0.7], [5, 6, 8, 3, 0.7]],
    "a quarter turn with swapped sides": [[5, 6, 8, 3, 0.7], [5, 6, 3, 8, 0.7 + np.pi / 2]],
    "almost identical": [[5, 6, 8, 3, 0.7], [5, 6, 8, 3, 0.7000001]],
    "nested": [[5, 6, 80, 30, 0.7], [6, 6, 3, 2, -0.4]],
    "nested along an edge": [[0, 0, 8, 4, 0], [2, 0, 4, 4, 0]],
    "touching edges": [[0, 0, 4, 4, 0], [4, 0, 4, 4, 0]],
    "touching at a corner": [[0, 0, 4, 4, 0], [2 + 2**0.5, 0, 2, 2, np.pi / 4]],
    "an octagon": [[0, 0, 4, 4, 0], [0, 0, 4, 4, np.pi / 4]],
    "thin and parallel": [[0, 0, 1000, 1e-3, 0.5], [0, 4e-4, 1000, 1e-3, 0.5]],
    "thin and crossing": [[0, 0, 1000, 1e-2, 0.5], [1, 0.55, 1000, 1e-2, 0.50002]],
    "tiny": [[0, 0, 1e-9, 1e-9, 0.1], [2e-10, 0, 1e-9, 1e-9, 0.9]],
    "far from the origin": [[1e7, -1e7, 6, 3, 0.3], [1e7 + 1, -1e7 + 1, 5, 4, 1.1]],
}


@pytest.mark.parametrize("name", PAIRS)
def test_the_threshold_falls_on_the_overlap(runner, name):
    boxes = np.float32(PAIRS[name])
    iou = rotated_ious(boxes)[0, 1]
    for scores in ([2, 1], [1, 2]):
        assert len(kept(runner, boxes, scores, iou + 1e-6)) == 2
        assert len(kept(runner, boxes, scores, iou - 1e-6)) == 1


def test_a_tie_with_the_threshold_does_not_suppress(runner):
    assert kept(runner, PAIRS["identical"], [1, 1], 1) == [0, 1]
    assert kept(runner, PAIRS["nested along an edge"], [1, 1], 0.5) == [0, 1]
    assert kept(runner, PAIRS["touching edges"], [1, 1], 0) == [0, 1]
