import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import ortops
from support.cases import assert_close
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
        standard = str(onnx.load(tmp_path / "out.onnx")).count('op_type: "RoiAlign"')
        assert standard == len(report.left)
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
    assert [str(item) for item in report.changed] == ["RoiAlign number 0: now mmcv::MMCVRoiAlign"]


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


@pytest.fixture
def external(tmp_path):
    """A model whose weights are in `fast.onnx.data`."""
    weights = numpy_helper.from_array(Draw(0, np.float32).normal(64, 5, 1, 1), "w")
    nodes = [align("pooled"), helper.make_node("Conv", ["pooled", "w"], ["y"])]
    path = tmp_path / "source" / "model.onnx"
    path.parent.mkdir()
    onnx.save(
        model_of(nodes, inputs(), initializer=[weights]),
        path,
        save_as_external_data=True,
        location="fast.onnx.data",
    )
    return path


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_external_data_is_copied(external, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    want, before = run(external, inputs()), snapshot(external.parent)
    for _ in range(2):
        ortops.accelerate(external, "out.onnx")
    assert snapshot(external.parent) == before
    assert (tmp_path / "out.onnx.data").stat().st_size == 64 * 5 * 4
    (external.parent / "fast.onnx.data").unlink()
    assert_close(run("out.onnx", inputs()), want)


@pytest.mark.parametrize("name", ["model.onnx", "fast.onnx", "fast.onnx.data", "link.onnx"])
def test_the_input_is_never_overwritten(external, name):
    external.with_name("link.onnx").symlink_to(external)
    before = snapshot(external.parent)
    with pytest.raises(ValueError, match="would overwrite the input"):
        ortops.accelerate(external, external.with_name(name))
    assert snapshot(external.parent) == before


def test_a_failure_leaves_no_partial_output(external, tmp_path, monkeypatch):
    def fill_the_disk(_model, path, **_options):
        path.write_bytes(b"part")
        raise OSError(28, "No space left on device")

    (tmp_path / "out.onnx").write_bytes(b"earlier")
    before = snapshot(tmp_path)
    monkeypatch.setattr(onnx, "save_model", fill_the_disk)
    with pytest.raises(OSError, match=r"cannot write .*out\.onnx: No space"):
        ortops.accelerate(external, tmp_path / "out.onnx")
    assert snapshot(tmp_path) == before


def test_missing_external_data_is_an_error(external, tmp_path):
    external.with_name("fast.onnx.data").unlink()
    with pytest.raises(ValueError, match="cannot read the external data"):
        ortops.accelerate(external, tmp_path / "out.onnx")
    assert not (tmp_path / "out.onnx").exists()
