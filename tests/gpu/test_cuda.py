"""What only a real GPU can show."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch

import ortops
from ortops import export as ops
from support.cases import assert_close, load_golden
from support.commands import run_pytest
from support.torch_cases import FUNCTIONS, with_gradients

each_function = pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)


def results(function, device, **sizes):
    inputs = function.requiring_gradients(function.inputs(device=device, **sizes))
    return with_gradients(function.module(), inputs)


def assert_as_on_the_cpu(got, want):
    torch.testing.assert_close(got, want, rtol=5e-5, atol=5e-5, check_device=False)


@each_function
def test_on_each_device(function):
    for index in range(torch.cuda.device_count()):
        assert_as_on_the_cpu(results(function, f"cuda:{index}"), results(function, "cpu"))


@each_function
def test_on_the_current_stream(function):
    """The input is late, so a kernel on any other stream would read it too early."""
    x, *others = function.inputs(device="cuda")
    late = torch.zeros_like(x)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)
        got = function.module()(late.copy_(x), *others)
    torch.cuda.synchronize()
    assert_as_on_the_cpu(got, function.module()(*function.inputs()))


@each_function
def test_graph_capture(function):
    """Capture fails if a kernel synchronises or allocates from the driver."""
    results(function, "cuda")
    inputs = function.requiring_gradients(function.inputs(device="cuda"))
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        got = with_gradients(function.module(), inputs)
    with torch.no_grad():
        inputs[0].neg_()
    graph.replay()
    on_cpu = function.requiring_gradients([tensor.detach().cpu() for tensor in inputs])
    assert_as_on_the_cpu(got, with_gradients(function.module(), on_cpu))


def test_deterministic_mode_refuses_atomics():
    try:
        torch.use_deterministic_algorithms(True)
        results(FUNCTIONS["corner_pool"], "cuda")
        with pytest.raises(RuntimeError, match="does not have a deterministic implementation"):
            results(FUNCTIONS["roi_pool"], "cuda")
    finally:
        torch.use_deterministic_algorithms(False)


def test_an_image_of_more_than_2_to_the_31_elements():
    x = torch.zeros(1, 2**11 + 8, 1024, 1024, dtype=torch.float16, device="cuda")
    x[:, -8:] = torch.randn(8, 1024, 1024)
    rois = torch.tensor([[0, 900.5, 950.5, 1020, 1010]])
    for pool in (ops.roi_align, ops.roi_pool):
        got, want = pool(x, rois.cuda(), 7)[:, -8:], pool(x[:, -8:].cpu(), rois, 7)
        torch.testing.assert_close(got.cpu(), want)


def test_suppression_returns_to_the_gpu():
    found, kept = ops.nms_rotated(torch.ones(2, 5).cuda(), torch.tensor([0.1, 0.2]).cuda(), 0.5)
    assert (found.is_cuda, kept.is_cuda, kept.tolist()) == (True, True, [1])


def test_the_golden_files_and_the_properties():
    run_pytest("tests/operators", "--runner=torch-cuda", "--maxfail=0", "--tb=line")


@pytest.mark.parametrize("tool", ["memcheck", "racecheck"])
def test_under_compute_sanitizer(tool):
    folders = f"{os.environ['PATH']}{os.pathsep}/usr/local/cuda/bin"
    if not (program := shutil.which("compute-sanitizer", path=folders)):
        pytest.skip("compute-sanitizer is not installed")
    launcher = [program, f"--tool={tool}", "--error-exitcode=1", "--kernel-name=kns=ortops"]
    probe = [*launcher, sys.executable, "-c", "import torch; torch.ones(1).cuda()"]
    if "Device not supported" in subprocess.run(probe, capture_output=True, text=True).stdout:
        pytest.skip("compute-sanitizer does not support this device")
    # Without the caching allocator, each tensor has bounds of its own.
    run_pytest(
        "--runner=torch-cuda",
        "tests/operators/test_golden.py",
        "-k",
        "not references",
        python=[*launcher, sys.executable],
        PYTORCH_NO_CUDA_MEMORY_CACHING="1",
    )


@pytest.mark.parametrize(
    "name",
    [
        "MMCVCornerPool/mmcv_top",
        "RoIPool/caffe2_basic",
        "RRoIAlign/caffe2_unaligned",
        "DeformablePSROIPool/megengine_group1",
    ],
)
def test_between_convolutions_in_the_cuda_provider(name, tmp_path):
    onnxruntime, onnx = pytest.importorskip("onnxruntime"), pytest.importorskip("onnx")
    if "CUDAExecutionProvider" not in onnxruntime.get_available_providers():
        pytest.skip("onnxruntime-gpu is not installed")
    from support.models import between_convolutions, feeds, session_options

    golden = load_golden(name)
    identity = np.eye(golden.case.inputs[0].shape[1], dtype=np.float32)[..., None, None]
    options = session_options()
    options.optimized_model_filepath = str(tmp_path / "placed.onnx")
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    providers = [("CUDAExecutionProvider", {"use_tf32": 0})]
    session = ortops.InferenceSession(
        between_convolutions(golden.case, identity).SerializeToString(), options, providers
    )
    assert session.get_providers()[0] == "CUDAExecutionProvider"
    assert not [
        node for node in onnx.load(tmp_path / "placed.onnx").graph.node if "Memcpy" in node.op_type
    ]
    assert_close(session.run(None, feeds(golden.case))[0], golden.outputs[0])
