"""The operators inside real graphs, beside other libraries, and under load."""

import copy
import ctypes
import importlib.util
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

import ortops
from support.cases import GOLDEN_NAMES, Case, assert_outputs, load_golden
from support.models import (
    extensions_library,
    feeds,
    make_model,
    model_of,
    node_of,
    openmmlab_detector,
    session_for,
    session_options,
    value_info,
)
from support.random_cases import GENERATORS, random_case

POOL = load_golden("RoIPool/caffe2_basic")


@pytest.mark.parametrize("domain", ["mmcv", "mmdeploy"])
@pytest.mark.parametrize(
    "name", [name for name in GOLDEN_NAMES[::3] if load_golden(name).case.domain]
)
def test_openmmlab_nodes_run_in_both_domains_at_opset_11(runner, name, domain):
    golden = load_golden(name)
    golden.case.domain = domain
    assert_outputs(golden.case, runner.forward(golden.case, opset=11), golden.outputs)


@pytest.mark.parametrize("name", ["cornernet", "oriented_rcnn"])
def test_whole_openmmlab_detectors(name):
    path, stored = openmmlab_detector(name)
    dets, labels = ortops.InferenceSession(path).run(["dets", "labels"], {"input": stored["input"]})
    np.testing.assert_allclose(dets, stored["dets"], rtol=0, atol=1e-3)
    np.testing.assert_array_equal(labels, stored["labels"])


@pytest.mark.parametrize("seed", range(8))
def test_roi_pool_equals_the_built_in(seed):
    case = random_case("RoIPool", seed)
    case.inputs[0] = np.nan_to_num(case.inputs[0], posinf=9, neginf=-9)
    height, width, scale = case.attributes.values()
    built_in = Case(
        "MaxRoiPool",
        {"pooled_shape": [height, width], "spatial_scale": scale},
        case.inputs,
        domain="",
    )
    got, want = (session_for(model_of(own)).run(None, feeds(own))[0] for own in (case, built_in))
    np.testing.assert_array_equal(got, want)


def test_omitted_inputs_and_outputs_may_be_named_with_an_empty_string():
    golden = load_golden("DeformablePSROIPool/mxnet_no_trans")
    case = golden.case.but(no_trans=None)
    case.inputs = case.inputs[:2]
    node = node_of(case, ["in0", "in1", ""], ["y", ""])
    model = make_model([node], [value_info(*item) for item in feeds(case).items()], ["y"])
    assert_outputs(case, session_for(model).run(None, feeds(case)), golden.outputs)


def test_a_bad_attribute_fails_when_the_session_is_created():
    with pytest.raises(Exception, match="RoIPool: attribute pooled_h is of another type"):
        session_for(model_of(POOL.case.but(pooled_h=numpy_helper.from_array(np.int64(7)))))


def test_the_session_stays_usable_after_an_error():
    session = session_for(model_of(POOL.case), threads=2)
    for rois in (POOL.case.inputs[1] + 5, POOL.case.inputs[1][:, 1:]):
        with pytest.raises(Exception, match="RoIPool: rois"):
            session.run(None, feeds(POOL.case.with_input(1, rois)))
        assert_outputs(POOL.case, session.run(None, feeds(POOL.case)), POOL.outputs)


def test_inside_if_inside_loop():
    case = load_golden("MMCVCornerPool/mmcv_top").case
    (x,) = case.inputs

    def branch(mode):
        return helper.make_graph(
            [node_of(case.but(mode=mode), ["state"], [f"m{mode}"])],
            "branch",
            [],
            [value_info(f"m{mode}", x)],
        )

    flag = np.array(True)
    body = helper.make_graph(
        [
            helper.make_node("Cast", ["step"], ["later"], to=onnx.TensorProto.BOOL),
            helper.make_node(
                "If", ["later"], ["next"], then_branch=branch(2), else_branch=branch(0)
            ),
            helper.make_node("Identity", ["go"], ["again"]),
        ],
        "body",
        [value_info("step", np.array(0), []), value_info("go", flag, []), value_info("state", x)],
        [value_info("again", flag, []), value_info("next", x)],
    )
    inputs = {"count": np.array(2), "flag": flag, "x": x}
    model = make_model(
        [helper.make_node("Loop", list(inputs), ["y"], body=body)],
        [value_info(*item) for item in inputs.items()],
        ["y"],
    )
    want = np.maximum.accumulate(np.maximum.accumulate(x[..., ::-1, ::-1], 2), 3)[..., ::-1, ::-1]
    np.testing.assert_array_equal(session_for(model).run(None, inputs)[0], want)


def test_io_binding_writes_into_the_callers_memory():
    session, y = session_for(model_of(POOL.case)), np.full_like(POOL.outputs[0], np.nan)
    binding = session.io_binding()
    for name, array in feeds(POOL.case).items():
        binding.bind_cpu_input(name, array)
    binding.bind_output("out0", "cpu", 0, y.dtype, y.shape, y.ctypes.data)
    session.run_with_iobinding(binding)
    np.testing.assert_array_equal(y, POOL.outputs[0])


@pytest.mark.parametrize("op", GENERATORS)
def test_many_threads_on_one_session_and_many_sessions(op):
    case = random_case(op, 7, height=40, width=40, count=14)
    shared = session_for(model_of(case), threads=2)
    want = shared.run(None, feeds(case))

    def run(index):
        return (shared if index % 3 else session_for(model_of(case), threads=2)).run(
            None, feeds(case)
        )

    with ThreadPoolExecutor(8) as pool:
        for got in pool.map(run, range(48)):
            np.testing.assert_equal(got, want)


@pytest.mark.parametrize("ours_first", [False, True])
def test_beside_onnxruntime_extensions(ours_first):
    paths = [str(extensions_library()), ortops.get_library_path()]
    options = session_options()
    for path in paths[:: -1 if ours_first else 1]:
        options.register_custom_ops_library(path)
    model = model_of(POOL.case)
    model.graph.node.append(
        helper.make_node("NegPos", ["out0"], ["low", "high"], domain="ai.onnx.contrib")
    )
    model.graph.output.append(helper.make_empty_tensor_value_info("high"))
    model.opset_import.add(domain="ai.onnx.contrib", version=1)
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    np.testing.assert_array_equal(
        session.run(["high"], feeds(POOL.case))[0], np.maximum(POOL.outputs[0], 0)
    )


def test_beside_mmdeploys_library_if_its_domains_are_left_to_it():
    if not (spec := importlib.util.find_spec("mmdeploy")):
        pytest.skip("mmdeploy is not installed")
    options = ortops.register(session_options(), domains=["ortops"])
    options.register_custom_ops_library(
        str(Path(spec.origin).parent / "lib/libmmdeploy_onnxruntime_ops.so")
    )
    for golden in (POOL, load_golden("NMSRotated/mmdeploy_single")):
        session = ortops.InferenceSession(model_of(golden.case).SerializeToString(), options)
        assert_outputs(golden.case, session.run(None, feeds(golden.case)), golden.outputs)


@pytest.mark.parametrize("omitted", [2, 3])
def test_a_setting_of_the_standard_suppression_may_be_omitted_in_the_middle(omitted):
    case = random_case("StandardNMS", 0, detection_counts=[120])
    case.inputs[2:] = np.int64([50]), np.float32([0.5]), np.float32([0.3])
    ours = model_of(case)
    ours.graph.node[0].input[omitted] = ""
    theirs = copy.deepcopy(ours)
    theirs.graph.node[0].op_type, theirs.graph.node[0].domain = "NonMaxSuppression", ""
    np.testing.assert_array_equal(
        *(session_for(own).run(None, feeds(case)) for own in (ours, theirs)), strict=True
    )


def test_the_library_outlives_the_options_that_named_it(tmp_path):
    """Sessions of other languages do not keep their options alive."""
    (tmp_path / "検出").mkdir()
    path, options = (
        shutil.copy(ortops.get_library_path(), str(tmp_path / "検出")),
        session_options(),
    )
    options.register_custom_ops_library(path)
    del options
    if os.name == "nt":
        assert ctypes.windll.kernel32.GetModuleHandleW(path)
    else:
        assert ctypes.CDLL(path, os.RTLD_NOLOAD)
