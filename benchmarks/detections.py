"""The workloads of suppression: boxes that cluster around objects, or spread over a scene."""

import math
from functools import partial

import numpy as np

from benchmarks.workloads import Array, Workload, boxes
from support.cases import Case


def scores(*shape: int) -> Array:
    """From 0 to 1, with no ties."""
    count = math.prod(shape)
    return np.float32(np.random.default_rng(0).permutation(count).reshape(shape) / count)


def passed_by(passing: int, count: int) -> float:
    return 1 - (passing + 0.5) / count


def clustered(count: int, objects: int, extent: tuple[float, float] = (1333, 800)) -> Array:
    """Each is an object's box, whose corners are off by about a sixth of its sides."""
    rng = np.random.default_rng(count)
    own = boxes(objects, extent, (24, 480), 0)[rng.integers(objects, size=count)]
    return np.float32(own + np.tile(own[:, 2:] - own[:, :2], 2) * rng.normal(0, 1 / 6, own.shape))


def spread(count: int, turn: float = 0) -> Array:
    """As dense as 4,700 boxes on a tile of 1024 x 1024 pixels."""
    side = 1024 * math.sqrt(count / 4700)
    return boxes(count, (side, side), (12, 64), turn)


def standard(
    corners: Array, threshold: float, classes: int = 1, passing: int = 0, most: int = 2**31 - 1
) -> Case:
    inputs = [corners[None], scores(1, classes, len(corners))]
    inputs += [np.int64([most]), np.float32([threshold])]
    if passing:
        inputs.append(np.float32([passed_by(passing, inputs[1].size)]))
    return Case("StandardNMS", {}, inputs)


def one_stage(passing: int, most: int = 300) -> Case:
    return standard(clustered(8400, 100, (640, 640)), 0.5, 80, passing, most)


def batched(corners: Array, labels: int, threshold: float) -> Case:
    own = np.random.default_rng(labels).integers(labels, size=len(corners))
    return Case("BatchedNMS", {"iou_threshold": threshold}, [corners, scores(len(corners)), own])


def nms_rotated(rotated: Array, classes: int, passing: int) -> Case:
    threshold = passed_by(passing, len(rotated) * classes)
    attributes = {"iou_threshold": 0.1, "score_threshold": threshold}
    return Case("NMSRotated", attributes, [rotated[None], scores(1, classes, len(rotated))])


def aerial(count: int, classes: int, passing: int) -> Case:
    return nms_rotated(boxes(count, (1024, 1024), (16, 160), 1.57), classes, passing)


def nms_match(count: int, classes: int, least_score: float = 0.05) -> Case:
    inputs = [boxes(count, (800, 800), (32, 320), 0)[None], scores(1, classes, count)]
    return Case("NMSMatch", {}, [*inputs, np.float32([0.5]), np.float32([least_score])])


def nms(corners: Array) -> Case:
    attributes = {"iou_threshold": 0.5, "offset": 0}
    return Case("NonMaxSuppression", attributes, [corners, scores(len(corners))])


def soft_nms(corners: Array) -> Case:
    case = nms(corners).but(sigma=0.5, min_score=0.001, method=2)
    return Case("SoftNonMaxSuppression", case.attributes, case.inputs, 2)


SUPPRESSION = [
    Workload("4,700 proposals", lambda: standard(clustered(4700, 100), 0.7), 2),
    Workload("4,700 proposals, 5 labels", lambda: batched(clustered(4700, 100), 5, 0.7)),
    Workload("8,400 x 80, 300 pass", partial(one_stage, 300), 2),
    Workload("8,400 x 80, 58,000 pass", partial(one_stage, 58_000), 2),
    Workload("8,400 x 80, best 100", partial(one_stage, 0, 100)),
    Workload("30,000 spread", lambda: standard(spread(30_000), 0.5), 4),
    Workload("NMSRotated, 300 pass", partial(aerial, 2000, 15, 300), 50),
    Workload("NMSRotated, all pass", partial(aerial, 2000, 15, 30000), 10),
    Workload("NMSMatch", partial(nms_match, 1000, 4), 2),
    Workload("NonMaxSuppression", lambda: nms(boxes(2000, (800, 800), (32, 320), 0))),
    Workload("SoftNonMaxSuppression", lambda: soft_nms(boxes(2000, (800, 800), (32, 320), 0))),
]

# By the number of boxes, which lie equally dense.
GROWING = {
    "StandardNMS": lambda count: standard(spread(count), 0.5),
    "BatchedNMS, 15 labels": lambda count: batched(spread(count), 15, 0.5),
    "NMSRotated": lambda count: nms_rotated(spread(count, 1.57), 1, count),
    "SoftNonMaxSuppression": lambda count: soft_nms(spread(count)),
    "NMSMatch, none passes": lambda count: nms_match(count, 1, 1),
}
