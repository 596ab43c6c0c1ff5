"""NMSRotated's overlap, against shapely."""

import numpy as np
import pytest

from support.cases import Case
from support.reference.siblings import greedy

shapely = pytest.importorskip("shapely")
affinity = pytest.importorskip("shapely.affinity")


def iou(first, second):
    def polygon(box):
        (cx, cy), (w, h, angle) = box[:2] - first[:2], box[2:]
        upright = shapely.box(cx - w / 2, cy - h / 2, cx + w / 2, cy + h / 2)
        return affinity.rotate(upright, angle, (cx, cy), use_radians=True)

    first, second = np.float64(first), np.float64(second)
    shared = polygon(first).intersection(polygon(second)).area
    return shared / (first[2] * first[3] + second[2] * second[3] - shared)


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
    for scores in ([2, 1], [1, 2]):
        assert len(kept(runner, boxes, scores, iou(*boxes) + 1e-6)) == 2
        assert len(kept(runner, boxes, scores, iou(*boxes) - 1e-6)) == 1


def test_a_tie_with_the_threshold_does_not_suppress(runner):
    assert kept(runner, PAIRS["identical"], [1, 1], 1) == [0, 1]
    assert kept(runner, PAIRS["nested along an edge"], [1, 1], 0.5) == [0, 1]
    assert kept(runner, PAIRS["touching edges"], [1, 1], 0) == [0, 1]


@pytest.mark.parametrize("seed", range(4))
def test_random_scenes(runner, seed):
    rng = np.random.default_rng(seed)
    boxes = np.float32(rng.uniform([0, 0, 1, 1, -7], [60, 60, 30, 12, 7], (50, 5)))
    scores = np.where(rng.random(50) < 0.1, np.nan, rng.uniform(0.1, 1, 50))
    suppresses = np.array([[iou(a, b) for b in boxes] for a in boxes]) > seed / 10 + 0.01
    want = [index for index, _ in greedy(scores, suppresses) if scores[index] > 0]
    assert kept(runner, boxes, scores, seed / 10 + 0.01) == want
