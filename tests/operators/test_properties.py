"""Seeded random cases against the NumPy references."""

import numpy as np
import pytest

from support import reference
from support.cases import Case, assert_close, assert_outputs
from support.checks import assert_identical
from support.random_cases import DIFFERENTIABLE, DTYPES, GENERATORS, random_case
from support.runners import channels_last, in_channels_last
from support.tuning import FORCED
from support.zero_border_cases import ATTENTION

SEEDS = range(24)


def seeded(op, seed):
    return random_case(op, seed, DTYPES[seed % len(DTYPES)])


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("op", GENERATORS)
def test_outputs(runner, op, seed):
    case = seeded(op, seed)
    want, _ = reference.evaluate(case)
    got = runner.forward(case)
    assert_outputs(case, got, want)
    with runner.tuned(threads=FORCED):
        for threads in (1, 4):
            assert_identical(runner.forward(case, threads), got)
    if op in DIFFERENTIABLE:
        assert_outputs(case, runner.forward(in_channels_last(case), threads=2), want)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("op", [*DIFFERENTIABLE, ATTENTION])
def test_gradients(runner, op, seed):
    case = seeded(op, seed + 1000)
    outputs, backward = reference.evaluate(case)
    dtype = DTYPES[(seed + 1000) % len(DTYPES)]
    # Errors are measured against 1, so sums over hundreds of channels and bins are kept near it.
    dy = (np.random.default_rng(seed).standard_normal(outputs[0].shape) / 8).astype(dtype)
    want = backward(dy)
    got = runner.backward(case, dy, want)
    last_dy = channels_last(dy) if op == "MMCVCornerPool" else dy
    last = runner.backward(in_channels_last(case), last_dy, want, threads=2)
    for found, other, wanted in zip(got, last, want.values(), strict=True):
        assert_close(found, wanted)
        assert_close(other, wanted)
    if not runner.on_cuda:
        with runner.tuned(threads=FORCED):
            assert_identical(runner.backward(case, dy, want, threads=5), got)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("op", GENERATORS)
def test_many_boxes_on_a_map_larger_than_the_cache(runner, op, dtype):
    case = random_case(op, 3, dtype, images=1, height=130, width=150, count=150, size=(2, 2))
    got = runner.forward(case, threads=3)
    assert_outputs(case, got, reference.evaluate(case)[0])
    assert_identical(runner.forward(case, threads=1), got)


@pytest.mark.parametrize(
    "case",
    [
        Case("RRoIAlign", {"sampling_ratio": 1500}, [[0, 4.2, 3.9, 3, 2, 30]]),
        Case("DeformablePSROIPool", {"sample_per_part": 1500}, [[0, 2, 3, 5, 6]]),
    ],
    ids=lambda case: case.op,
)
def test_a_bin_of_millions_of_samples_keeps_its_accuracy(runner, case):
    x = np.random.default_rng(0).uniform(5, 6, (1, 1, 9, 9)).astype(np.float32)
    attributes = case.attributes | {"pooled_h": 1, "pooled_w": 1, "spatial_scale": 1.0}
    case = Case(case.op, attributes, [x, np.float32(case.inputs)])
    want, backward = reference.evaluate(case)
    assert_outputs(case, runner.forward(case), want)
    dy = np.full((1, 1, 1, 1), 30, np.float32)
    assert_close(runner.backward(case, dy, [0])[0], backward(dy)[0])


@pytest.mark.parametrize("op", ["RRoIAlign", "DeformablePSROIPool", "MMCVDeformRoIPool"])
def test_errors_are_bounded_by_the_magnitudes_of_the_terms(runner, op):
    """Large values that cancel, as docs/operators.md describes."""
    case = random_case(op, 2, height=60, width=60, count=5, size=(4, 4), channel_counts=[129])
    x = case.inputs[0] = case.inputs[0] * 1000
    (want, _), backward = reference.evaluate(case)
    dy = np.random.default_rng(0).standard_normal(want.shape, np.float32) * 1000
    assert np.abs(runner.forward(case)[0] - want).max() <= 1e-5 * np.abs(x).max()

    exact, terms = backward(dy), backward(np.abs(dy))
    if 2 in exact:
        # On this ramp, each slope is the sum of the magnitudes of two of the largest pixels.
        ramp = np.broadcast_to(2 * np.abs(x).max() * np.indices(x.shape[2:]).sum(axis=0), x.shape)
        terms[2] = reference.evaluate(case.with_input(0, np.float32(ramp)))[1](np.abs(dy))[2]
    for index, got in zip(exact, runner.backward(case, dy, exact), strict=True):
        assert (np.abs(got - exact[index]) <= 1e-5 * np.abs(terms[index])).all()


def test_each_further_term_of_a_gradient_adds_one_rounding(runner):
    count, x = 20_000, np.zeros((1, 1, 3, 3), np.float32)
    rois = np.tile(np.float32([0, 1, 1, 1, 1, 0]), (count, 1))
    case = Case("RRoIAlign", {"pooled_h": 1, "pooled_w": 1, "spatial_scale": 1.0}, [x, rois])
    (dx,) = runner.backward(case, np.full((count, 1, 1, 1), 0.1, np.float32), [0])
    assert dx[0, 0, 1, 1] == pytest.approx(count * 0.1, rel=count * 2**-24)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("op", ["RRoIAlign", "DeformablePSROIPool"])
def test_a_nan_pixel_reaches_only_bins_that_sample_next_to_it(runner, op, seed):
    case = random_case(op, seed, height=30, width=30, count=14)
    spots = np.zeros_like(case.inputs[0])
    spots[..., ::11, ::11] = np.nan
    # A bin has a sample within one pixel of a spot only if it reads the spot or a neighbour.
    near = np.zeros_like(spots)
    for dy, dx in np.ndindex(3, 3):
        near += np.roll(np.isnan(spots), (dy - 1, dx - 1), axis=(2, 3))
    reached = reference.evaluate(case.with_input(0, near))[0][0] > 0
    got = runner.forward(case.with_input(0, case.inputs[0] + spots))[0]
    assert_close(got[~reached], reference.evaluate(case)[0][0][~reached])


def test_every_float16_value_survives_the_conversions(runner):
    x = np.arange(2**16, dtype=np.uint16).view(np.float16).reshape(1, 1, 1, -1)
    np.testing.assert_array_equal(runner.forward(Case("MMCVCornerPool", {"mode": 0}, [x]))[0], x)


def test_float16_results_round_to_nearest_even(runner):
    values = np.arange(0x7C00, dtype=np.uint16).view(np.float16)
    x = np.stack([values[:-1], values[1:]], axis=1).reshape(1, -1, 1, 2)
    attributes = {"pooled_h": 1, "pooled_w": 1, "spatial_scale": 1.0}
    for cx in (0.25, 0.5, 0.75):
        case = Case("RRoIAlign", attributes, [x, np.float32([[0, cx, 0, 1, 1, 0]])])
        want = reference.evaluate(case)[0][0].astype(np.float16)
        np.testing.assert_array_equal(runner.forward(case)[0], want)


def test_only_the_mean_of_a_bin_has_a_gradient(runner):
    case = random_case("MMCVRoiAlign", 5, count=5).but(mode="avg")
    (y, _), backward = reference.evaluate(case)
    dy = np.random.default_rng(0).standard_normal(y.shape, np.float32) / 8
    assert_close(runner.backward(case, dy, [0])[0], backward(dy)[0])
    with pytest.raises(ValueError, match="the maximum of a bin's samples has no gradient"):
        runner.backward(case.but(mode="max"), dy, [0])
