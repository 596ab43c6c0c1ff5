"""Hostile values in boxes and offsets give the right result, an error, or on CUDA NaN."""

import numpy as np
import pytest

from support import reference
from support.cases import Case, assert_close, assert_outputs
from support.random_cases import DIFFERENTIABLE, ROI_OPS, random_case

NOT_FINITE = [np.nan, np.inf, -np.inf]
HOSTILE = [*NOT_FINITE, 3e9, -3e9, 3e38, -3e38, 2.0**31, 2.0**40, 2.0**30, -(2.0**30), 1e-42, 0, -7]


def small_case(op, seed=0, samples=2, **overrides):
    settings = {"images": 2, "height": 6, "width": 7, "count": 3, "scale": 1.0, "size": (2, 3)}
    case = random_case(op, seed, **settings | overrides)
    return case.but(
        **{key: samples for key in ("sampling_ratio", "sample_per_part") if key in case.attributes}
    )


@pytest.fixture(params=[{}, {"count": 17, "channel_counts": [2]}], ids=["few", "a vector"])
def crowd(request):
    """A vector of small RoIs is checked as one."""
    return request.param


def rois_index(case):
    return 0 if case.op.startswith("MultiScale") else 1


def with_field(case, column, value):
    """Changes one field of row 1."""
    rois = case.inputs[rois_index(case)].copy()
    rois[1, column] = value
    return case.with_input(rois_index(case), rois)


def assert_row_refused(runner, good, bad, message):
    if not runner.on_cuda:
        with pytest.raises(Exception, match=rf"{bad.op}: rois\[1\] .*{message}"):
            runner.forward(bad)
        return
    want, backward = reference.evaluate(good)
    for output in want:
        output[1] = -1 if output.dtype.kind == "i" else np.nan
    assert_outputs(bad, runner.forward(bad), want)
    if bad.op in DIFFERENTIABLE:
        dy = np.full(want[0].shape, 0.125, np.float32)
        gradients = backward(np.where(np.isnan(want[0]), 0, dy))
        for got, wanted in zip(
            runner.backward(bad, dy, gradients), gradients.values(), strict=True
        ):
            assert_close(got, wanted)


@pytest.mark.parametrize("value", [*NOT_FINITE, -1, 2, 3e9, -3e38])
@pytest.mark.parametrize("op", ROI_OPS)
def test_a_batch_index_outside_the_batch(runner, op, value, crowd):
    case = small_case(op, **crowd)
    assert_row_refused(
        runner, case, with_field(case, 0, value), r"batch index .* \(valid: 0 to 1\)"
    )


@pytest.mark.parametrize("value", [-0.9, 1.9])
@pytest.mark.parametrize("op", ROI_OPS)
def test_the_batch_index_is_truncated(runner, op, value, crowd):
    case = with_field(small_case(op, **crowd), 0, value)
    assert_outputs(case, runner.forward(case), reference.evaluate(case)[0])


@pytest.mark.parametrize("value", HOSTILE)
@pytest.mark.parametrize("op", ROI_OPS)
def test_a_hostile_value_in_each_field(runner, op, value, crowd):
    good = small_case(op, seed=5, **crowd)
    for column in range(1, good.inputs[rois_index(good)].shape[1]):
        case = with_field(good, column, value)
        if not np.isfinite(value):
            assert_row_refused(runner, good, case, "must be finite")
        else:
            assert_outputs(case, runner.forward(case), reference.evaluate(case)[0])


def far_fields(rng, ordinary):
    """Half of the fields are huge. Opposite corners and far centres bring samples back."""
    sizes = rng.choice([1e10, 2.0**40, 2.0**70, 2.0**126, 3e38], (len(ordinary), 1))
    far = sizes * rng.choice([-1, -0.5, 0.5, 1], ordinary.shape)
    return np.where(rng.random(ordinary.shape) < 0.5, far, ordinary)


@pytest.mark.parametrize("scale", [1.0, 4.0])
@pytest.mark.parametrize("samples", [1, 3, 12])
@pytest.mark.parametrize("op", ROI_OPS)
def test_every_finite_box_gets_what_the_formulas_give(runner, op, samples, scale):
    for seed, channels in enumerate([2, 19]):
        case = small_case(op, seed, samples, count=60, scale=scale, channel_counts=[channels])
        rois = case.inputs[rois_index(case)]
        rois[:, 1:5] = far_fields(np.random.default_rng(seed), rois[:, 1:5])
        rois[::2, 5:] = 0
        want, backward = reference.evaluate(case)
        assert_outputs(case, runner.forward(case), want)
        if op in DIFFERENTIABLE:
            # A huge side multiplies the rounding of an offset's gradient, so those are left out.
            dy = np.full(want[0].shape, 0.125, np.float32)
            index = 1 - rois_index(case)
            with np.errstate(all="ignore"):
                assert_close(runner.backward(case, dy, [index])[0], backward(dy)[index])


@pytest.mark.parametrize("op", ["DeformablePSROIPool", "MMCVDeformRoIPool"])
def test_a_side_that_overflows_gives_its_offsets_no_gradient(runner, op):
    case = with_field(with_field(small_case(op, seed=2), 1, -3e38), 3, 3e38)
    (y, *_) = runner.forward(case)
    (gradient,) = runner.backward(case, np.ones_like(y), [2])
    assert gradient.any()
    assert not y[1].any()
    assert not gradient[1].any()


@pytest.mark.parametrize("op", ["RRoIAlign", "MMCVRoiAlign", "MMCVDeformRoIPool"])
def test_padding_rows_are_off_the_map_with_adaptive_sampling_too(runner, op):
    case = small_case(op).but(sampling_ratio=0)
    case = case.but(mode="avg") if "mode" in case.attributes else case
    case.inputs[1][1, 1:] = -1e10
    assert not runner.forward(case)[0][1].any()


@pytest.mark.parametrize("scale", [1.0, 4.0])
@pytest.mark.parametrize("points", [1, 5])
def test_far_boxes_of_pixels(runner, points, scale):
    case = small_case("MMCVRotatedFeatureAlign", height=13, width=21, scale=scale)
    boxes = case.inputs[1].reshape(-1, 5)
    boxes[:, :4] = far_fields(np.random.default_rng(0), boxes[:, :4])
    boxes[::2, 4] = 0
    case = case.but(points=points)
    assert_outputs(case, runner.forward(case), reference.evaluate(case)[0])


@pytest.mark.parametrize("op", ["RRoIAlign", "MMCVRoiAlign", "MMCVDeformRoIPool", "PSRoIAlign"])
def test_too_many_samples(runner, op):
    good = small_case(op).but(sampling_ratio=0)
    bad = with_field(with_field(good, 3, 9000), 4, 9000)
    assert_row_refused(runner, good, bad, r"limit of 2\^26 sample points")


@pytest.mark.parametrize("op", ["RRoIAlign", "MMCVRoiAlign"])
@pytest.mark.parametrize("sides", [(700, 500), (200_000, 2), (2, 200_000)])
def test_a_huge_box_under_the_limit(runner, op, sides):
    case = small_case(op, seed=11).but(sampling_ratio=0)
    case = with_field(with_field(case, 3, sides[0]), 4, sides[1])
    assert_outputs(case, runner.forward(case), reference.evaluate(case)[0])


@pytest.mark.parametrize("value", HOSTILE)
@pytest.mark.parametrize("scale", [0.0, 0.1])
@pytest.mark.parametrize("op", ["DeformablePSROIPool", "MMCVDeformRoIPool"])
def test_a_hostile_offset(runner, op, scale, value, crowd):
    case = small_case(op, seed=2, **crowd).but(
        **{"gamma" if op.startswith("MMCV") else "trans_std": scale}
    )
    case.output_count = 1 if op.startswith("MMCV") or crowd else 2
    case.inputs[2][1, 0, 0, 1] = case.inputs[2][2, 1, 1, 0] = value
    want, backward = reference.evaluate(case)
    assert np.isnan(want[0]).any() == np.isnan(value)
    assert_outputs(case, runner.forward(case), want)
    dy = np.full(want[0].shape, 0.125, np.float32)
    for got, wanted in zip(runner.backward(case, dy, [0, 2]), backward(dy).values(), strict=True):
        assert_close(got, wanted)


@pytest.mark.parametrize("value", NOT_FINITE)
def test_a_bad_box_of_a_pixel(runner, value):
    case = small_case("MMCVRotatedFeatureAlign")
    (want,), backward = reference.evaluate(case)
    case.inputs[1][1, 2, 3, 0] = value
    want[1, :, 2, 3] = np.nan
    if runner.on_cuda:
        assert_close(runner.forward(case)[0], want)
        (dx,) = runner.backward(case, np.ones(want.shape, np.float32), [0])
        assert_close(dx, backward(1.0 * ~np.isnan(want))[0])
    else:
        with pytest.raises(Exception, match=r"MMCVRotatedFeatureAlign: boxes\[1,2,3\] is"):
            runner.forward(case)


@pytest.mark.parametrize("op", ROI_OPS)
@pytest.mark.parametrize(
    "sizes", [{"count": 0}, {"height": 0}, {"width": 0}, {"height": 1, "width": 1}], ids=str
)
def test_empty_and_tiny_inputs(runner, op, sizes):
    case = small_case(op, **sizes)
    want, backward = reference.evaluate(case)
    assert_outputs(case, runner.forward(case), want)
    if op in DIFFERENTIABLE:
        dy = np.full(want[0].shape, 0.125, np.float32)
        for got, wanted in zip(
            runner.backward(case, dy, backward(dy)), backward(dy).values(), strict=True
        ):
            assert_close(got, wanted)


@pytest.mark.parametrize("op", ["RoIPool", "RRoIAlign", "DeformablePSROIPool"])
def test_many_channels_of_an_empty_map_pool_to_zeros(runner, op):
    case = small_case(op).but(output_dim=None, group_size=None)
    case.inputs = [np.zeros((2, 300, 0, 5), np.float32), case.inputs[1]]
    np.testing.assert_array_equal(runner.forward(case)[0], np.zeros((3, 300, 2, 3)))


@pytest.mark.parametrize("shape", [(0, 4, 5, 6), (2, 0, 5, 6), (0, 0, 0, 0)])
@pytest.mark.parametrize("op", ["RoIPool", "RRoIAlign", "DeformablePSROIPool", "MMCVCornerPool"])
def test_an_empty_map_with_no_boxes(runner, op, shape):
    x, rois = np.zeros(shape, np.float32), np.zeros((0, 6 if op == "RRoIAlign" else 5), np.float32)
    if op == "MMCVCornerPool":
        assert runner.forward(Case(op, {"mode": 2}, [x]))[0].shape == shape
    else:
        case = Case(op, {"pooled_h": 2, "pooled_w": 3, "spatial_scale": 1.0}, [x, rois])
        assert runner.forward(case)[0].shape == (0, shape[1], 2, 3)
