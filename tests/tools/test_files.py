"""The tools read what ONNX Runtime reads, and harm no file."""

import contextlib
import os
import signal
import stat
import subprocess
import sys
import textwrap
import threading
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

import ortops
from support.models import make_model, session_options, value_info
from support.random_cases import Draw

FEEDS = {
    "x": Draw(0, np.float32).normal(1, 8, 9, 9),
    "rois": np.float32([[0, 1, 1, 6, 7], [0, 2, 0, 8, 4]]),
}
posix = pytest.mark.skipif(os.name == "nt", reason="needs links, pipes, modes or signals")
TOOLS = {
    "accelerate": ortops.accelerate,
    "lower": ortops.lower,
    "to_float16": ortops.to_float16,
    "quantize": lambda source, target: ortops.quantize(source, target, [FEEDS]),
}


@pytest.fixture(params=TOOLS)
def tool(request):
    return TOOLS[request.param]


@pytest.fixture
def external(tmp_path):
    """A model whose weights are in `fast.onnx.data`."""
    draw = Draw(1, np.float32)
    weights = {"first": draw.normal(160, 8, 1, 1) / 3, "second": draw.normal(3, 160, 1, 1) / 13}
    nodes = [
        helper.make_node("Conv", ["x", "first"], ["features"]),
        helper.make_node("MaxRoiPool", ["features", "rois"], ["pooled"], pooled_shape=[2, 2]),
        helper.make_node("Conv", ["pooled", "second"], ["y"]),
    ]
    model = make_model(
        nodes,
        [value_info(name, array, array.shape) for name, array in FEEDS.items()],
        [value_info("y", FEEDS["x"], [None] * 4)],
        initializer=[numpy_helper.from_array(array, name) for name, array in weights.items()],
    )
    path = tmp_path / "source" / "model.onnx"
    path.parent.mkdir()
    onnx.save(model, path, save_as_external_data=True, location="fast.onnx.data")
    return path


def run(path):
    return ortops.InferenceSession(path, session_options()).run(None, FEEDS)[0]


def assert_runs_like(path, want):
    np.testing.assert_allclose(run(path), want, rtol=0, atol=0.1)


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def with_entries(path, **entries):
    """Changes where the first tensor lies. None removes an entry."""
    model = onnx.load(path, load_external_data=False)
    tensor = model.graph.initializer[0]
    merged = {entry.key: entry.value for entry in tensor.external_data} | entries
    del tensor.external_data[:]
    for key, value in merged.items():
        if value is not None:
            tensor.external_data.add(key=key, value=str(value))
    path.write_bytes(model.SerializeToString())


def test_external_data_is_copied(tool, external, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    want, before = run(external), snapshot(external.parent)
    for _ in range(2):
        tool(external, "out.onnx")
    assert snapshot(external.parent) == before
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        "out.onnx",
        "out.onnx.data",
        "source",
    ]
    assert (tmp_path / "out.onnx.data").stat().st_size <= 160 * 11 * 4
    (external.parent / "fast.onnx.data").unlink()
    assert_runs_like("out.onnx", want)
    assert onnx.load("out.onnx").graph.initializer


@pytest.mark.parametrize(("umask", "mode"), [(0o022, 0o644), (0o007, 0o660), (0o077, 0o600)])
@posix
def test_permissions_follow_the_umask(tool, external, tmp_path, umask, mode):
    before = os.umask(umask)
    try:
        tool(external, tmp_path / "out.onnx")
    finally:
        os.umask(before)
    assert [stat.S_IMODE(path.stat().st_mode) for path in tmp_path.glob("out*")] == [mode] * 2


def move_behind_link(path, folder):
    if os.name == "nt":
        pytest.skip("needs links")
    folder.mkdir(parents=True, exist_ok=True)
    path.symlink_to(path.rename(folder / f"blob-{path.name}"))


LAYOUTS = {
    "hub cache": lambda model, data, other: [move_behind_link(p, other) for p in (model, data)],
    "linked model": lambda model, data, other: move_behind_link(model, other),
    "linked into a subfolder": lambda model, data, _: move_behind_link(data, data.parent / "sub"),
    "hard links": lambda model, data, other: [os.link(p, other / p.name) for p in (model, data)],
    "out and back": lambda model, data, _: with_entries(model, location=f"../source/{data.name}"),
    "no length": lambda model, *_: with_entries(model, length=None, offset=None),
}
ESCAPES = {
    "linked out": lambda model, data, other: move_behind_link(data, other),
    "parent": lambda model, data, other: with_entries(model, location="../other/secret"),
    "absolute": lambda model, data, other: with_entries(model, location=data),
    "past the end": lambda model, *_: with_entries(model, offset=5000),
    "negative offset": lambda model, *_: with_entries(model, offset=-4),
    "wrong length": lambda model, *_: with_entries(model, length=8),
    "missing": lambda model, data, other: data.unlink(),
}


def rearrange(change, external):
    other = external.parent.with_name("other")
    other.mkdir()
    (other / "secret").write_bytes(bytes(8000))
    change(external, external.with_name("fast.onnx.data"), other)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_what_the_runtime_reads_is_read(tool, external, tmp_path, layout):
    rearrange(LAYOUTS[layout], external)
    tool(external, tmp_path / "out.onnx")
    assert_runs_like(tmp_path / "out.onnx", run(external))
    assert not ortops.check(external).problems


@pytest.mark.parametrize("layout", ESCAPES)
def test_what_the_runtime_refuses_is_not_read(tool, external, tmp_path, layout):
    rearrange(ESCAPES[layout], external)
    assert ortops.check(external).problems
    before = snapshot(tmp_path)
    with pytest.raises(ValueError, match="cannot read the external data"):
        tool(external, tmp_path / "out.onnx")
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("name", ["model.onnx", "fast.onnx", "fast.onnx.data", "link.onnx"])
def test_the_input_is_never_overwritten(tool, external, name):
    (os.link if os.name == "nt" else os.symlink)(external, external.with_name("link.onnx"))
    before = snapshot(external.parent)
    with pytest.raises(ValueError, match="would overwrite the input"):
        tool(external, external.with_name(name))
    assert snapshot(external.parent) == before


@pytest.mark.parametrize("exists", [False, True])
@pytest.mark.parametrize("name", ["v2.onnx", "store/v2.onnx", "store/latest.onnx"])
@posix
def test_a_link_is_written_through(external, tmp_path, name, exists):
    link, file = tmp_path / "latest.onnx", tmp_path / name
    (tmp_path / "store").mkdir()
    link.symlink_to(name)
    if exists:
        file.write_bytes(b"earlier")
    for _ in range(2):
        ortops.accelerate(external, link)
    assert link.is_symlink()
    for path in (link, file):
        assert_runs_like(path, run(external))


@posix
def test_another_models_data_beside_a_link_is_not_replaced(external, tmp_path):
    (tmp_path / "store").mkdir()
    (tmp_path / "latest.onnx").symlink_to("store/v2.onnx")
    (tmp_path / "v2.onnx.data").write_bytes(b"another model's")
    before = snapshot(tmp_path)
    with pytest.raises(FileExistsError, match=r"v2\.onnx\.data"):
        ortops.accelerate(external, tmp_path / "latest.onnx")
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("pipe", "a pipe"),
        ("link-to-pipe", "a pipe"),
        ("piped.onnx", "a pipe"),
        ("loop", "a loop"),
        ("source", "a directory"),
        ("nowhere/out.onnx", "no folder"),
        ("out.ort", "end it in .onnx"),
        ("OUT.ORT", "end it in .onnx"),
    ],
)
@posix
def test_a_bad_output_is_refused(tool, external, tmp_path, name, message):
    os.mkfifo(tmp_path / "pipe")
    os.mkfifo(tmp_path / "piped.onnx.data")
    (tmp_path / "link-to-pipe").symlink_to("pipe")
    (tmp_path / "loop").symlink_to("loop")
    before = snapshot(tmp_path)
    with pytest.raises((OSError, ValueError), match=f"cannot write .*{message}"):
        tool(external, tmp_path / name)
    assert snapshot(tmp_path) == before


@posix
def test_a_terminal_is_no_model(external):
    with contextlib.ExitStack() as stack:
        ends = os.openpty()
        for end in ends:
            stack.callback(os.close, end)
        with pytest.raises(ValueError, match=r"cannot write .* a device"):
            ortops.accelerate(external, os.ttyname(ends[1]))
        with pytest.raises(ValueError, match=r"cannot read .* a device"):
            ortops.check(os.ttyname(ends[1]))


@posix
def test_a_model_from_a_pipe_is_checked(external, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    content = onnx.load(external).SerializeToString()
    threading.Thread(target=(tmp_path / "pipe").write_bytes, args=[content]).start()
    assert not ortops.check(tmp_path / "pipe").problems


def test_the_runtimes_own_format_is_named(tool, external, tmp_path):
    options = session_options()
    options.optimized_model_filepath = str(tmp_path / "model.ort")
    onnxruntime.InferenceSession(onnx.load(external).SerializeToString(), options)
    for read in (ortops.check, lambda path: tool(path, tmp_path / "out.onnx")):
        with pytest.raises(ValueError, match="is in ONNX Runtime's own format"):
            read(tmp_path / "model.ort")


def test_a_model_that_only_looks_like_that_format_is_read(external):
    model = onnx.load(external)
    model.producer_name = "ORTModule"
    onnx.save(model, external)
    assert external.read_bytes()[4:8] == b"ORTM"
    assert not ortops.check(external).problems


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


@pytest.mark.parametrize("name", ["out.onnx", "out.onnx.data"])
def test_an_open_file_never_parts_a_model_from_its_data(external, tmp_path, monkeypatch, name):
    def as_on_windows(path, target):
        if tmp_path / name in (path, target):
            raise PermissionError(13, "Access is denied")
        return path.rename(target)

    for own in ("out.onnx", "out.onnx.data"):
        (tmp_path / own).write_bytes(b"earlier")
    before = snapshot(tmp_path)
    if os.name != "nt":
        monkeypatch.setattr(Path, "replace", as_on_windows)
    with (tmp_path / name).open("rb"), pytest.raises(PermissionError, match="cannot write"):
        ortops.accelerate(external, tmp_path / "out.onnx")
    assert snapshot(tmp_path) == before


def signalled(number, after, call, *arguments):
    """Runs `call` in a process that gets a signal when the function `after` first returns."""
    code = f"""
        import os, pathlib, signal, sys, onnx, ortops
        from ortops._cli import main
        signal.signal(signal.SIGINT, signal.default_int_handler)
        for own in (signal.SIGTERM, signal.SIGHUP):
            signal.signal(own, signal.SIG_DFL)
        original = {after}
        def signalling(*args, **kwargs):
            result = original(*args, **kwargs)
            os.kill(os.getpid(), {int(number)})
            return result
        {after} = signalling
        {call}
    """
    command = [sys.executable, "-I", "-c", textwrap.dedent(code), *arguments]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (-number, "")


COMMAND = "main(['accelerate', *sys.argv[1:]])"


@pytest.mark.parametrize(
    ("name", "after", "call"),
    [
        ("SIGTERM", "onnx.save_model", COMMAND),
        ("SIGHUP", "onnx.save_model", COMMAND),
        ("SIGINT", "onnx.save_model", COMMAND),
        ("SIGINT", "onnx.load_model_from_string", COMMAND),
        ("SIGTERM", "onnx.save_model", "ortops.accelerate(*sys.argv[1:])"),
    ],
)
@posix
def test_a_signal_leaves_nothing_behind(external, tmp_path, name, after, call):
    (tmp_path / "out.onnx").write_bytes(b"earlier")
    before = snapshot(tmp_path)
    signalled(signal.Signals[name], after, call, external, tmp_path / "out.onnx")
    assert snapshot(tmp_path) == before


@posix
def test_a_signal_never_parts_a_model_from_its_data(external, tmp_path):
    signalled(signal.SIGTERM, "pathlib.Path.replace", COMMAND, external, tmp_path / "out.onnx")
    assert_runs_like(tmp_path / "out.onnx", run(external))
    assert not list(tmp_path.glob(".*"))


def test_another_thread_can_write(external, tmp_path):
    thread = threading.Thread(target=ortops.accelerate, args=[external, tmp_path / "out.onnx"])
    thread.start()
    thread.join()
    assert_runs_like(tmp_path / "out.onnx", run(external))
