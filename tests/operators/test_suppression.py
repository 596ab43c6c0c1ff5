"""Suppression on scenes large enough for its tree, with hostile boxes, and beside the runtime's."""

from dataclasses import replace

import numpy as np
import pytest

from support import reference
from support.cases import Case, assert_outputs
from support.random_cases import DTYPES, SUPPRESSING, random_case
from support.tuning import FORBIDDEN

each_op = pytest.mark.parametrize("op", SUPPRESSING)


def check_both_ways(runner, case, want=None):
    want = want or reference.evaluate(case)[0]
    assert_outputs(case, runner.forward(case), want)
    with runner.tuned(few_kept=FORBIDDEN, crowded_cube_boxes=3):
        assert_outputs(case, runner.forward(case, threads=1), want)


def spread_boxes(rng, count):
    """Sides over two decades, in clusters that lie far apart."""
    centres = rng.choice([0, 3000, -2e6], (count, 2)) + rng.uniform(0, 300, (count, 2))
    sides = np.exp(rng.uniform(1, 5.5, (count, 1)) + rng.uniform(0, 0.5, (count, 2)))
    return centres, sides


def with_scene(case, centres, sides):
    boxes = case.inputs[0].copy()
    has_sides = boxes.shape[-1] == 5 or case.attributes.get("center_point_box")
    boxes[..., :4] = np.hstack([centres, sides] if has_sides else [centres, centres + sides])
    return case.with_input(0, boxes)


@pytest.mark.parametrize("seed", range(4))
@each_op
def test_a_large_scene(runner, op, seed):
    count = 300 if "Rotated" in op else 900
    case = random_case(op, seed, detection_counts=[count])
    check_both_ways(runner, with_scene(case, *spread_boxes(np.random.default_rng(seed), count)))


@pytest.mark.parametrize("op", ["NonMaxSuppression", "NMSMatch"])
def test_searches_that_find_too_many_take_turns(runner, op):
    rng = np.random.default_rng(0)
    case = random_case(op, 0, detection_counts=[700])
    case = (
        case.with_input(2, np.float32([0.8])) if op == "NMSMatch" else case.but(iou_threshold=0.8)
    )
    check_both_ways(runner, with_scene(case, rng.uniform(0, 20, (700, 2)), np.full((700, 2), 100)))


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("op", [op for op in SUPPRESSING if "Rotated" not in op])
def test_data_never_fails_a_run(runner, op, seed):
    rng = np.random.default_rng(seed)
    case = random_case(op, seed, DTYPES[seed % 3], detection_counts=[90])
    boxes, scores = case.inputs[:2]
    hostile = [np.nan, np.inf, -np.inf, 3e38, -3e38, 1e18, -1e18, 2e19, 1e300, 1e-42, 0]
    with np.errstate(all="ignore"):
        # Whole groups are scaled, so that huge and tiny boxes overlap each other.
        for group, scale in enumerate([1e17, 1e36, 1e-20, 1e-24, 1e140]):
            boxes[..., group::9, :] = np.float64(boxes[..., group::9, :]) * scale
        for values in (boxes, scores):
            values[...] = np.where(
                rng.random(values.shape) < 0.05, rng.choice(hostile, values.shape), values
            )
    check_both_ways(runner, case)


@pytest.mark.parametrize("op", ["NMSRotated", "BatchedNMSRotated"])
def test_a_rotated_box_that_is_not_finite_overlaps_nothing_and_a_huge_one_counts(runner, op):
    plain = [5, 5, 4, 2, 0.3]
    broken = [[*plain[:k], value, *plain[k + 1 :]] for k in range(5) for value in (np.nan, np.inf)]
    huge = [
        [1e18, 5, 4, 2, 0.3],
        [0, 0, 1e18, 1e18, 1],
        [3e38, -3e38, 3e38, 3e38, 2],
        [0, 0, 1e-30, 1e-30, 0],
    ]
    boxes = np.float32([plain, *broken, *huge] * 2)
    inputs = [boxes, np.ones(len(boxes), np.float32)]
    inputs = [boxes[None], inputs[1][None, None]] if op == "NMSRotated" else inputs
    (kept,) = runner.forward(Case(op, {"iou_threshold": 0.5, "score_threshold": 0.0}, inputs))
    assert kept.reshape(len(kept), -1)[:, -1].tolist() == [*range(15), *range(16, 26)]


@each_op
def test_no_boxes(runner, op):
    case = random_case(op, 1, detection_counts=[0])
    assert all(len(output) == 0 for output in runner.forward(case))


@pytest.mark.parametrize("seed", range(16))
def test_the_standard_node_gives_what_onnx_runtimes_own_does(runner, seed):
    models = pytest.importorskip("support.models")
    rng = np.random.default_rng(seed)
    case = random_case("StandardNMS", seed, detection_counts=[17, 120, 1500])
    boxes, scores = case.inputs[:2]
    boxes[rng.random(boxes.shape) < 0.01] = rng.choice([np.nan, np.inf, -np.inf, 3e38])
    # Where NaN takes part, the runtime's order is undefined.
    scores[np.isnan(scores)] = -np.inf
    theirs = models.model_of(replace(case, op="NonMaxSuppression", domain=""))
    check_both_ways(runner, case, models.session_for(theirs).run(None, models.feeds(case)))


@pytest.mark.parametrize("tied", [False, True])
def test_a_limit_that_the_best_boxes_do_not_reach(runner, tied):
    """The first hundreds are all one box, so ever more have to be ranked."""
    corners = np.maximum(np.arange(1200) - 600, 0)[:, None] + np.float32([0, 0, 1, 1])
    scores = np.float32(np.ones(1200) if tied else np.linspace(1, 0, 1200))
    case = Case("StandardNMS", {}, [np.float32(corners[None]), scores[None, None], np.int64([4])])
    check_both_ways(runner, case, [np.int64([[0, 0, box] for box in (0, 601, 602, 603)])])
