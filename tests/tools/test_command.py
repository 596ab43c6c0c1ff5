import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper

import ortops
from ortops._cli import main
from support.cases import assert_outputs, load_golden
from support.lowering import plain_session
from support.models import feeds, make_model, model_of, value_info
from support.openmmlab_forms import FORMS, load_form


@pytest.fixture
def command(capsys):
    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        output = capsys.readouterr()
        return status, (output.out + output.err).splitlines()

    return run


def test_check_lists_every_problem_with_a_remedy(command, tmp_path):
    def node(op_type, domain, inputs=("x",), **attributes):
        return helper.make_node(op_type, inputs, [f"{op_type}_out"], domain=domain, **attributes)

    inner = helper.make_graph(
        [node("TRTBatchedNMS", "mmdeploy")],
        "inner",
        [],
        [value_info("TRTBatchedNMS_out", np.float32([]))],
    )
    nodes = [
        node("Relu", ""),
        node("RRoIAlign", "ortops", ["x", "rois"], pooled_hh=2, pooled_w="3", spatial_scale=1),
        node("RoIPool", "ortops", ["x", "rois"], colour=1),
        node("RoiPool", "mmcv"),
        node("Mystery", "acme", name="evil\x1b[2J"),
        node("DecodeImage", "com.microsoft.extensions"),
        node("Hardmax", "", ["doubles"]),
        node("If", "", ["flag"], then_branch=inner, else_branch=inner),
    ]
    inputs = [
        value_info("x", np.float32([]), [1, 2, 3, 4]),
        value_info("rois", np.float32([]), ["R", 6]),
        value_info("doubles", np.float64([]), [2]),
        value_info("flag", np.array(True), []),
    ]
    model = make_model(nodes, inputs, ["Relu_out"])
    model.opset_import.extend(
        helper.make_opsetid(name, 1) for name in ("acme", "com.microsoft.extensions")
    )
    onnx.save(model, tmp_path / "bad.onnx")

    status, lines = command("check", tmp_path / "bad.onnx")
    expected = [
        "RRoIAlign number 1: attribute pooled_hh is unknown; rename it to pooled_h",
        "attribute pooled_h is missing, but must be a whole number",
        'attribute pooled_w is "3", but must be a whole number',
        "attribute colour is unknown; remove it",
        "rois has shape [?,6], but must be [R,5]",
        "if ortops::RoIPool was meant",
        r"'evil\x1b[2J': neither ONNX Runtime nor ortops has it; register the library",
        "register onnxruntime-extensions",
        "no CPU kernel for it on (double)",
        "in else_branch of If '7': neither ONNX Runtime nor ortops has it; it is a TensorRT plugin",
        "in then_branch of If",
    ]
    assert status == 1
    for line, text in zip(
        [line for line in lines if line.startswith("problem")], expected, strict=True
    ):
        assert text in line


def test_check_names_a_misspelling_once_and_accepts_other_releases(tmp_path):
    case = load_golden("RoIPool/caffe2_basic").case.but(spatial_scale=None, spatial_scales=0.5)
    onnx.save(model_of(case), tmp_path / "model.onnx")
    (problem,) = ortops.check(tmp_path / "model.onnx").problems
    assert problem.message == "attribute spatial_scales is unknown; use spatial_scale in its place"
    for name in FORMS:
        onnx.save(model_of(load_form(name).case), tmp_path / "model.onnx")
        assert not ortops.check(tmp_path / "model.onnx").problems


def test_check_passes_a_good_model_and_shows_what_leaves_the_gpu(command, tmp_path):
    onnx.save(model_of(load_golden("NMSRotated/mmdeploy_single").case), tmp_path / "good.onnx")
    status, (note, verdict) = command("check", tmp_path / "good.onnx")
    assert (status, verdict) == (0, "The model loads with ortops.")
    assert "NMSRotated number 0: in a CUDA session it falls back to the CPU" in note


def test_check_reports_a_model_that_is_refused_as_a_whole(tmp_path):
    onnx.save(
        make_model([helper.make_node("Relu", ["nowhere"], ["y"])], [], ["y"]), tmp_path / "m.onnx"
    )
    assert "nowhere" in str(*ortops.check(tmp_path / "m.onnx").problems)


@pytest.mark.parametrize("op", ["DequantizeLinear", "Cast", "Constant", "Gemm", "Loop", "RoiAlign"])
def test_a_node_with_nothing_in_it_is_reported(command, tmp_path, op):
    onnx.save(make_model([helper.make_node(op, [], ["y"])], [], ["y"]), tmp_path / "m.onnx")
    assert command("check", tmp_path / "m.onnx")[0] == 1
    assert not ortops.accelerate(tmp_path / "m.onnx", tmp_path / "out.onnx").changed


@pytest.mark.parametrize("name", ["check", "accelerate", "lower"])
@pytest.mark.parametrize("kind", ["missing", "empty", "text", "truncated", "folder"])
def test_a_bad_file_gets_one_line(command, tmp_path, name, kind):
    path = tmp_path / "model.json"
    whole = model_of(load_golden("RoIPool/caffe2_basic").case).SerializeToString()
    contents = {"empty": b"", "text": b"not a model\n", "truncated": whole[: len(whole) // 2]}
    if kind in contents:
        path.write_bytes(contents[kind])
    elif kind == "folder":
        path.mkdir()
    status, (line,) = command(name, path, *[tmp_path / "out.onnx"] * (name != "check"))
    assert status == 2
    assert str(path) in line
    assert ("is not an ONNX model" if kind in contents else "cannot read") in line
    assert not (tmp_path / "out.onnx").exists()


def test_lower_writes_a_standard_file(command, tmp_path):
    golden = load_golden("DeformablePSROIPool/mxnet_multiclass")
    onnx.save(model_of(golden.case), tmp_path / "in.onnx")
    status, (changed, *_) = command("lower", tmp_path / "in.onnx", tmp_path / "out.onnx")
    assert (status, changed) == (
        0,
        "changed: ortops::DeformablePSROIPool number 0: now standard operators",
    )
    got = plain_session(onnx.load(tmp_path / "out.onnx")).run(None, feeds(golden.case))
    assert_outputs(golden.case, got, golden.outputs)


def test_lower_lists_what_has_no_standard_form(command, tmp_path):
    onnx.save(model_of(load_golden("NMSRotated/mmdeploy_single").case), tmp_path / "in.onnx")
    status, (left, verdict) = command("lower", tmp_path / "in.onnx", tmp_path / "out.onnx")
    assert status == 1
    assert left.startswith("left: mmdeploy::NMSRotated number 0: no standard operator")
    assert verdict.startswith("Wrote nothing")
    assert not (tmp_path / "out.onnx").exists()


def test_a_build_without_cuda_names_the_way_to_get_it(command, tmp_path):
    onnx.save(model_of(load_golden("RoIPool/caffe2_basic").case), tmp_path / "m.onnx")
    for arguments in (["info"], ["check", tmp_path / "m.onnx"]):
        words = " ".join(command(*arguments)[1]).split()
        assert ("ORTOPS_CUDA=ON" in words) != ortops.info().cuda


def test_info(command):
    status, lines = command("info")
    assert status == 0
    for text in (
        ortops.info().instruction_set,
        "onnxruntime",
        "CUDA kernels",
        ortops.info().cuda_toolkit,
        *ortops.info().cuda_architectures,
        "DeformablePSROIPool",
    ):
        assert text in "\n".join(lines)


def test_a_name_that_the_output_cannot_encode(tmp_path):
    onnx.save(
        make_model([helper.make_node("Odd", [], ["y"], "検出")], [], ["y"]), tmp_path / "検.onnx"
    )
    command = [sys.executable, "-m", "ortops", "check", tmp_path / "検.onnx"]
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    result = subprocess.run(command, input="", capture_output=True, text=True, env=environment)
    assert result.returncode == 1
    assert r"Odd '\u691c\u51fa'" in result.stdout


@pytest.mark.parametrize(
    "program", [[sys.executable, "-m", "ortops"], [Path(sysconfig.get_path("scripts"), "ortops")]]
)
def test_path(program, tmp_path):
    printed = subprocess.check_output([*program, "path"], text=True, cwd=tmp_path)
    assert printed == ortops.get_library_path() + "\n"
