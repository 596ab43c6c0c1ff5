"""Far, infinite and NaN positions, pixels that are not finite, and the levels of attention."""

import numpy as np
import pytest

from support import reference
from support.cases import Case, assert_close, assert_outputs, load_golden
from support.checks import assert_identical, check_gradients
from support.random_cases import DTYPES, random_case
from support.tuning import FORBIDDEN, FORCED
from support.zero_border_cases import ATTENTION, ZERO_BORDER

POSITIONS = dict.fromkeys(ZERO_BORDER, 1) | {ATTENTION: 3, "DeformableAttention": 2}
each_way = pytest.mark.parametrize("way", [FORCED, FORBIDDEN], ids=["in place", "packed"])


def small(op, seed):
    settings = {"height": 9, "width": 11, "size": (5, 14), "channel_counts": [2, 17]}
    return random_case(op, seed, DTYPES[seed % 3], **settings)


def sprinkled(case, index, values):
    array, rng = case.inputs[index].copy(), np.random.default_rng(0)
    with np.errstate(over="ignore"):
        for value in values:
            array[rng.random(array.shape) < 0.02] = value
    return case.with_input(index, array)


@each_way
@pytest.mark.parametrize("seed", range(9))
@pytest.mark.parametrize("op", ZERO_BORDER)
def test_no_position_fails_a_run(runner, op, seed, way):
    case = small(op, seed)
    # Rounding decides where a far position is reflected to.
    far = [] if case.attributes.get("padding_mode") == 2 else [3e9, -1e20, 3.4e38]
    case = sprinkled(case, POSITIONS[op], [*far, np.inf, -np.inf, np.nan])
    with runner.tuned(in_place=way):
        assert_outputs(case, runner.forward(case), reference.evaluate(case)[0])


@each_way
@pytest.mark.parametrize("side", [1, 2, 7])
@pytest.mark.parametrize("aligned", [0, 1])
@pytest.mark.parametrize("interpolation", range(3))
@pytest.mark.parametrize(
    ("padding", "far", "infinite"),
    [(0, 0, 0), (1, 5, 5), (2, 5, 0)],
    ids=["zeros", "border", "reflection"],
)
def test_what_a_far_point_of_a_grid_gives(
    runner, way, side, aligned, interpolation, padding, far, infinite
):
    values = np.float32([1e10, -3e30, np.inf, -np.inf, np.nan])
    grid = np.stack([values, np.zeros_like(values)], axis=1)
    attributes = {
        "interpolation_mode": interpolation,
        "padding_mode": padding,
        "align_corners": aligned,
    }
    # The corners of a single pixel are the same place, which every finite value stands for.
    far = 5 if side == 1 and aligned else far
    for points in (grid, grid[:, ::-1]):
        case = Case(
            "grid_sampler",
            attributes,
            [np.full((1, 1, side, side), 5, np.float32), points[None, None].copy()],
        )
        with runner.tuned(in_place=way):
            assert_close(runner.forward(case)[0].ravel(), [far, far, infinite, infinite, np.nan])


@each_way
@pytest.mark.parametrize("seed", range(9))
@pytest.mark.parametrize("op", ZERO_BORDER)
def test_a_tap_off_the_map_reads_no_pixel(runner, op, seed, way):
    """A weight of 0 on a pixel that stands in for it would give NaN."""
    case = sprinkled(small(op, seed), 0, [np.inf])
    case.inputs[0].flat[0] = np.inf
    (want,), _ = reference.evaluate(case)
    with runner.tuned(in_place=way):
        (got,) = runner.forward(case)
    assert_close(got[~np.isnan(want)], want[~np.isnan(want)])


def test_far_points_have_no_gradient(runner):
    case = small(ATTENTION, 0)
    case = sprinkled(case, 3, [3e9, np.inf, -np.inf])
    (y,), backward = reference.evaluate(case)
    with np.errstate(all="ignore"):
        check_gradients(runner, case, backward, y.shape, np.float32, 3)


@pytest.mark.parametrize("index", [0, 3, 4])
def test_each_gradient_of_attention_alone(runner, index):
    case = small(ATTENTION, 3)
    (y,), backward = reference.evaluate(case)
    check_gradients(runner, case, lambda dy: {index: backward(dy)[index]}, y.shape, np.float32, 3)


def test_larger_offsets_and_masks_are_read_from_the_start_of_each_image(runner):
    golden = load_golden("MMCVModulatedDeformConv2d/mmcv_bias")
    case = golden.case
    assert len(case.inputs[0]) > 1
    for index, factor in [(1, 2), (2, 3)]:
        values = case.inputs[index]
        larger = np.full(
            (*values.shape[:2], *np.multiply(values.shape[2:], factor)), np.nan, np.float32
        )
        larger.reshape(len(values), -1)[:, : values[0].size] = values.reshape(len(values), -1)
        case = case.with_input(index, larger)
    assert_outputs(case, runner.forward(case), golden.outputs)


def attention_of(shapes, images=2, queries=3, heads=2, channels=4, points=2):
    shapes = np.int64(shapes).reshape(-1, 2)
    sizes, shape = shapes.prod(axis=1), (images, queries, heads, len(shapes), points)
    rng = np.random.default_rng(0)
    value = rng.standard_normal((images, sizes.sum(), heads, channels), np.float32)
    locations, weights = rng.random((*shape, 2), np.float32), rng.random(shape, np.float32) / 8
    return Case(
        ATTENTION, {"im2col_step": 64}, [value, shapes, sizes.cumsum() - sizes, locations, weights]
    )


@pytest.mark.parametrize(
    "case",
    [
        *(
            attention_of([(3, 4)], **{name: 0})
            for name in ("images", "queries", "heads", "channels", "points")
        ),
        attention_of([]),
        attention_of([(0, 4)]),
        attention_of([(3, 4), (5, 0), (0, 0), (1, 1)], queries=13),
        attention_of([(2, 3)] * 100),
    ],
)
def test_empty_and_very_many_levels(runner, case):
    want, backward = reference.evaluate(case)
    assert_outputs(case, runner.forward(case), want)
    check_gradients(runner, case, backward, want[0].shape, np.float32, 3)


@pytest.mark.parametrize(
    ("index", "values", "message"),
    [
        (1, [(3, 4), (2, 1)], "spatial_shapes adds up to 14 pixels, but value has 16"),
        (1, [(3, 4), (2, 3)], "spatial_shapes adds up to 18 pixels, but value has 16"),
        (1, [(2**30, 2**30), (2, 2)], "adds up to at least 1152921504606846976 pixels"),
        (1, [(-3, -4), (2, 2)], r"row 0 of spatial_shapes is \[-3,-4\]"),
        (1, [(4, 4), (2**32, 2**32)], "its sides must be from 0 to 2.30"),
        (2, [0, 13], "element 1 of level_start_index is 13, but must be 12"),
        (2, [-1, 12], "element 0 of level_start_index is -1, but must be 0"),
    ],
)
def test_levels_that_do_not_fit_the_value(runner, index, values, message):
    case = attention_of([(3, 4), (2, 2)]).with_input(index, np.int64(values))
    with pytest.raises(Exception, match=message):
        runner.forward(case)
    with pytest.raises(Exception, match=message):
        runner.backward(case, np.zeros((2, 3, 8), np.float32), [0])


def test_the_two_attention_nodes_agree(runner):
    case = attention_of([(3, 4), (2, 2)])
    value, shapes, _, locations, weights = case.inputs
    inputs = [value, shapes, locations.reshape(2, 3, 2, 4, 2), weights.reshape(2, 3, 2, 4)]
    assert_identical(runner.forward(Case("DeformableAttention", {}, inputs)), runner.forward(case))


def test_a_softmax_of_extreme_logits(runner):
    case = small("DeformableAttention", 0).but(softmax=1)
    case = sprinkled(case, 3, [-np.inf, np.nan, 3e38, -3e38, 200])
    assert_outputs(case, runner.forward(case), reference.evaluate(case)[0])
