"""The manual's snippets and the examples run, and its tables and links are current."""

import re
import runpy
import sys

import numpy as np
import onnx
import pytest
from PIL import Image

import ortops
from ortops._schema import describe
from support.cases import ROOT
from support.commands import run
from support.models import extensions_library
from support.snippets import snippets

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RECIPES = ROOT / "docs" / "tools.md"


def execute(page, folder):
    namespace = {}
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        exec(snippets(page), namespace)
    return namespace


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if snippets(page) and page != RECIPES],
    ids=lambda page: page.name,
)
def test_snippets(page, tmp_path):
    assert {"ortops", "torch"} & set(execute(page, tmp_path))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub("[',]", "", own.lower().replace(" ", "-")) for own in headings]


def test_the_reference_has_the_tables_of_every_schema():
    generator = runpy.run_path(str(ROOT / "docs" / "generate.py"))
    texts = [page.read_text() for page in generator["PAGES"]]
    assert texts == [generator["regenerated"](page) for page in generator["PAGES"]], (
        "make reference"
    )
    assert sorted(generator["GENERATED"].findall("".join(texts))) == sorted(describe().schemas)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("recipes")


@pytest.fixture(scope="module")
def recipes(folder):
    (folder / "libortextensions.so").symlink_to(extensions_library())
    return execute(RECIPES, folder)


def node_and_types(model):
    ortops.register_schemas()
    model = onnx.shape_inference.infer_shapes(model)
    (node,) = (node for node in model.graph.node if node.op_type == "RRoIAlign")
    return node, {value.name: value.type.tensor_type for value in model.graph.value_info}


def test_shapes_are_inferred_past_the_node(recipes):
    node, types = node_and_types(recipes["inferred"])
    assert [size.dim_param or size.dim_value for size in types[node.output[0]].shape.dim] == [
        "R",
        8,
        5,
        9,
    ]


@pytest.mark.parametrize(
    ("name", "dtype", "holds", "error"),
    [
        ("half", onnx.TensorProto.FLOAT16, "Cast", 5e-3),
        ("int8", onnx.TensorProto.FLOAT, "QuantizeLinear", 3e-2),
        ("prepared", onnx.TensorProto.FLOAT, "Conv", 1e-5),
        ("optimised", onnx.TensorProto.FLOAT, "Conv", 1e-5),
    ],
)
def test_converted_models_keep_the_node_and_the_results(recipes, folder, name, dtype, holds, error):
    model = onnx.load(folder / f"{name}.onnx")
    node, types = node_and_types(model)
    assert types[node.output[0]].elem_type == dtype
    assert holds in [own.op_type for own in model.graph.node]
    got, want = (
        ortops.InferenceSession(folder / f"{own}.onnx").run(None, recipes["feeds"])
        for own in (name, "head")
    )
    np.testing.assert_allclose(got, want, rtol=0, atol=error)


def test_sessions_are_left_alone_after_quantising(recipes, folder):
    with pytest.raises(Exception, match="not a registered function"):
        recipes["onnxruntime"].InferenceSession(folder / "head.onnx")


def test_crops_from_a_jpeg_are_upright(recipes):
    # The picture brightens downwards, and the box's own x axis points up.
    want = 128 - (np.arange(128) + 0.5 - 64) * 200 / 128
    np.testing.assert_allclose(recipes["crops"], np.broadcast_to(want, (1, 3, 32, 128)), atol=1.5)


def test_the_demo_on_a_users_photograph(tmp_path):
    Image.effect_noise((90, 50), 60).convert("P").save(tmp_path / "my photo.png")
    printed = run(sys.executable, ROOT / "examples" / "demo.py", "my photo.png", cwd=tmp_path)
    assert all(name in printed for name in ("CornerPool", "::RoIPool", "RRoIAlign", "Deformable"))
    assert Image.open(tmp_path / "out" / "demo.png").size == (1300, 800)


def test_the_training_example_learns(tmp_path):
    printed = run(sys.executable, ROOT / "examples" / "train.py", cwd=tmp_path)
    assert int(re.search(r"(\d+)% are right", printed)[1]) >= 95
    assert "the same detections" in printed
