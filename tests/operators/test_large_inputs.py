"""Inputs large enough to fill the buffers, and cross the limits, that small random cases do not."""

from dataclasses import replace

import numpy as np
import pytest

from support import reference
from support.cases import Case, assert_close, assert_outputs
from support.checks import check, taking
from support.random_cases import DTYPES, ROI_OPS, Draw, random_case
from support.scenes import scene


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("op", ["RoIPool", "RRoIAlign", "DeformablePSROIPool"])
def test_small_boxes_all_down_a_tall_map(runner, op, dtype):
    settings = {"DeformablePSROIPool": {"sample_per_part": 3}, "RRoIAlign": {"sampling_ratio": 3}}
    case = scene(op, dtype, (1, 37, 170, 45), 260, (3, 18), (2, 3), **settings.get(op, {}))
    check(runner, case, gradients=True, strategy="ring")


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("count", "pixels"), [(2, 2), (260, 1), (260, 3), (3, 40)])
def test_slopes_on_pixels_read_past_the_box(runner, count, pixels, dtype):
    """Each bin spans `pixels` whole pixels, so with one sample for each, all lie on pixels."""
    draw = Draw(count, dtype)
    corners = draw.rng.integers(-2, (45, 170), (count, 2))
    rois = np.hstack([np.zeros((count, 1)), corners, corners + np.multiply((3, 2), pixels)])
    attributes = {"pooled_height": 2, "pooled_width": 3, "spatial_scale": 1.0, "gamma": 0.1}
    inputs = [draw.normal(1, 37, 170, 45), rois.astype(dtype), np.zeros((count, 2, 2, 3), dtype)]
    case = Case("MMCVDeformRoIPool", attributes | {"sampling_ratio": 0.0}, inputs)
    check(runner, case, gradients=True)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("channels", [5, 16, 70])
def test_large_windows_that_overlap(runner, channels, dtype):
    case = scene("RoIPool", dtype, (2, channels, 37, 50), 300, (2, 50), (2, 3))
    x = case.inputs[0]
    x[:, 0], x[:, 1, 5:30], x[:, 2, ::3, ::2] = -np.inf, np.nan, np.nan
    check(runner, case, strategy="squares")


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("size", "classes"), [((3, 4), 1), ((4, 5), 2)])
def test_position_sensitive_planes_that_outgrow_the_cache(runner, size, classes, dtype):
    settings = {"group_size": [3, 4], "sample_per_part": 4, "classes": classes}
    shape = (1, 12 * 19 * classes, 30, 40)
    case = scene("DeformablePSROIPool", dtype, shape, 83, (1, 30), size, **settings)
    case.inputs[2][1:3, 0, 1, 1] = np.nan, np.inf
    check(runner, case, gradients=True, strategy="bin_by_bin")


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("op", ["PSRoIPool", "PSRoIAlign"])
def test_bins_of_many_sizes_on_planes_that_outgrow_the_cache(runner, op, dtype):
    settings = {"sampling_ratio": -1} if op == "PSRoIAlign" else {}
    case = scene(op, dtype, (1, 6 * 19, 50, 60), 150, (-1, 28), (2, 3), **settings)
    check(runner, case, gradients=True, strategy="bin_by_bin")


def test_the_mean_of_a_window_of_a_million_pixels_keeps_its_accuracy(runner):
    x = np.random.default_rng(0).uniform(5, 6, (1, 2, 1000, 1000)).astype(np.float32)
    attributes = {"pooled_h": 1, "pooled_w": 1, "spatial_scale": 1.0}
    check(runner, Case("PSRoIPool", attributes, [x, np.float32([[0, 0, 0, 1000, 1000]])]))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("points", [1, 5])
def test_pixels_whose_boxes_lie_near_them(runner, points, dtype):
    draw = Draw(0, dtype)
    x = draw.normal(2, 21, 75, 41)
    centres = np.moveaxis(np.indices(x.shape[2:]), 0, -1) + draw.normal(2, 75, 41, 2)
    boxes = np.concatenate([centres, 3 * draw.normal(2, 75, 41, 3)], axis=3).astype(dtype)
    attributes = {"spatial_scale": 1.0, "points": points}
    check(
        runner,
        Case("MMCVRotatedFeatureAlign", attributes, [x, boxes]),
        gradients=True,
        strategy="ring",
    )


@pytest.mark.parametrize("size", [(7, 7), (13, 14), (9, 129)])
@pytest.mark.parametrize("op", ["RoIPool", "RRoIAlign"])
def test_an_output_that_outgrows_the_cache(runner, op, size):
    case = scene(op, np.float32, (1, 43, 9, 11), 3, (4, 12), size)
    case = replace(case, output_count=2 if op == "RoIPool" else 1)
    want, _ = reference.evaluate(case)
    copies = 9_000_000 // (4 * want[0].size) + 1
    many = case.with_input(1, np.tile(case.inputs[1], (copies, 1)))
    for threads in (1, 32):
        with taking(runner, "streaming"):
            got = runner.forward(many, threads)
        assert_outputs(many, got, [np.tile(array, (copies, 1, 1, 1)) for array in want])


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("op", ["RoIPool", "RRoIAlign"])
def test_wide_crops_of_an_image(runner, op, dtype):
    case = scene(op, dtype, (2, 3, 60, 700), 4, (30, 900), (2, 600 if op == "RoIPool" else 70))
    check(
        runner,
        replace(case, output_count=2 if op == "RoIPool" else 1),
        gradients=True,
        strategy="in_place",
    )


@pytest.mark.parametrize("strategy", ["in_place", "shared_block"])
@pytest.mark.parametrize("op", ["RRoIAlign", "DeformablePSROIPool"])
def test_more_bins_than_are_listed_beforehand(runner, op, strategy):
    case = scene(op, np.float32, (1, 2, 150, 40), 4, (5, 30), (13, 90))
    check(runner, case, gradients=True, strategy=strategy)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("op", ROI_OPS)
def test_many_rois_of_a_few_bins_and_channels(runner, op, dtype):
    for seed in range(12):
        size = [(1, 1), (1, 3), (2, 2), (4, 2)][seed % 4]
        settings = {"count": 17 + 9 * seed, "size": size, "channel_counts": [1, 3], "width": 11}
        check(runner, random_case(op, seed, dtype, height=9, **settings))


@pytest.mark.parametrize("ratio", [8, 16, 32])
@pytest.mark.parametrize("channels", [1, 64])
def test_the_mean_of_a_constant_map_is_that_constant(runner, channels, ratio):
    case = random_case("RRoIAlign", 0, size=(4, 4), scale=1.0).but(sampling_ratio=ratio)
    rois = np.float32([[0, 20, 20, 25, 20, 30]])
    for value in np.random.default_rng(0).uniform(1, 2, 20).astype(np.float32):
        x = np.full((1, channels, 40, 40), value)
        (y,) = runner.forward(replace(case, inputs=[x, rois]))
        assert_close(y, np.full(y.shape, value), tolerance=2e-6)


@pytest.mark.parametrize("op", ["DeformablePSROIPool", "RRoIAlign"])
def test_samples_where_floats_no_longer_tell_pixels_apart(runner, op):
    x = np.ones((1, 1, 1, 2**24 + 64), np.float32)
    settings = {"pooled_h": 1, "pooled_w": 2, "spatial_scale": 1.0}
    if op == "RRoIAlign":
        case = Case(
            op, settings | {"sampling_ratio": 4}, [x, np.float32([[0, 2**24 + 8, 0, 6, 1, 0]])]
        )
    else:
        case = Case(
            op, settings | {"sample_per_part": 4}, [x, np.float32([[0, 2**24, 0, 2**24 + 8, 0]])]
        )
    (dx,) = runner.backward(case, np.ones((1, 1, 1, 2), np.float32), [0])
    assert_close(dx.sum(keepdims=True), [[[[2]]]])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_angles_of_any_size(runner, dtype):
    case = random_case("MMCVRoIAlignRotated", 1, dtype, count=40, size=(2, 3))
    case.inputs[1][:, 5] = np.logspace(-3, 36, 40) * (-1) ** np.arange(40)
    check(runner, case)
