import re

import numpy as np
import onnx
import pytest
from onnx import helper

import ortops
from ortops._tools import acceleration
from support.cases import assert_close, load_golden
from support.models import make_model, session_options, value_info
from support.random_cases import Draw

ALIGN = {"output_height": 3, "output_width": 5, "spatial_scale": 0.5}


def inputs(dtype=np.float32, count=60, inverted=False):
    """Boxes that are thin and off the map too."""
    draw = Draw(0, dtype)
    draw.width, draw.height, draw.scale = 21, 17, 0.5
    boxes = draw.boxes(count).astype(dtype)
    boxes[:3] = [[4, 4, 4, 9], [30, 20, 6, 3], [-90, -90, -50, -60]][:count] or boxes
    if not inverted:
        boxes = np.sort(boxes.reshape(-1, 2, 2), axis=1).reshape(-1, 4)
    return {"x": draw.normal(2, 5, 17, 21), "boxes": boxes, "images": np.arange(count) % 2}


def align(output="y", **attributes):
    return helper.make_node("RoiAlign", ["x", "boxes", "images"], [output], **ALIGN | attributes)


def model_of(nodes, feeds, opset=17, **graph):
    values = [value_info(name, array, [None] * array.ndim) for name, array in feeds.items()]
    model = make_model(nodes, values, [value_info("y", feeds["x"], [None] * 4)], opset, **graph)
    del model.opset_import[1:]
    return model


def run(path, feeds):
    return ortops.InferenceSession(path, session_options()).run(None, feeds)[0]


@pytest.fixture
def accelerated(tmp_path):
    """Accelerates a model, checks that its results stay, and returns the report."""

    def accelerate(model, *feed_sets):
        onnx.save(model, tmp_path / "in.onnx")
        report = ortops.accelerate(tmp_path / "in.onnx", tmp_path / "out.onnx")
        onnx.checker.check_model(tmp_path / "out.onnx", full_check=True)
        for feeds in feed_sets:
            assert_close(run(tmp_path / "out.onnx", feeds), run(tmp_path / "in.onnx", feeds))
        assert not ortops.accelerate(tmp_path / "out.onnx", tmp_path / "again.onnx").changed
        written = str(onnx.load(tmp_path / "out.onnx"))
        assert len(
            re.findall('op_type: "(RoiAlign|MaxRoiPool|DeformConv|GridSample)"', written)
        ) == len(report.left)
        return report

    return accelerate


@pytest.mark.parametrize("ratio", [0, 2])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("opset", "mode"),
    [(10, None), (11, None), (16, None), (16, "output_half_pixel"), (21, "half_pixel")],
)
def test_roi_align(accelerated, opset, mode, dtype, ratio):
    node = align(sampling_ratio=ratio, coordinate_transformation_mode=mode)
    # The built-in kernel fails on a box whose adaptive sample count comes out negative.
    feeds = inputs(dtype, inverted=ratio > 0 or opset < 16 or mode == "output_half_pixel")
    report = accelerated(model_of([node], feeds, opset), feeds, inputs(dtype, 0))
    assert [str(item) for item in report.changed] == ["RoiAlign number 0: now ortops::MMCVRoiAlign"]


def test_defaults_and_float16(accelerated, tmp_path):
    node = helper.make_node("RoiAlign", ["x", "boxes", "images"], ["y"])
    halves = inputs(np.float16)
    widened = {
        name: array.astype(np.float32) if name != "images" else array
        for name, array in halves.items()
    }
    accelerated(model_of([node], widened), widened)
    want = run(tmp_path / "in.onnx", widened)
    assert accelerated(model_of([node], halves)).changed
    assert_close(run(tmp_path / "out.onnx", halves), want)


def test_max_roi_pool(accelerated):
    x, boxes, images = inputs(inverted=True).values()
    feeds = {"x": x, "rois": np.column_stack([images, boxes]).astype(np.float32)}
    feeds["rois"][-1, 1:] = -1e10
    node = helper.make_node(
        "MaxRoiPool", ["x", "rois"], ["y"], pooled_shape=[3, 5], spatial_scale=0.5
    )
    assert len(accelerated(model_of([node], feeds), feeds).changed) == 1


def test_subgraphs_and_what_is_left(accelerated):
    def branch(name, **attributes):
        return helper.make_graph(
            [align(name, **attributes)], name, [], [value_info(name, np.float32([]))]
        )

    choose = helper.make_node(
        "If",
        ["flag"],
        ["z"],
        "choose",
        then_branch=branch("a"),
        else_branch=branch("b", mode="max"),
    )
    nodes = [align("ortops_cast_0"), choose, helper.make_node("Add", ["ortops_cast_0", "z"], ["y"])]
    feeds = [inputs() | {"flag": np.array(flag)} for flag in (True, False)]
    report = accelerated(model_of(nodes, feeds[0], 11), *feeds)
    assert len(report.changed) == 2
    assert str(*report.left).startswith("RoiAlign number 0 in else_branch of If 'choose': its mode")


@pytest.mark.parametrize("opset", [11, 17])
@pytest.mark.parametrize("default", [None, 0.125])
def test_nested_functions_whose_callers_give_attributes(accelerated, opset, default):
    body = align(spatial_scale=None)
    body.attribute.add(name="spatial_scale", type=onnx.AttributeProto.FLOAT, ref_attr_name="scale")
    imports = [helper.make_opsetid("", opset), helper.make_opsetid("local", 1)]
    pool = helper.make_function("local", "Pool", body.input, ["y"], [body], imports)
    pool.attribute_proto.append(
        helper.make_attribute("scale", default)
    ) if default else pool.attribute.append("scale")
    calls = [
        helper.make_node("Pool", body.input, [name], domain="local", scale=scale)
        for name, scale in [("a", 0.5), ("b", None)]
    ]
    nodes = [*calls, helper.make_node("Add", ["a", "b"], ["y"])]
    model = model_of([helper.make_node("Head", body.input, ["y"], domain="local")], inputs(), opset)
    model.functions.extend(
        [helper.make_function("local", "Head", body.input, ["y"], nodes, imports), pool]
    )
    model.opset_import.append(imports[1])
    assert len(accelerated(model, inputs()).changed) == 2


@pytest.mark.parametrize("far", [-1e10, 1e10, -3e38])
@pytest.mark.parametrize("ratio", [0, 2])
def test_padding_rows_still_run(accelerated, ratio, far):
    feeds = inputs()
    feeds["boxes"][10:] = far
    if ratio:
        feeds["boxes"][5:10, :2] = -abs(far) / 4
    assert accelerated(model_of([align(sampling_ratio=ratio)], feeds), feeds).changed


@pytest.mark.parametrize("op", ["RoiAlign", "MaxRoiPool"])
def test_bfloat16_is_left(accelerated, op):
    bfloat16 = helper.tensor_dtype_to_np_dtype(onnx.TensorProto.BFLOAT16)
    feeds = {k: v.astype(bfloat16) if k != "images" else v for k, v in inputs().items()}
    pool = helper.make_node("MaxRoiPool", ["x", "boxes"], ["y"], pooled_shape=[3, 5])
    report = accelerated(model_of([align() if op == "RoiAlign" else pool], feeds, 22))
    assert "its input is bfloat16" in str(*report.left)


@pytest.mark.parametrize(
    ("name", "op"),
    [
        ("MMCVDeformConv2d/mmcv_basic", "MMCVDeformConv2d"),
        ("MMCVModulatedDeformConv2d/mmcv_bias", "MMCVModulatedDeformConv2d"),
        ("MMCVDeformRoIPool/mmcvhost_dpool_7x7", "MMCVDeformRoIPool"),
        ("MMCVRoiAlign/mmcv_avg_aligned1_adaptive", "MMCVRoIAlign"),
    ],
)
def test_a_node_with_no_domain_is_mended_as_check_says(accelerated, tmp_path, name, op):
    golden = load_golden(name)
    feeds = {
        "x" if index == 0 else f"in{index}": own for index, own in enumerate(golden.case.inputs)
    }
    nodes = [
        helper.make_node(op, list(feeds), ["features"], **golden.case.attributes),
        helper.make_node("Relu", ["features"], ["y"]),
    ]
    report = accelerated(model_of(nodes, feeds, 11))
    assert str(*report.changed) == f"{op} number 0: now mmcv::{golden.case.op}"
    assert "`ortops accelerate` mends it" in str(*ortops.check(tmp_path / "in.onnx").problems)
    assert not ortops.check(tmp_path / "out.onnx").problems
    assert_close(run(tmp_path / "out.onnx", feeds), np.maximum(golden.outputs[0], 0))


@pytest.mark.parametrize(
    "given", [["most"], ["most", "overlap", "least"], ["most", "", "least"], []]
)
@pytest.mark.parametrize("centred", [0, 1])
def test_suppression(tmp_path, centred, given):
    draw = Draw(0, np.float32)
    feeds = {"x": np.abs(draw.normal(2, 50, 4)), "scores": draw.normal(2, 3, 50)}
    feeds |= {"most": np.int64([9]), "overlap": np.float32([0.2]), "least": np.float32([0.5])}
    node = helper.make_node(
        "NonMaxSuppression", ["x", "scores", *given], ["y"], center_point_box=centred
    )
    onnx.save(
        make_model([node], list(map(value_info, feeds, feeds.values())), ["y"]),
        tmp_path / "in.onnx",
    )
    report = ortops.accelerate(tmp_path / "in.onnx", tmp_path / "out.onnx")
    assert str(*report.changed) == "NonMaxSuppression number 0: now ortops::StandardNMS"
    np.testing.assert_array_equal(
        *(run(tmp_path / f"{name}.onnx", feeds) for name in ("in", "out"))
    )


def convolution(inputs=("x", "w", "offset"), **attributes):
    draw = Draw(0, np.float32)
    settings = {
        "strides": [2, 1],
        "dilations": [1, 2],
        "pads": [1, 2, 1, 2],
        "group": 2,
        "offset_group": 3,
    }
    feeds = {"x": draw.normal(2, 6, 7, 5), "w": draw.normal(4, 3, 3, 3) / 5, "bias": draw.normal(4)}
    feeds |= {"offset": draw.normal(2, 54, 4, 5), "mask": draw.normal(2, 27, 4, 5)}
    node = helper.make_node("DeformConv", inputs, ["y"], **settings | attributes)
    return model_of([node], feeds, 19), feeds


@pytest.mark.parametrize("others", [[], ["bias"], ["", "mask"], ["bias", "mask"]])
def test_deformable_convolution(accelerated, others):
    assert "now ortops::MMCV" in str(
        *accelerated(*convolution(["x", "w", "offset", *others])).changed
    )


def test_uneven_padding_is_left(accelerated):
    assert "padding is uneven" in str(*accelerated(*convolution(pads=[0, 2, 2, 2])).left)


@pytest.mark.parametrize("aligned", [0, 1])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize(
    ("opset", "mode"),
    [(16, "bilinear"), (16, "nearest"), (16, "bicubic"), (20, "linear"), (20, "cubic")],
)
def test_grid_sampling(accelerated, opset, mode, padding, aligned):
    """Some points lie halfway between pixels, where the nearest is a matter of rounding."""
    draw, feed_sets = Draw(0, np.float32), []
    for height, width in [(5, 7), (1, 13), (6, 1), (11, 3)]:
        spans = np.maximum(np.array([width, height]) - aligned, 1)
        grid = draw.rng.integers(-3 * spans, 3 * spans, (2, 20, 30, 2)) / spans
        grid[1] += draw.normal(20, 30, 2) / 9
        feed_sets.append({"x": draw.normal(2, 3, height, width) / 4, "grid": np.float32(grid)})
    settings = {"mode": mode, "padding_mode": padding, "align_corners": aligned}
    node = helper.make_node("GridSample", ["x", "grid"], ["y"], **settings)
    assert accelerated(model_of([node], feed_sets[0], opset), *feed_sets).changed


def test_a_grid_of_three_dimensions_is_left(accelerated):
    feeds = {
        "x": np.ones((1, 1, 2, 2, 2), np.float32),
        "grid": np.zeros((1, 1, 1, 1, 3), np.float32),
    }
    model = model_of([helper.make_node("GridSample", list(feeds), ["y"])], feeds, 20)
    model.graph.output[0].type.tensor_type.shape.dim.add()
    assert "not two-dimensional" in str(*accelerated(model, feeds).left)


def test_for_cuda_only_what_the_runtime_has_no_gpu_kernel_for_is_moved(tmp_path):
    pool = helper.make_node("MaxRoiPool", ["x", "boxes"], ["z"], pooled_shape=[3, 5])
    onnx.save(model_of([pool, align()], inputs()), tmp_path / "in.onnx")
    report = ortops.accelerate(tmp_path / "in.onnx", tmp_path / "out.onnx", device="cuda")
    assert (report.device, str(*report.changed)) == (
        "cuda",
        "MaxRoiPool number 0: now ortops::RoIPool",
    )
    assert "has not been measured" in str(*report.left)
    with pytest.raises(ValueError, match="device is 'gpu', but must be 'cpu' or 'cuda'"):
        ortops.accelerate(tmp_path / "in.onnx", tmp_path / "out.onnx", device="gpu")


def test_a_sparse_weight_is_not_lost():
    model = model_of([align("z"), helper.make_node("Add", ["z", "bias"], ["y"])], inputs())
    values, places = (
        onnx.numpy_helper.from_array(*own) for own in [(np.float32([7]), "bias"), (np.int64([2]),)]
    )
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, places, [5]))
    fast, report = acceleration.accelerated(model, None, "cpu")
    assert "sparse tensors" in str(*report.left)
    assert len(fast.graph.sparse_initializer) == 1
