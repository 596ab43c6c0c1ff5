"""`accelerate` fuses pyramids and attention, and leaves near misses, with the same results."""

import functools
import itertools
import os
from collections import Counter

import numpy as np
import onnx
import onnxslim
import pytest
import torch
from onnx import helper

import ortops
from ortops._tools.acceleration import accelerated
from support import detectors, stock_models
from support.exporting import default_exporter, torchscript_exporter
from support.lowering import lowered
from support.models import make_model, openmmlab_detector, session_for, value_info
from support.mutations import mutated
from support.stock_forms import ATTENTION, PYRAMIDS, attention_inputs, pyramid_inputs
from support.torch_cases import Call

EXPORTERS = {"default": default_exporter, "torchscript": torchscript_exporter}
FORMS = [
    *[(form, "torchscript", False) for form in ATTENTION | PYRAMIDS],
    *[(form, "torchscript", True) for form in ("referring", "uneven", "first level", *PYRAMIDS)],
    *[(form, "default", True) for form in ("referring", "uneven", "torchvision")],
]
MUTANTS = int(os.environ.get("ORTOPS_MUTANTS", 40))


@functools.cache
def exported(form, exporter="torchscript", dynamic=False):
    if form in ATTENTION:
        inputs, axes = attention_inputs(), [(0,), (0, 1), (0, 1)]
    else:
        inputs, axes = pyramid_inputs(), [(), (), (0,)]
    module = Call((ATTENTION | PYRAMIDS)[form]).eval()
    model = EXPORTERS[exporter](module, inputs, axes if dynamic else [()] * 3)
    # The inputs of a real model's attention all get these two sizes from one place.
    if form in ATTENTION and exporter == "torchscript" and dynamic:
        for value in model.graph.input:
            for size, name in zip(value.type.tensor_type.shape.dim, "NQ", strict=False):
                if size.dim_param:
                    size.dim_param = name
    return model, inputs


def results(model, inputs):
    session = session_for(model)
    feeds = {port.name: np.asarray(x) for port, x in zip(session.get_inputs(), inputs, strict=True)}
    return session.run(None, feeds)


def rewritten(model):
    return accelerated(onnx.load_from_string(model.SerializeToString()), None, "cpu")


def operators(model):
    return Counter(node.op_type for node in model.graph.node)


def assert_same(got, want, tolerance=2e-5):
    for found, wanted in zip(got, want, strict=True):
        scale = max(1, np.abs(np.float64(wanted)).max(initial=0))
        atol = tolerance * scale if wanted.dtype.kind == "f" else 0
        np.testing.assert_allclose(found, wanted, rtol=0, atol=atol, strict=True)


@pytest.mark.parametrize(("form", "exporter", "dynamic"), FORMS)
def test_each_form_becomes_one_node(form, exporter, dynamic):
    stock, inputs = exported(form, exporter, dynamic)
    fast, report = rewritten(stock)
    assert not report.left
    assert [node.domain for node in fast.graph.node if node.domain] == ["ortops"]
    assert not {"GridSample", "RoiAlign", "NonZero"} & set(operators(fast))
    if form not in ("first level", "separate"):
        assert not {"Transpose", "Split", "Softmax"} & set(operators(fast))
    assert form != "referring" or len(fast.graph.node[-1].input) == 5
    onnx.checker.check_model(fast, full_check=True)
    others = [attention_inputs(1, 1), attention_inputs(3, 7)]
    if form in PYRAMIDS:  # With no boxes, and with an empty level.
        others = [
            pyramid_inputs(0),
            pyramid_inputs(1),
            pyramid_inputs(30, 5),
            pyramid_inputs(90, 60),
        ]
    for own in [inputs, *others * dynamic]:
        assert_same(results(fast, own), results(stock, own))
    assert not rewritten(fast)[1].changed


@pytest.mark.parametrize(("form", "exporter", "dynamic"), FORMS)
def test_no_mutant_changes_its_answer(form, exporter, dynamic):
    stock, inputs = exported(form, exporter, dynamic)
    outcomes = Counter()
    for seed in itertools.takewhile(lambda _: outcomes.total() < MUTANTS, range(10 * MUTANTS)):
        mutant = mutated(stock, seed)
        fast, report = rewritten(mutant)
        try:
            # The runtime runs some graphs that ONNX forbids, and returns uninitialised memory.
            onnx.shape_inference.infer_shapes(mutant, strict_mode=True, data_prop=True)
            want = results(mutant, inputs)
        except Exception:  # The mutant is no model.
            continue
        if not all(np.isfinite(array).all() for array in want):
            continue
        try:
            assert_same(results(fast, inputs), want)
            assert not rewritten(fast)[1].changed
        except Exception as error:
            error.add_note(f"The seed is {seed}.")
            raise
        outcomes[any("part of" in item.message for item in report.changed)] += 1
    assert outcomes[True] > 0
    assert outcomes[False] > 0


def with_change(form, op_type, exposed=False, **attributes):
    stock, inputs = exported(form)
    model = onnx.load_from_string(stock.SerializeToString())
    node = [node for node in model.graph.node if node.op_type == op_type][-1]
    kept = [item for item in node.attribute if item.name not in attributes]
    del node.attribute[:]
    node.attribute.extend([*kept, *map(helper.make_attribute, attributes, attributes.values())])
    if exposed:
        model.graph.output.append(helper.make_empty_tensor_value_info(node.output[0]))
    return model, inputs


@pytest.mark.parametrize(
    ("form", "op_type", "change", "reason"),
    [
        ("stacked", "GridSample", {"exposed": True}, "something else uses"),
        ("stacked", "GridSample", {"padding_mode": "border"}, "not bilinear, with zeros"),
        ("stacked", "GridSample", {"align_corners": 1}, "not bilinear, with zeros"),
        ("torchvision", "RoiAlign", {"exposed": True}, "something else uses"),
        ("torchvision", "RoiAlign", {"sampling_ratio": 3}, "different settings"),
        ("torchvision", "ScatterElements", {"reduction": "mul"}, "does not overwrite"),
    ],
)
def test_a_near_miss_stays_with_the_reason(form, op_type, change, reason):
    stock, inputs = with_change(form, op_type, **change)
    fast, report = rewritten(stock)
    assert "is not fused" in str(*report.left)
    assert reason in str(*report.left)
    assert_same(results(fast, inputs), results(stock, inputs))


def test_maps_that_are_larger_than_their_samples_are_not_transposed():
    stock = torchscript_exporter(
        Call(ATTENTION["separate"]).eval(), attention_inputs(2, 1), [()] * 3
    )
    assert "might cost more than it saves" in str(*rewritten(stock)[1].left)


@pytest.mark.parametrize("rounds", [0, 1, 3])
@pytest.mark.parametrize("start", [0, 2])
def test_a_loop_that_appends(start, rounds):
    stock = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["": 17]>
        append (int64 rounds, float[{start}, 3] start, float[1, 3] x) => (float[R, 3] y) {{
            y = Loop(rounds, , start) <body = each (int64 k, bool go, float[n, 3] rows)
                    => (bool on, float[m, 3] more) {{
                on = Identity(go)
                factor = Cast<to = 1>(k)
                row = Mul(x, factor)
                more = Concat<axis = 0>(rows, row)
            }}>
        }}
    """)
    inputs = np.array(rounds), np.ones((start, 3), np.float32), np.float32([[1, 2, 3]])
    fast, report = rewritten(stock)
    assert "now yields its rows" in str(*report.changed)
    assert_same(results(fast, inputs), results(stock, inputs), 0)
    assert not rewritten(fast)[1].changed


def test_sizes_stay_short_along_a_chain():
    """Each size is the square of the last, which as an expression would double in length."""
    nodes = [helper.make_node("Shape", ["x"], ["size0"])]
    nodes += [helper.make_node("Mul", [f"size{k}"] * 2, [f"size{k + 1}"]) for k in range(3000)]
    nodes += [helper.make_node("GridSample", ["x", "x"], ["y"])]
    x = value_info("x", np.float32([]), ["N", 3, "H", 2])
    assert rewritten(make_model(nodes, [x], ["y", "size3000"]))[1].changed


def check_whole(stock, inputs, fused):
    fast, report = rewritten(stock)
    assert not report.left
    assert {name: operators(fast)[name] for name in fused} == fused
    want = results(stock, inputs)
    assert_same(results(fast, inputs), want, 1e-4)
    if "NMSRotated" not in operators(fast):
        assert_same(results(lowered(fast), inputs), want, 1e-4)


@pytest.mark.parametrize(
    ("name", "dynamo", "dynamic", "count"),
    [
        ("DeformableDetr", False, True, 3),
        ("DFine", False, False, 2),
        *[
            pytest.param(*case, marks=pytest.mark.slow)
            for case in [
                ("DeformableDetr", True, False, 3),
                ("DeformableDetr", True, True, 3),
                ("RTDetr", True, False, 2),
                ("RTDetr", True, True, 2),
                ("RTDetr", False, True, 2),
                ("RTDetrV2", False, True, 2),
                ("DFine", False, True, 2),
            ]
        ],
    ],
)
def test_transformers_detectors_before_and_after_onnxslim(name, dynamo, dynamic, count, tmp_path):
    image = torch.rand(2, 3, 96, 128, generator=torch.Generator().manual_seed(0))
    stock_models.export(
        stock_models.transformer(name, image), image, tmp_path / "m.onnx", dynamo, dynamic
    )
    stock = onnx.load(tmp_path / "m.onnx")
    other = torch.rand(3, 3, 128, 96) if dynamic and name == "DeformableDetr" else image
    for model in (stock, onnxslim.slim(onnx.load(tmp_path / "m.onnx"))):
        check_whole(model, [other], {"DeformableAttention": count, "GridSample": 0})


@pytest.mark.parametrize(
    "name", ["DeformableDetr", pytest.param("GroundingDino", marks=pytest.mark.slow)]
)
def test_a_file_that_the_runtime_refuses_for_its_float64_grids(name, tmp_path):
    image = torch.rand(1, 3, 96, 128, generator=torch.Generator().manual_seed(0))
    model = stock_models.transformer(name, image)
    stock_models.export(model, image, tmp_path / "m.onnx", dynamo=False)
    fast, report = rewritten(onnx.load(tmp_path / "m.onnx"))
    assert not report.left
    assert_same(results(fast, [image]), [y.detach().numpy() for y in model(image)], 1e-4)


def test_mask_rcnn(tmp_path):
    image = torch.rand(3, 96, 128, generator=torch.Generator().manual_seed(0))
    model = detectors.detector("small_mask_rcnn", image, proposals=20)
    detectors.export(model, image, tmp_path / "m.onnx")
    stock = onnx.load(tmp_path / "m.onnx")
    assert len(results(stock, [image])[0]) > 1
    check_whole(stock, [image], {"RoIAlignByLevel": 2, "ScatterElements": 0})
    assert Counter(item.node.split()[0] for item in rewritten(stock)[1].changed) == {
        "RoiAlign": 8,
        "NonMaxSuppression": 2,
        "Loop": 1,
    }
    (bias,) = (item for item in stock.graph.initializer if item.name.endswith("cls_score.bias"))
    bias.CopyFrom(onnx.numpy_helper.from_array(np.float32([1e4, 0, 0, 0]), bias.name))
    assert len(results(stock, [image])[0]) == 0
    check_whole(stock, [image], {"RoIAlignByLevel": 2})


def test_oriented_rcnn():
    path, arrays = openmmlab_detector("oriented_rcnn")
    inputs = [arrays[port.name] for port in ortops.InferenceSession(path).get_inputs()]
    fused = {"RoIAlignRotatedByLevel": 1, "MMCVRoIAlignRotated": 0, "StandardNMS": 1}
    check_whole(onnx.load(path), inputs, fused)
