"""Each node gives the same results in standard operators."""

from dataclasses import replace

import numpy as np
import onnx
import pytest

from ortops._schema import describe
from ortops._tools.rewriting.forms import FORMS, REASONS
from support import openmmlab_forms, reference
from support.cases import GOLDEN_NAMES, assert_outputs, load_golden
from support.lowering import lowered, plain_session
from support.models import feeds, model_of, value_info
from support.random_cases import DTYPES, random_case

# The forms differ between these, and 27 is the last that ONNX Runtime runs.
OPSETS = [11, 17, 20, 27]


def check(case, want, opset):
    case = replace(case, output_count=1) if case.op == "RoIPool" else case
    model = lowered(model_of(case, opset))
    assert [(own.domain, own.version) for own in model.opset_import] == [("", opset)]
    got = plain_session(model).run(None, feeds(case))
    assert got[0].dtype in (case.inputs[-1].dtype, case.inputs[0].dtype, np.int64)
    assert_outputs(case, got, want)
    return model


def test_each_node_has_a_form_or_a_reason():
    assert sorted([*FORMS, *REASONS]) == sorted(describe().schemas)


def has_a_form(name):
    case = load_golden(name).case
    # MaxRoiPool does not skip NaN.
    return case.op in FORMS and (case.op != "RoIPool" or np.isfinite(case.inputs[0]).all())


@pytest.mark.parametrize("name", filter(has_a_form, GOLDEN_NAMES))
def test_golden_files(name):
    golden = load_golden(name)
    differs = golden.case.op.endswith(("RoIPool", "RoiAlign", "Conv2d", "grid_sampler"))
    for opset in OPSETS if differs else [17]:
        check(golden.case, golden.outputs, opset)


@pytest.mark.parametrize("name", openmmlab_forms.FORMS)
def test_what_other_releases_export(name):
    golden = openmmlab_forms.load_form(name)
    check(golden.case, golden.outputs, 11)


def drawn(op, seed, dtype=np.float32, **overrides):
    """Without what the manual lists as different."""
    dtype = np.float32 if (op, dtype) == ("BatchedNMS", np.float64) else dtype
    case = random_case(op, seed, dtype, **overrides)
    if op in ("RoIPool", "StandardNMS"):
        case.inputs = [np.nan_to_num(own, posinf=3, neginf=-3) for own in case.inputs]
    return case.but(iou_threshold=0.3) if case.attributes.get("iou_threshold", 0) < 0 else case


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("op", FORMS)
def test_drawn_cases(op, seed):
    case = drawn(op, seed, DTYPES[seed % 3], channel_counts=[1, 2, 3, 5], count=[3, 0][seed == 7])
    check(case, reference.evaluate(case)[0], OPSETS[seed % 4])


@pytest.mark.parametrize("op", [op for op in FORMS if "NMS" not in op and "Supp" not in op])
def test_an_empty_batch(op, runner):
    case, schema = drawn(op, 1), describe().schemas[op]
    kept = {"spatial_shapes", "level_start_index", "W", "B"}
    case.inputs = [x if schema.input(k).name in kept else x[:0] for k, x in enumerate(case.inputs)]
    check(case, runner.forward(case), 11)


@pytest.mark.parametrize("op", ["RRoIAlign", "DeformablePSROIPool", "MMCVRotatedFeatureAlign"])
def test_rounds_that_do_not_divide_the_rows(op, runner):
    case = drawn(op, 2, count=211, height=13, width=21, size=(7, 7), channel_counts=[260])
    case = case.but(sampling_ratio=2) if op == "RRoIAlign" else case
    check(case, runner.forward(case), 17)


@pytest.mark.parametrize("position", [1e30, -np.inf, np.nan])
@pytest.mark.parametrize(
    ("op", "index"),
    [("DeformablePSROIPool", 2), ("MMCVDeformConv2d", 1), ("MMCVMultiScaleDeformableAttention", 3)],
)
def test_far_positions(op, index, position, runner):
    case = drawn(op, 1)
    case.inputs[index].flat[::7] = position
    check(case, runner.forward(case), 17)


@pytest.mark.parametrize(
    ("name", "opset", "standard"),
    [
        ("RoIPool/caffe2_basic", 11, "MaxRoiPool"),
        ("MMCVRoiAlign/mmcv_avg_aligned0_ratio2_tiny", 11, "RoiAlign"),
        ("MMCVRoiAlign/mmcv_avg_aligned1_adaptive", 16, "RoiAlign"),
        ("MMCVModulatedDeformConv2d/mmcv_bias", 19, "DeformConv"),
        (
            next(name for name in GOLDEN_NAMES if "sampler/" in name and "bilin" in name),
            16,
            "GridSample",
        ),
        ("NonMaxSuppression/mmcv_offset0", 11, "NonMaxSuppression"),
    ],
)
def test_the_plainest_node_is_used(name, opset, standard):
    golden = load_golden(name)
    operators = [node.op_type for node in check(golden.case, golden.outputs, opset).graph.node]
    assert standard in operators
    assert "Loop" not in operators


@pytest.mark.parametrize("opset", [11, 27])
@pytest.mark.parametrize("op", FORMS)
def test_the_checker_accepts_each_form(op, opset):
    case = drawn(op, 4)
    model = model_of(replace(case, output_count=1), opset)
    for value, array in zip(model.graph.input, case.inputs, strict=True):
        value.CopyFrom(value_info(value.name, array, array.shape))
    (y, *_), _ = reference.evaluate(case)
    like = y if y.dtype == np.int64 else np.float32([])
    model.graph.output[0].CopyFrom(value_info("out0", like, [None] * y.ndim))
    onnx.checker.check_model(lowered(model), full_check=True)
