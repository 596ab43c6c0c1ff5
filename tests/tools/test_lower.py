"""`lower` on whole files, and what it writes in other runtimes."""

import json
import runpy
from dataclasses import replace

import numpy as np
import onnx
import pytest
from onnx import helper

import ortops
from support.cases import ROOT, assert_close, assert_outputs, load_golden
from support.commands import run
from support.lowering import lowered, plain_session
from support.models import (
    between_convolutions,
    feeds,
    make_model,
    model_of,
    node_of,
    openmmlab_detector,
    value_info,
)
from support.random_cases import Draw

ALIGN = load_golden("RRoIAlign/mxnet_text_strip")
POOL = load_golden("RoIPool/caffe2_basic")


def around(nodes, outputs=("out0",), opset=17):
    inputs = [value_info(name, array, array.shape) for name, array in feeds(ALIGN.case).items()]
    results = [value_info(name, ALIGN.outputs[0]) for name in outputs]
    return make_model(nodes, inputs, results, opset)


def assert_aligns(model):
    model = lowered(model)
    assert_close(plain_session(model).run(None, feeds(ALIGN.case))[0], ALIGN.outputs[0])
    return model


def test_subgraphs():
    def branch(name):
        node = node_of(ALIGN.case, outputs=[name])
        return helper.make_graph([node], name, [], [value_info(name, ALIGN.outputs[0])])

    flag = helper.make_node("Constant", [], ["flag"], value=onnx.numpy_helper.from_array(np.True_))
    choice = helper.make_node(
        "If", ["flag"], ["out0"], then_branch=branch("a"), else_branch=branch("b")
    )
    assert_aligns(around([flag, choice]))


def test_functions():
    model = around([helper.make_node("Head", ["in0", "in1"], ["out0"], domain="local")])
    ports = ["in0", "in1"], ["out0"]
    model.functions.append(
        helper.make_function("local", "Head", *ports, [node_of(ALIGN.case)], model.opset_import)
    )
    model.opset_import.append(helper.make_opsetid("local", 1))
    assert_aligns(model)


def test_an_opset_that_is_too_old_is_raised():
    same = helper.make_node("Clip", ["pooled"], ["out0"], min=-99.0, max=99.0)
    model = assert_aligns(around([node_of(ALIGN.case, outputs=["pooled"]), same], opset=9))
    assert [own.version for own in model.opset_import] == [11]


def test_a_node_with_no_domain(tmp_path):
    golden = load_golden("MMCVCornerPool/mmcv_top")
    onnx.save(model_of(replace(golden.case, domain=""), 11), tmp_path / "in.onnx")
    assert len(ortops.lower(tmp_path / "in.onnx", tmp_path / "out.onnx").changed) == 1
    got = plain_session(onnx.load(tmp_path / "out.onnx")).run(None, feeds(golden.case))
    assert_outputs(golden.case, got, golden.outputs)


def test_another_librarys_node_stays_and_hides_the_type(tmp_path):
    nodes = [
        helper.make_node("Gelu", ["in0"], ["smooth"], domain="com.microsoft"),
        node_of(ALIGN.case, ["smooth", "in1"]),
    ]
    model = around(nodes)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    onnx.save(model, tmp_path / "in.onnx")
    (kept,) = ortops.lower(tmp_path / "in.onnx", tmp_path / "out.onnx").foreign
    assert "Gelu" in kept.node
    (want,) = ortops.InferenceSession(tmp_path / "in.onnx").run(None, feeds(ALIGN.case))
    got = plain_session(onnx.load(tmp_path / "out.onnx")).run(None, feeds(ALIGN.case))
    assert_close(got[0], want)


def test_argmaxes_that_nothing_uses_are_dropped():
    model = model_of(replace(POOL.case, output_count=2))
    model.graph.output.pop()
    assert_close(plain_session(lowered(model)).run(None, feeds(POOL.case))[0], POOL.outputs[0])


def test_stale_sizes_do_not_matter():
    model = around(
        [node_of(ALIGN.case, outputs=["y"]), helper.make_node("Identity", ["y"], ["out0"])]
    )
    model.graph.input[1].type.tensor_type.shape.dim[0].dim_param = "R"
    model.graph.value_info.append(
        value_info("y", ALIGN.outputs[0], [99, *ALIGN.outputs[0].shape[1:]])
    )
    assert_aligns(model)


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        (replace(POOL.case, output_count=2), "no standard operator gives its argmaxes"),
        (load_golden("NMSRotated/mmdeploy_single").case, "overlap of rotated boxes"),
        (load_golden("NonMaxSuppression/mmcv_offset0").case.but(iou_threshold=-1.0), "below 0"),
        (ALIGN.case.but(pooled_h=0), "attribute pooled_h is 0"),
        (replace(ALIGN.case, op="TRTBatchedNMS", domain="mmdeploy"), "ortops does not have it"),
    ],
)
def test_what_has_no_standard_form_is_named_and_nothing_is_written(case, reason, tmp_path):
    onnx.save(model_of(case), tmp_path / "in.onnx")
    (tmp_path / "out.onnx").write_bytes(b"earlier")
    with pytest.raises(ValueError, match=f"{case.op} number 0: .*{reason}") as raised:
        ortops.lower(tmp_path / "in.onnx", tmp_path / "out.onnx")
    assert len(raised.value.left) == 1
    assert (tmp_path / "out.onnx").read_bytes() == b"earlier"


@pytest.mark.parametrize("converts_to", ["float16", "int8"])
def test_a_converted_model(converts_to, tmp_path):
    weights = Draw(0, np.float32).normal(*[ALIGN.case.inputs[0].shape[1]] * 2, 1, 1) / 2
    source, converted, inputs = tmp_path / "in.onnx", tmp_path / "out.onnx", feeds(ALIGN.case)
    onnx.save(between_convolutions(ALIGN.case, weights), source)
    if converts_to == "int8":
        ortops.quantize(source, converted, [inputs])
    else:
        ortops.to_float16(source, converted)
    (want,) = ortops.InferenceSession(converted).run(None, inputs)
    # A value that lies between two steps of either type may take the other.
    assert_close(plain_session(lowered(onnx.load(converted))).run(None, inputs)[0], want, 0.05)


@pytest.mark.parametrize("name", ["cornernet", "oriented_rcnn"])
def test_openmmlab_detectors_up_to_their_suppression(name, tmp_path):
    path, stored = openmmlab_detector(name)
    with pytest.raises(ValueError, match=r"Soft|Rotated"):
        ortops.lower(path, tmp_path / "out.onnx")
    ortops.register_schemas()
    model = onnx.shape_inference.infer_shapes(onnx.load(path))
    (last,) = (own for own in model.graph.node if own.op_type.startswith(("SoftNon", "NMS")))
    model = onnx.utils.Extractor(model).extract_model(["input"], list(last.input))
    inputs = {"input": stored["input"]}
    want = ortops.InferenceSession(model.SerializeToString()).run(None, inputs)
    for found, wanted in zip(plain_session(lowered(model)).run(None, inputs), want, strict=True):
        assert_close(found, wanted, 1e-4)


@pytest.fixture(scope="module")
def demo():
    """Its lowered model, its inputs, and what PyTorch makes of them."""
    import torch

    example = runpy.run_path(str(ROOT / "examples" / "demo.py"))
    inputs = example["example_inputs"](example["read_photograph"](example["PORTRAIT"]))
    module = example["Showcase"]().eval()
    model = lowered(torch.onnx.export(module, inputs, verbose=False).model_proto)
    return model, [own.numpy() for own in inputs], [own.numpy() for own in module(*inputs)]


def test_the_demo_in_openvino(demo):
    import openvino

    model, inputs, want = demo
    core = openvino.Core()
    settings = {"INFERENCE_PRECISION_HINT": "f32"}
    got = core.compile_model(core.read_model(model.SerializeToString()), "CPU", settings)(inputs)
    for found, wanted in zip(got.to_tuple(), want, strict=True):
        # It fuses the products and sums that place a sample.
        assert_close(found, wanted, 1e-4)


@pytest.mark.slow
def test_the_demo_in_onnxruntime_web(demo, tmp_path):
    model, inputs, want = demo
    onnx.save(model, tmp_path / "model.onnx")
    for port, array in zip(model.graph.input, inputs, strict=True):
        array.tofile(tmp_path / port.name)
    run("npm", "install", "--prefix", tmp_path, "onnxruntime-web")
    script = """
        import { readFileSync, writeFileSync } from "node:fs";
        import { InferenceSession, Tensor } from "onnxruntime-web";
        const session = await InferenceSession.create(readFileSync("model.onnx"));
        const read = (name) => new Float32Array(new Uint8Array(readFileSync(name)).buffer);
        const shapes = JSON.parse(process.argv[1]);
        const inputs = session.inputNames.map((own, k) => [own, new Tensor(read(own), shapes[k])]);
        const outputs = await session.run(Object.fromEntries(inputs));
        session.outputNames.forEach((name, k) => writeFileSync(`${k}.out`, outputs[name].data));
    """
    shapes = json.dumps([array.shape for array in inputs])
    run("node", "--input-type=module", "--eval", script, shapes, cwd=tmp_path)
    for index, wanted in enumerate(want):
        assert_close(
            np.fromfile(tmp_path / f"{index}.out", np.float32).reshape(wanted.shape), wanted
        )
