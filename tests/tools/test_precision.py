"""to_float16 and quantize narrow the features and nothing else, and check tells when others did."""

from collections import Counter

import numpy as np
import onnx
import pytest
import torch
import torchvision
from onnx import TensorProto, helper, numpy_helper
from onnxruntime import quantization
from onnxruntime.transformers.float16 import convert_float_to_float16

import ortops
from ortops._schema import describe
from support import detectors
from support.cases import GOLDEN_NAMES, load_golden
from support.models import feeds as feeds_of
from support.models import make_model, node_of, openmmlab_detector, session_options, value_info
from support.random_cases import random_case

FLOAT16, INT8 = TensorProto.FLOAT16, TensorProto.INT8
each_type = pytest.mark.parametrize("dtype", [FLOAT16, INT8], ids=["float16", "int8"])


def run(path, feeds):
    return ortops.InferenceSession(path, session_options()).run(None, feeds)


def rounding_found(path):
    report = ortops.check(path)
    return [
        [str(item) for item in findings if "has passed through" in item.message]
        for findings in (report.problems, report.notes)
    ]


def convert(source, dtype, *samples):
    """Also checks what must hold for every model."""
    target = source.with_name(f"{source.stem}-{dtype}.onnx")
    if dtype == FLOAT16:
        ortops.to_float16(source, target)
    else:
        ortops.quantize(source, target, iter(samples))
    onnx.checker.check_model(target, full_check=True)
    assert rounding_found(target) == [[], []]
    before, after = (ortops.InferenceSession(path, session_options()) for path in (source, target))
    assert interface(after) == interface(before)
    return target


def interface(session):
    return [(item.name, item.type) for item in session.get_inputs() + session.get_outputs()]


def weight_types(path):
    """How many layers have weights stored in each type."""
    graph = onnx.load(path).graph
    stored = {tensor.name: tensor.data_type for tensor in graph.initializer}
    before = {node.output[0]: node.input[0] for node in graph.node if node.input}

    def stored_type(name):
        return stored_type(before[name]) if name in before else stored.get(name)

    return Counter(stored_type(n.input[1]) for n in graph.node if n.op_type in ("Conv", "Gemm"))


def parsed(folder, text, opset=17, **weights):
    """Weights are given as arrays, or as the shapes of random ones."""
    imports = f'"": {opset}, "ortops": 1, "mmcv": 1, "local": 1'
    model = onnx.parser.parse_model(f"<ir_version: 8, opset_import: [{imports}]> {text}")
    rng = np.random.default_rng(0)
    for name, own in weights.items():
        values = rng.normal(0, np.prod(own[1:]) ** -0.5, own) if isinstance(own, tuple) else own
        model.graph.initializer.append(numpy_helper.from_array(np.float32(values), name))
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def noise(*shape):
    return np.random.default_rng(1).standard_normal(shape, np.float32)


def assert_near(got, want, dtype):
    """As near as rounding the features alone allows."""
    error = np.sqrt(np.mean((got - want) ** 2)) / want.std()
    assert 0 < error < (2e-3 if dtype == FLOAT16 else 5e-2)


WIDE = {
    "ours": "ortops.RRoIAlign<pooled_h=7, pooled_w=7, spatial_scale=1.0>(features, turned)",
    "RoiAlign": "RoiAlign<output_height=7, output_width=7>(features, corners, images)",
    "in a function": "local.Pool(features, corners, images)",
    "in a branch": """If(yes) <
        then_branch = a () => (float[] p) {
            same = Identity(corners)
            doubled = Add(features, features)
            p = RoiAlign<output_height=7, output_width=7>(doubled, same, images)
        },
        else_branch = b () => (float[] q) {
            q = RoiAlign<output_height=7, output_width=7>(features, corners, images)
        }>""",
}


def wide_scene(folder, pooling):
    """A box at x = 3000.9. The first constant scales both the boxes and the features."""
    text = f"""
    g (float[1,4,12,3840] x, float[1,4] boxes) => (float[1,4,7,7] y)
    <int64[1] images = {{0}}, bool yes = {{1}}> {{
        first = Conv(x, w1)
        features = Mul(first, scale)
        corners = Mul(boxes, scale)
        turned = MatMul(corners, to_centre)
        pooled = {WIDE[pooling]}
        y = Conv(pooled, w2)
    }}
    <domain: "local", opset_import: ["": 17]>
    Pool (maps, own, indices) => (crops) {{
        crops = RoiAlign<output_height=7, output_width=7>(maps, own, indices)
    }}"""
    to_centre = np.zeros((4, 6))
    to_centre[:, 1:5] = [[0.5, 0, -1, 0], [0, 0.5, 0, -1], [0.5, 0, 1, 0], [0, 0.5, 0, 1]]
    path = parsed(folder, text, w1=(4, 4, 1, 1), w2=(4, 4, 1, 1), scale=1.0004, to_centre=to_centre)
    return path, {"x": noise(1, 4, 12, 3840), "boxes": np.float32([[3000.9, 2, 3007.9, 9]])}


@each_type
@pytest.mark.parametrize("pooling", WIDE)
def test_a_box_on_a_wide_image(tmp_path, pooling, dtype):
    path, feeds = wide_scene(tmp_path, pooling)
    converted = convert(path, dtype, feeds)
    assert weight_types(converted) == {dtype: 1, TensorProto.FLOAT: 1}
    assert_near(*run(converted, feeds), *run(path, feeds), dtype)


class Samples:
    def __init__(self, *samples):
        self.samples = iter(samples)

    def get_next(self):
        return next(self.samples, None)


@pytest.mark.parametrize("pooling", ["ours", "RoiAlign", "in a branch"])
def test_check_finds_what_the_runtimes_own_tools_round(tmp_path, pooling):
    path, feeds = wide_scene(tmp_path, pooling)
    assert rounding_found(path) == [[], []]
    with ortops.registered():
        quantization.quantize_static(path, tmp_path / "int8.onnx", Samples(feeds))
    problems, notes = rounding_found(tmp_path / "int8.onnx")
    assert "its input rois has passed through int8" in problems[0]
    assert not notes

    blocked = ["RRoIAlign", "RoiAlign", "If"]
    half = convert_float_to_float16(onnx.load(path), keep_io_types=True, op_block_list=blocked)
    onnx.save(half, tmp_path / "half.onnx")
    problems, notes = rounding_found(tmp_path / "half.onnx")
    assert "its input rois has passed through float16" in notes[0]
    assert not problems


def test_a_detector_loads_after_the_runtimes_converter_has_narrowed_its_suppression():
    """mmdeploy's float16 files are made in this way."""
    path, stored = openmmlab_detector("oriented_rcnn")
    narrow = convert_float_to_float16(onnx.load(path), keep_io_types=True)
    session = ortops.InferenceSession(narrow.SerializeToString(), session_options())
    got = session.run(None, {item.name: stored[item.name] for item in session.get_inputs()})
    assert "NMSRotated" in [node.op_type for node in narrow.graph.node]
    for item, found in zip(session.get_outputs(), got, strict=True):
        assert found.shape == pytest.approx(stored[item.name].shape, rel=0.05)


@each_type
@pytest.mark.parametrize("op", describe().schemas)
def test_every_node_gets_its_geometry_unrounded(tmp_path, op, dtype):
    names = [name for name in GOLDEN_NAMES if name.startswith(f"{op}/")]
    case = load_golden(names[0]).case if names else random_case(op, 1)
    case.inputs = list(map(np.nan_to_num, case.inputs)) if not names else case.inputs
    schema, feeds = describe().schemas[op], feeds_of(case)
    # Each input passes through a node that could be narrowed.
    scaled = {name: f"{name}_scaled" for name, array in feeds.items() if array.dtype == np.float32}
    nodes = [helper.make_node("Mul", [name, "one"], [own]) for name, own in scaled.items()]
    nodes.append(node_of(case, [scaled.get(name, name) for name in feeds]))
    inputs = [value_info(name, array, array.shape) for name, array in feeds.items()]
    one = numpy_helper.from_array(np.float32(1), "one")
    ortops.register_schemas()
    model = onnx.shape_inference.infer_shapes(
        make_model(nodes, inputs, ["out0"], initializer=[one])
    )
    onnx.save(model, tmp_path / "model.onnx")

    model = onnx.load(convert(tmp_path / "model.onnx", dtype, feeds))
    (node,) = (node for node in model.graph.node if node.op_type == op)
    exact = [index for index in range(len(feeds)) if schema.input(index).full_precision]
    assert exact or op in ("MMCVCornerPool", "cummax", "cummin")
    model.graph.output.extend(onnx.ValueInfoProto(name=node.input[k]) for k in exact)
    _, *arrived = run(model.SerializeToString(), feeds)
    for index, array in zip(exact, arrived, strict=True):
        np.testing.assert_array_equal(array, case.inputs[index], strict=True)


HEADS = {
    "a grid": """
        flow = Conv(features, w2)
        moved = Transpose<perm=[0,2,3,1]>(flow)
        grid = Tanh(moved)
        warped = GridSample(features, grid)
        y = Conv(warped, w3)""",
    "a softmax over bins": """
        logits = Conv(features, w3)
        shares = Softmax<axis=1>(logits)
        same = Identity(shares)
        y = Conv(same, w2)""",
    "position-sensitive scores": """
        scores = Conv(features, w3)
        parts = ortops.DeformablePSROIPool<
            pooled_h=2, pooled_w=2, spatial_scale=1.0, group_size=[2,2]>(scores, box)
        y = Sigmoid(parts)""",
    "a loop": """
        start = Conv(features, w3)
        y = Loop(twice, "", start) <body = b (int64 i, bool go, float[] v) => (bool on, float[] u) {
            on = Identity(go)
            u = Add(v, v)
        }>""",
}


@each_type
@pytest.mark.parametrize("head", HEADS)
def test_the_predicting_layer_stays_in_float32(tmp_path, head, dtype):
    text = f"""g (float[1,4,8,8] x) => (float[?,?,?,?] y) <int64 twice = {{2}}> {{
        features = Conv(x, w1)
        {HEADS[head]}
    }}"""
    weights = {"w1": (16, 4, 1, 1), "w2": (2, 16, 1, 1), "w3": (16, 16, 1, 1)}
    path = parsed(tmp_path, text, **weights, box=[[0, 1, 1, 6, 6]])
    types = weight_types(convert(path, dtype, {"x": noise(1, 4, 8, 8)}))
    assert types == {dtype: 1, TensorProto.FLOAT: HEADS[head].count("Conv")}


@each_type
def test_boxes_that_a_layer_refines(tmp_path, dtype):
    text = """g (float[16,16] x, float[16,4] boxes) => (float[16,4] y) {
        features = MatMul(x, w1)
        scaled = Mul(boxes, scale)
        y = Gemm(features, w2, scaled)
    }"""
    path = parsed(tmp_path, text, w1=(16, 16), w2=(16, 4), scale=1.0004)
    feeds = {"x": noise(16, 16), "boxes": noise(16, 4) * 3000}
    got, want = run(convert(path, dtype, feeds), feeds), run(path, feeds)
    np.testing.assert_allclose(got, want, rtol=0, atol=0.01 if dtype == FLOAT16 else 0.2)


def test_the_inputs_of_another_librarys_node_are_not_rounded(tmp_path):
    text = """g (float[1,4,8,8] x, float[4] boxes) => (float[1,4,8,8] y) <float[1,4,8,8] found> {
        features = Conv(x, w)
        last = Conv(features, w)
        scaled = Mul(boxes, boxes)
        found = local.Unknown(last, scaled)
        y = Conv(found, w)
    }"""
    ortops.to_float16(parsed(tmp_path, text, w=(4, 4, 1, 1)), tmp_path / "half.onnx")
    nodes = onnx.load(tmp_path / "half.onnx").graph.node
    cast = [node.input[0] for node in nodes if node.op_type == "Cast"]
    assert cast == ["x", "w", "features_float16_0"]


def test_sizes_that_are_computed_in_floating_point(tmp_path):
    text = """g (float[1,1,1,W] x) => (float[1,1,1,?] y) {
        features = Conv(x, w)
        shape = Shape(features)
        real = Cast<to=1>(shape)
        scaled = Mul(real, factors)
        sizes = Cast<to=7>(scaled)
        resized = Resize(features, "", "", sizes)
        again = Resize(resized, "", factors)
        y = Conv(again, w)
    }"""
    path, feeds = (
        parsed(tmp_path, text, w=(1, 1, 1, 1), factors=[1, 1, 1, 1.1]),
        {"x": noise(1, 1, 1, 3841)},
    )
    assert_near(*run(convert(path, FLOAT16), feeds), *run(path, feeds), FLOAT16)


def test_nodes_that_are_out_of_order(tmp_path):
    path, feeds = wide_scene(tmp_path, "in a branch")
    model = onnx.load(path)
    model.graph.node.reverse()
    onnx.save(model, path)
    assert_near(*run(convert(path, FLOAT16), feeds), *run(path, feeds), FLOAT16)


def test_weights_that_float16_cannot_hold(tmp_path):
    text = """g (float[1,2,4,4] x) => (float[1,2,4,4] y) {
        features = Conv(x, w)
        normal = BatchNormalization(features, ones, ones, ones, variances)
        y = Conv(normal, w)
    }"""
    path = parsed(tmp_path, text, w=(2, 2, 1, 1), ones=[1, 1], variances=[1e6, 4e6])
    feeds = {"x": noise(1, 2, 4, 4) * 2000}
    assert_near(*run(convert(path, FLOAT16), feeds), *run(path, feeds), FLOAT16)


@pytest.mark.parametrize(
    ("samples", "error", "message"),
    [
        ([], ValueError, "samples is empty"),
        ([{"x": np.float32([np.nan])}], ValueError, "x holds NaN"),
        ({"x": 0}, TypeError, "samples holds a str"),
    ],
)
def test_bad_samples(tmp_path, samples, error, message):
    path, _ = wide_scene(tmp_path, "ours")
    with pytest.raises(error, match=message):
        ortops.quantize(path, tmp_path / "out.onnx", samples)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("flaw", ["no boxes", "blank"])
def test_layers_that_the_samples_tell_nothing_of_stay_in_float32(tmp_path, flaw):
    text = """g (float[1,4,8,8] x, float[R,5] rois) => (float[R,4,2,2] y) {
        features = Conv(x, w)
        pooled = ortops.RoIPool<pooled_h=2, pooled_w=2>(features, rois)
        hidden = Conv(pooled, w)
        y = Conv(hidden, w)
    }"""
    path = parsed(tmp_path, text, w=(4, 4, 1, 1))
    feeds = {"x": noise(1, 4, 8, 8), "rois": np.float32([[0, 0, 0, 7, 7], [0, 1, 1, 3, 3]])}
    flaws = {
        "no boxes": {"rois": feeds["rois"][:0]},
        "blank": {"x": feeds["x"] * 0},
    }
    converted = convert(path, INT8, feeds | flaws[flaw])
    assert weight_types(converted)[INT8] == (flaw == "no boxes")
    np.testing.assert_allclose(run(converted, feeds), run(path, feeds), rtol=0, atol=0.05)


@each_type
@pytest.mark.parametrize("hidden", [-1e4, -3.4e38, -np.inf])
@pytest.mark.parametrize("shape", [[16, 16], [2, 16, 16]], ids=["fused to Gemm", "batched"])
def test_masked_attention(tmp_path, shape, hidden, dtype):
    text = f"""g (float{shape} x) => (float{shape} y) {{
        scores = MatMul(x, w)
        masked = Add(scores, mask)
        shares = Softmax(masked)
        mixed = MatMul(shares, x)
        y = MatMul(mixed, w)
    }}"""
    path = parsed(tmp_path, text, w=(16, 16), mask=np.triu(np.full((16, 16), hidden), 1))
    feeds = {"x": noise(*shape)}
    assert_near(*run(convert(path, dtype, feeds), feeds), *run(path, feeds), dtype)


def distances(got, want):
    """From each box that is wanted to the nearest that was found."""
    return np.abs(want[:, None, :4] - got[:, :4]).max(axis=2).min(axis=1)


@pytest.mark.parametrize(
    ("name", "dtype", "layers", "pixels"),
    [
        ("oriented_rcnn", FLOAT16, 27, 0.05),
        ("oriented_rcnn", INT8, 27, 3),
        ("cornernet", FLOAT16, 60, 0.05),
    ],
)
def test_whole_openmmlab_detectors(tmp_path, name, dtype, layers, pixels):
    source, stored = openmmlab_detector(name)
    path, feeds, (want,) = tmp_path / "model.onnx", {"input": stored["input"]}, stored["dets"]
    path.write_bytes(source.read_bytes())
    converted = convert(path, dtype, feeds)
    (got,), _ = run(converted, feeds)
    assert weight_types(converted)[dtype] == layers
    assert np.median(distances(got, want)) < pixels
    assert got[0, -1] == pytest.approx(want[0, -1], abs=0.02)
    assert len(np.unique(got[:, 4])) > 0.9 * len(np.unique(want[:, 4]))


@pytest.fixture(scope="module", params=["RoiAlign", "MultiScaleRoIAlign"])
def mask_rcnn(request, tmp_path_factory):
    """Small enough to be quick, with the subgraphs and the pasting loop of the real one."""
    image = torch.rand(3, 96, 128, generator=torch.Generator().manual_seed(0))
    model = detectors.detector("small_mask_rcnn", image, proposals=30)
    path = tmp_path_factory.mktemp("detector") / "model.onnx"
    ours = request.param != "RoiAlign"
    detectors.export(detectors.with_our_poolers(model) if ours else model, image, path)
    return path, {"image": image.numpy()}


@pytest.mark.parametrize(("dtype", "pixels", "score"), [(FLOAT16, 0.05, 0.002), (INT8, 2, 0.05)])
def test_a_whole_torchvision_detector(mask_rcnn, dtype, pixels, score):
    path, feeds = mask_rcnn
    # A blank image leaves levels of the pyramid, and the detections, empty.
    converted = convert(path, dtype, {"image": feeds["image"] * 0}, feeds)
    (boxes, _, scores, _), (want, _, wanted_scores, _) = run(converted, feeds), run(path, feeds)
    assert len(want) > 5
    assert np.median(distances(boxes, want)) < pixels
    assert scores[0] == pytest.approx(wanted_scores[0], abs=score)
    # The proposals' two layers on each of five levels, and those for classes, boxes and masks.
    assert weight_types(converted)[TensorProto.FLOAT] == 13


class Decoder(torch.nn.Module):
    """Chooses and clips boxes as torchvision's one-stage detectors do."""

    def __init__(self):
        super().__init__()
        self.layers = torch.nn.Sequential(torch.nn.Conv2d(3, 8, 1), torch.nn.Conv2d(8, 5, 1))

    def forward(self, images):
        rows = self.layers(images[0][None]).flatten(2)[0].T
        chosen = rows[torch.where(rows[:, 4] > 1)[0]]
        boxes = torch.stack([chosen[:, k] for k in range(4)], dim=1)
        return torchvision.ops.clip_boxes_to_image(boxes, (8, 8))


@each_type
def test_an_image_with_no_detections(tmp_path, dtype):
    torch.manual_seed(0)
    image = torch.randn(3, 8, 8) * 9
    detectors.export(Decoder().eval(), image, tmp_path / "model.onnx")
    full, blank = {"image": image.numpy()}, {"image": image.numpy() * 0}
    converted = convert(tmp_path / "model.onnx", dtype, blank, full)
    assert len(*run(converted, full)) > 0
    assert run(converted, blank)[0].shape == (0, 4)
