"""Sessions that rewrite their model in memory, and the command's comparison."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

import ortops
from ortops._cli import main
from support.cases import assert_close
from support.models import make_model, session_options, value_info

RNG = np.random.default_rng(0)
FEEDS = {"image": RNG.random((1, 3, 20, 30), np.float32)}


@pytest.fixture
def stock(tmp_path):
    """Two nodes to move, whose grid is external data."""
    grid = numpy_helper.from_array(RNG.uniform(-1, 1, (1, 16, 16, 2)).astype(np.float32), "grid")
    nodes = [
        helper.make_node("GridSample", [x, "grid"], [y]) for x, y in [("image", "a"), ("a", "y")]
    ]
    image = value_info("image", FEEDS["image"], ["N", 3, "H", "W"])
    path = tmp_path / "models" / "stock.onnx"
    path.parent.mkdir()
    onnx.save(
        make_model(nodes, [image], ["y"], initializer=[grid]), path, save_as_external_data=True
    )
    return path


def opened(create, source, **keywords):
    """The session's operators, and its result."""
    options = session_options()
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    session = create(source, options, **keywords)
    session.set_providers(["CPUExecutionProvider"])  # This opens the model again.
    parts = session.get_provider_graph_assignment_info()
    return {node.op_type for part in parts for node in part.get_nodes()}, session.run(None, FEEDS)[
        0
    ]


def in_a_hugging_face_cache(path):
    snapshot = path.parent.with_name("snapshot")
    snapshot.mkdir()
    for number, file in enumerate(list(path.parent.iterdir())):
        (snapshot / file.name).symlink_to(file.rename(file.with_name(f"blob{number}")))
    return snapshot / path.name


@pytest.mark.parametrize(
    "given", [str, lambda path: onnx.load(path).SerializeToString(), in_a_hugging_face_cache]
)
def test_no_second_file(stock, given, tmp_path):
    source = given(stock)
    files = set(tmp_path.rglob("*"))
    before, want = opened(ortops.InferenceSession, source)
    after, got = opened(ortops.InferenceSession, source, accelerate=True)
    with ortops.registered(accelerate=True):
        inside, _ = opened(onnxruntime.InferenceSession, source)
    assert (before, after, inside) == ({"GridSample"}, {"grid_sampler"}, {"grid_sampler"})
    assert_close(got, want)
    assert set(tmp_path.rglob("*")) == files


def test_options_can_be_used_again_for_a_model_in_another_folder(stock, tmp_path):
    other = onnx.load(stock)
    other.graph.initializer[0].CopyFrom(
        numpy_helper.from_array(np.zeros((1, 16, 16, 2), np.float32), "grid")
    )
    (data,) = (file.name for file in stock.parent.iterdir() if file != stock)
    onnx.save(other, tmp_path / "other.onnx", save_as_external_data=True, location=data)
    options, want = session_options(), opened(ortops.InferenceSession, tmp_path / "other.onnx")[1]
    first = ortops.InferenceSession(stock, options, accelerate=True)
    (first_result,) = first.run(None, FEEDS)
    for accelerate in (False, True):
        session = ortops.InferenceSession(tmp_path / "other.onnx", options, accelerate=accelerate)
        assert_close(session.run(None, FEEDS)[0], want)
    first.set_providers(["CPUExecutionProvider"])
    assert_close(first.run(None, FEEDS)[0], first_result)


def test_a_provider_that_is_not_installed_does_not_count(stock):
    with pytest.warns(UserWarning, match="not in available provider names"):
        found, _ = opened(
            ortops.InferenceSession, stock, providers=["CUDAExecutionProvider"], accelerate=True
        )
    assert found == {"grid_sampler"}


def test_what_cannot_be_read_is_left_to_the_runtime(stock, tmp_path):
    options = session_options()
    options.optimized_model_filepath = str(tmp_path / "own.ort")
    want = ortops.InferenceSession(stock, options).run(None, FEEDS)[0]
    assert_close(
        ortops.InferenceSession(tmp_path / "own.ort", accelerate=True).run(None, FEEDS)[0], want
    )
    with pytest.raises(Exception, match="NO_SUCHFILE"):
        ortops.InferenceSession(tmp_path / "missing.onnx", accelerate=True)


@pytest.mark.slow
def test_a_model_of_over_2_gb(stock):
    model, count = onnx.load(stock, load_external_data=False), 2**29 + 1
    with stock.with_name("table").open("wb") as file:
        file.seek(4 * count - 4)
        file.write(np.float32(5).tobytes())
    table = model.graph.initializer.add(name="table", data_type=1, dims=[count], data_location=1)
    table.external_data.add(key="location", value="table")
    model.graph.input.append(value_info("index", np.int64([]), []))
    model.graph.node.append(helper.make_node("Gather", ["table", "index"], ["last"]))
    model.graph.output.append(helper.make_empty_tensor_value_info("last"))
    stock.write_bytes(model.SerializeToString())
    session = ortops.InferenceSession(stock, accelerate=True)
    assert session.run(["last"], FEEDS | {"index": np.array(-1)}) == [5]


@pytest.mark.parametrize("given", [False, True])
def test_the_comparison(stock, given, tmp_path, capsys):
    np.savez(tmp_path / "inputs.npz", **FEEDS, spare=[1])
    inputs = [str(tmp_path / "inputs.npz")] * given
    assert main(["accelerate", str(stock), str(tmp_path / "out.onnx"), "--compare", *inputs]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert lines[0] == "changed: 2 GridSample nodes: now ortops::grid_sampler"
    assert "for the device cpu" in lines[1]
    assert (
        0
        < float(lines[-3].removeprefix("The largest difference is ").removesuffix(", in y."))
        < 1e-3
    )
    assert "times as fast" in lines[-2]
    assert lines[-1] == "The most time now goes to: grid_sampler 100%."


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda path: None, "cannot read"),
        (lambda path: path.write_text("words"), "is not an .npz file"),
        (lambda path: np.savez(path, image=np.array([{}])), "is not an .npz file of plain arrays"),
        (lambda path: np.savez(path, picture=[1]), "the inputs lack image"),
        (lambda path: np.savez(path, image=np.float32([1])), "Invalid rank for input"),
    ],
)
def test_bad_inputs_for_the_comparison(stock, write, cause, tmp_path, capsys):
    write(tmp_path / "inputs.npz")
    arguments = stock, tmp_path / "out.onnx", "--compare", tmp_path / "inputs.npz"
    assert main(["accelerate", *map(str, arguments)]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
