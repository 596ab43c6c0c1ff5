import numpy as np
import onnx
import pytest

import ortops
from ortops._schema import describe
from support.cases import GOLDEN_NAMES, load_golden
from support.commands import python
from support.models import feeds, make_model, node_of, value_info
from support.openmmlab_forms import FORMS, load_form
from support.random_cases import random_case


@pytest.fixture(autouse=True)
def _schemas():
    ortops.register_schemas()
    ortops.register_schemas()


def inferred(case, shapes):
    node = node_of(case)
    inputs = [
        value_info(*item, shape) for item, shape in zip(feeds(case).items(), shapes, strict=True)
    ]
    model = onnx.shape_inference.infer_shapes(
        make_model([node], inputs, []), check_type=True, strict_mode=True
    )
    return model, [value.type.tensor_type for value in model.graph.value_info]


def sizes(tensor_type):
    return [size.dim_param or size.dim_value for size in tensor_type.shape.dim]


@pytest.mark.parametrize("name", GOLDEN_NAMES)
def test_the_checker_accepts_and_inference_predicts_each_golden_file(name):
    golden = load_golden(name)
    model, types = inferred(golden.case, [array.shape for array in golden.case.inputs])
    onnx.checker.check_model(model, full_check=True)
    for found, output in zip(types, golden.outputs, strict=True):
        first = int("NMS" in name or "Suppression" in name)
        assert found.elem_type == onnx.helper.np_dtype_to_tensor_dtype(output.dtype)
        assert sizes(found)[first:] == list(output.shape[first:])
        assert found.shape.dim[0].HasField("dim_value") != first


@pytest.mark.parametrize("name", FORMS)
def test_inference_reads_what_other_releases_export(name):
    golden = load_form(name)
    model, (y,) = inferred(golden.case, [array.shape for array in golden.case.inputs])
    assert sizes(y) == list(golden.outputs[0].shape)
    # An onnx schema can give an attribute only one type.
    if not name.startswith("functional"):
        onnx.checker.check_model(model, full_check=True)


def test_a_placeholder_of_unknown_size_may_be_empty():
    golden = load_golden("MMCVDeformRoIPool/mmcvhost_empty_offset")
    _, (y,) = inferred(golden.case, [*(x.shape for x in golden.case.inputs[:2]), [None]])
    assert sizes(y) == list(golden.outputs[0].shape)


def test_symbols_pass_through():
    case = load_golden("DeformablePSROIPool/mxnet_rfcn_7x7").case.but(output_dim=None)
    _, (y,) = inferred(case, [["N", 98, "H", "W"], ["R", 5], None])
    assert sizes(y) == ["R", 2, 7, 7]
    _, (y, *_) = inferred(
        load_golden("RoIPool/caffe2_basic").case, [["N", "C", None, None], ["R", 5]]
    )
    assert sizes(y) == ["R", "C", 7, 7]


def test_mistakes_are_caught():
    case = load_golden("RoIPool/caffe2_basic").case
    with pytest.raises(onnx.shape_inference.InferenceError, match=r"must be \[R,5\]"):
        inferred(case, [[1, 3, 9, 9], ["R", 4]])
    with pytest.raises(onnx.shape_inference.InferenceError, match="rois is float64"):
        inferred(case.with_input(1, np.float64([])), [[1, 3, 9, 9], ["R", 5]])
    with pytest.raises(onnx.checker.ValidationError, match="pooled_height"):
        onnx.checker.check_model(inferred(case.but(pooled_height=3), [[1, 3, 9, 9], ["R", 5]])[0])


def test_an_omitted_output_does_not_count_as_present():
    case = load_golden("RoIPool/caffe2_basic").case.but(is_test=1)
    node = node_of(case)
    node.output[1:] = [""]
    inputs = [value_info(name, array, array.shape) for name, array in feeds(case).items()]
    model = onnx.shape_inference.infer_shapes(make_model([node], inputs, []), strict_mode=True)
    assert sizes(model.graph.value_info[0].type.tensor_type)[2:] == [7, 7]


def test_the_first_export_of_a_process_can_follow_the_schemas():
    code = """
        import ortops, torch
        from ortops.export import RRoIAlign
        ortops.register_schemas()
        example = torch.ones(1, 2, 8, 8), torch.ones(1, 6) / 2
        print(*torch.onnx.export(RRoIAlign(2).eval(), example).model.graph)
    """
    output = python(code)
    assert "ortops::RRoIAlign" in output
    assert "Traceback" not in output


@pytest.mark.parametrize("op", describe().schemas)
def test_quant_pre_process_infers_the_true_shapes(op, tmp_path, monkeypatch):
    from onnxruntime.quantization import quant_pre_process

    monkeypatch.chdir(tmp_path)  # It leaves a file here when it fails.
    names = [name for name in GOLDEN_NAMES if name.startswith(f"{op}/")]
    case = load_golden(names[0]).case if names else random_case(op, 1)
    node = node_of(case)
    # The optimiser folds a Shape to whatever inference has claimed.
    nodes = [node, onnx.helper.make_node("Shape", ["out0"], ["shape"])]
    inputs = [value_info(name, array, array.shape) for name, array in feeds(case).items()]
    onnx.save(make_model(nodes, inputs, [value_info("shape", np.int64([]), ["rank"])]), "in.onnx")
    with ortops.registered():
        quant_pre_process("in.onnx", "out.onnx")
    got, want = (ortops.InferenceSession(f"{k}.onnx").run(None, feeds(case)) for k in ("out", "in"))
    np.testing.assert_array_equal(got, want)


def test_registered_brings_the_schemas_to_a_new_process(tmp_path):
    case = load_golden("RoIPool/caffe2_basic").case
    inputs = [value_info(name, array, array.shape) for name, array in feeds(case).items()]
    onnx.save(make_model([node_of(case)], inputs, ["out0"]), tmp_path / "in.onnx")
    code = f"""
        import os, ortops
        from onnxruntime.quantization import quant_pre_process
        os.chdir({str(tmp_path)!r})
        with ortops.registered():
            quant_pre_process("in.onnx", "out.onnx")
    """
    assert python(code) == ""
    assert sizes(onnx.load(tmp_path / "out.onnx").graph.output[0].type.tensor_type)[2:] == [7, 7]
