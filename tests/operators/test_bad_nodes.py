"""Wrong attributes and shapes are errors that name the operator, the value and what is expected."""

import re

import numpy as np
import pytest

from ortops._schema import AttributeType, describe
from support.cases import GOLDEN_NAMES, Case, assert_outputs, load_golden
from support.random_cases import random_case

SCHEMAS = describe().schemas


def example(op):
    names = [name for name in GOLDEN_NAMES if name.startswith(f"{op}/")]
    return load_golden(names[-2]).case if names else random_case(op, 1, count=2, height=9, width=9)


def zeros(*shape):
    return np.zeros(shape, np.float32)


def assert_refused(runner, case, message):
    with pytest.raises(Exception, match=f"{case.op}: .*{re.escape(message)}"):
        runner.forward(case)


def each_attribute(keep):
    return pytest.mark.parametrize(
        ("op", "name"),
        [(op, item.name) for op in SCHEMAS for item in SCHEMAS[op].attributes if keep(item)],
    )


@each_attribute(lambda attribute: attribute.required)
def test_a_missing_attribute(runner, op, name):
    assert_refused(runner, example(op).but(**{name: None}), f"attribute {name} is missing")


@each_attribute(lambda attribute: True)
def test_an_attribute_of_another_type_never_becomes_the_default(runner, op, name):
    (declared,) = (item for item in SCHEMAS[op].attributes if item.name == name)
    is_list = declared.type in (AttributeType.INTS, AttributeType.FLOATS)
    for value in [
        "two",
        0.5 if is_list else [2, 2],
        *([2] if is_list and "one for both" not in declared.expectation else []),
        *([0.5] if declared.type == AttributeType.INT else []),
    ]:
        assert_refused(
            runner, example(op).but(**{name: value}), f", but must be {declared.expectation}"
        )


@each_attribute(lambda attribute: "from 1 to" in attribute.expectation)
@pytest.mark.parametrize("size", [0, -1, 2**31, 2**40])
def test_a_size_out_of_range(runner, op, name, size):
    value = (
        [1, size] if name in ("group_size", "part_size", "stride", "dilation", "points") else size
    )
    assert_refused(runner, example(op).but(**{name: value}), f"attribute {name} is")


@each_attribute(lambda attribute: attribute.type == AttributeType.FLOAT)
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_float_that_is_not_finite(runner, op, name, value):
    assert_refused(runner, example(op).but(**{name: value}), "must be a finite number")


def test_whole_numbers_may_come_as_either_type(runner):
    case = random_case("RRoIAlign", 0, scale=2.0).but(sampling_ratio=3)
    assert_outputs(
        case, runner.forward(case.but(spatial_scale=2, sampling_ratio=3.0)), runner.forward(case)
    )


@pytest.mark.parametrize(
    ("op", "name", "mistake"),
    [
        ("RoIPool", "spatial_scale", "spatial_scales"),
        ("RoIPool", "pooled_h", "pooled_height"),
        ("RoIPool", "pooled_w", "output_width"),
        ("RoIPool", "pooled_w", "pooled_shape"),
        ("RRoIAlign", "sampling_ratio", "sample_num"),
        ("RRoIAlign", "pooled_h", "pooled_size"),
        ("DeformablePSROIPool", "sample_per_part", "sampling_ratio"),
        ("DeformablePSROIPool", "trans_std", "gamma"),
        ("DeformablePSROIPool", "output_dim", "output_channels"),
        ("DeformablePSROIPool", "part_size", "part_h"),
        ("DeformablePSROIPool", "group_size", "group_width"),
        ("MultiScaleRoIAlign", "canonical_scale", "finest_scale"),
        ("MultiScaleRoIAlign", "aligned", "coordinate_transformation_mode"),
        ("MultiScaleRoIAlignRotated", "finest_scale", "canonical_scale"),
        ("DeformableAttention", "points", "num_points_list"),
        ("DeformableAttention", "box_scale", "offset_scale"),
    ],
)
def test_a_misspelt_attribute_never_becomes_the_default(runner, op, name, mistake):
    case = example(op).but(**{name: None, mistake: 2})
    assert_refused(runner, case, f"attribute {mistake} is unknown; use {name} in its place")


def test_a_misspelt_attribute_is_harmless_beside_the_right_one(runner):
    case = example("RoIPool")
    assert_outputs(case, runner.forward(case.but(spatial_scales=9.0)), runner.forward(case))


@pytest.mark.parametrize("op", [op for op in SCHEMAS if SCHEMAS[op].inputs[0].dimensions])
def test_a_wrong_rank(runner, op):
    case = example(op)
    for index, array in enumerate(case.inputs):
        if array.size > 1:
            name = SCHEMAS[op].input(index).name
            assert_refused(runner, case.with_input(index, array[None]), f"{name} has shape [1,")


BINS = {"pooled_h": 2, "pooled_w": 2, "spatial_scale": 1.0}
POOL = Case("RoIPool", BINS, [zeros(1, 8, 5, 5), zeros(3, 5)])
ROTATED = Case("RRoIAlign", BINS, [zeros(1, 8, 5, 5), zeros(3, 6)])
DEFORMABLE = Case("DeformablePSROIPool", BINS, [*POOL.inputs, zeros(3, 2, 2, 2)])
CONVOLUTION = load_golden("MMCVModulatedDeformConv2d/mmcv_bias").case
SAMPLER = example("grid_sampler")
FUSED = Case(
    "DeformableAttention",
    {},
    [zeros(1, 5, 2, 4), np.int64([[2, 2], [1, 1]]), zeros(1, 3, 2, 6, 2), zeros(1, 3, 2, 6)],
)


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (
            Case("MMCVCornerPool", {"mode": 4}, POOL.inputs[:1]),
            "mode is 4, but must be a whole number from 0 to 3",
        ),
        (Case("cummax", {"dim": -5}, POOL.inputs[:1]), "dim is -5, but must name an axis of X"),
        (Case("cummin", {"dim": 0}, [zeros()]), "which has shape []"),
        (POOL.but(spatial_scale=0.0), "spatial_scale is 0, but must be a finite number above 0"),
        (POOL.but(order="NHWC\x1b"), 'order is "NHWC?", but must be NCHW'),
        (POOL.but(is_test=2), "is_test is 2"),
        (Case("RoIPool", {"is_test": 1}, POOL.inputs, 2), "is_test is 1, but must be 0"),
        (POOL.but(pooled_h=2**20, pooled_w=2**20), "limit of 2^26 bins"),
        (POOL.with_input(1, zeros(3, 4)), "rois has shape [3,4], but must be [R,5]"),
        (Case("RoIPool", {}, [zeros(0, 1, 2**16, 2**15), zeros(0, 5)], 2), "less than 2^31 pixels"),
        (POOL.with_input(0, zeros(1, 1, 0, 2**31)), "sides are limited to 2^30"),
        (
            POOL.but(pooled_h=2**13, pooled_w=2**13).with_input(0, zeros(1, 2**40, 0, 1)),
            "overflows",
        ),
        (ROTATED.but(sampling_ratio=2**40), "limit of 2^26 sample points"),
        (DEFORMABLE.but(sample_per_part=4097), "limit of 2^26 sample points"),
        (DEFORMABLE.but(trans_std=-0.5), "trans_std is -0.5"),
        (DEFORMABLE.but(group_size=[2]), "a list of 2 whole numbers"),
        (DEFORMABLE.but(group_size=[2, 2], output_dim=3), "X has 8 channels, but needs at least"),
        (DEFORMABLE.but(group_size=[3, 3]), "X has 8 channels"),
        (DEFORMABLE.with_input(2, zeros(3, 6, 2, 2)), "multiple of the 3 classes"),
        *[
            (DEFORMABLE.with_input(2, zeros(*shape)), "but must be [R,2K,*part_size] = [3,2K,2,2]")
            for shape in [(2, 2, 2, 2), (3, 3, 2, 2), (3, 0, 2, 2), (3, 2, 1, 2), (3, 2, 2, 3)]
        ],
        (example("MMCVDeformRoIPool").but(sampling_ratio=1.5), "must be a whole number"),
        (example("MMCVDeformRoIPool").with_input(2, zeros(1, 2, 1, 1)), "offset has shape"),
        (example("MMCVRotatedFeatureAlign").but(points=3), "points is 3, but must be 1 or 5"),
        (example("MMCVRotatedFeatureAlign").with_input(1, zeros(9, 9, 9, 5)), "as in X"),
        (example("MMCVRotatedFeatureAlign").with_input(1, zeros(9, 5)), "[N*H*W,5], with N, H"),
        (example("MultiScaleRoIAlign").but(spatial_scales=[1.0] * 9), "one for each of the 9"),
        (example("MultiScaleRoIAlign").but(spatial_scales=[1.0] * 17), "the limit is 16"),
        (example("SoftNonMaxSuppression").but(method=2, sigma=0.0), "sigma is 0"),
        (example("NMSMatch").with_input(2, zeros(2)), "must hold one number"),
        (
            Case(
                "StandardNMS", {}, [zeros(1, 3, 4), zeros(1, 1, 3), np.int64([1]), zeros(1) + 1.5]
            ),
            "must be from 0 to 1",
        ),
        (
            Case("BatchedNMS", {"iou_threshold": 0.5}, [zeros(3, 4), zeros(3), zeros(2)]),
            "labels has shape [2]",
        ),
        (
            Case("PSRoIPool", BINS, POOL.inputs).but(pooled_h=3),
            "X has 8 channels, but needs a multiple",
        ),
        (Case("PSRoIAlign", BINS, POOL.inputs).but(pooled_w=3, sampling_ratio=2), "= 2 * 3"),
        (example("NMSRotated").with_input(1, zeros(1, 1, 1)), "as in boxes"),
        (CONVOLUTION.but(padding=[1, 2, 1, 2]), "must be [h,w] or [h,h,w,w]"),
        (CONVOLUTION.but(groups=2), "multiple of groups = 2"),
        (CONVOLUTION.but(padding=[2, 1]), "offset has shape [2,18,9,11], but must be [2,18,11,11]"),
        (CONVOLUTION.with_input(1, zeros(2, 18, 11, 9)), "offset has shape"),
        (CONVOLUTION.with_input(1, zeros(2, 20, 9, 11)), "offset has shape"),
        (CONVOLUTION.with_input(2, zeros(2, 9, 9, 10)), "mask has shape"),
        (CONVOLUTION.but(dilation=[9, 9]), "hold the dilated kernel"),
        (CONVOLUTION.with_input(2, zeros(2, 8, 9, 11)), "mask has shape"),
        (CONVOLUTION.with_input(3, zeros(5, 2, 3, 3)), "W has shape"),
        (CONVOLUTION.with_input(4, zeros(4)), "B has shape"),
        (FUSED.but(points=[2, 3]), "points is [2,3], but must share 6 points among 2 levels"),
        (FUSED.but(points=[2, 2, 2]), "must share 6 points among 2 levels"),
        (FUSED.with_input(1, np.ones((5, 2), int)), "as many on each of the 5 levels"),
        (FUSED.with_input(4, zeros(1, 3, 3, 2)), "with R = 1 or 2 and F = 2 or 4"),
        (FUSED.with_input(4, zeros(1, 3, 2, 3)), "with R = 1 or 2 and F = 2 or 4"),
        (FUSED.with_input(0, zeros(1, 5, 3, 4)), "with M = 3 as in value"),
        (FUSED.with_input(0, zeros(1, 2**31, 2, 0)), "limited to 2^31 - 1"),
        (
            SAMPLER.with_input(0, zeros(len(SAMPLER.inputs[0]), 0, 2**16, 2**15)),
            "limited to 2^31 - 1",
        ),
        (SAMPLER.with_input(0, SAMPLER.inputs[0][:, :, :0]), "must not be empty"),
    ],
    ids=lambda value: value.op if isinstance(value, Case) else value,
)
def test_errors(runner, case, message):
    assert_refused(runner, case, message)


def test_no_trans_ignores_a_placeholder(runner):
    case = random_case("DeformablePSROIPool", 2)
    case.inputs = case.inputs[:2]
    placeholder = case.with_input(2, zeros(1) + np.nan).but(no_trans=1)
    assert_outputs(case, runner.forward(placeholder), runner.forward(case))
