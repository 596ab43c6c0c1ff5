"""Our nodes inside the real CUDA provider of onnxruntime-gpu, on stand-in libraries."""

import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper
from onnxruntime import OrtValue

import ortops
from ortops._schema import describe
from ortops._tools.in_memory import for_session
from support import reference
from support.cases import GOLDEN_NAMES, Case, assert_outputs, load_golden
from support.commands import run
from support.models import feeds, model_of, openmmlab_detector, session_for, session_options
from support.random_cases import DTYPES, GENERATORS, Draw, attention_of, random_case
from support.stand_ins import SHIMMED

CUDA, CPU = "CUDAExecutionProvider", "CPUExecutionProvider"
KERNELS = {name: schema.kernel for name, schema in describe().schemas.items()}
ON_CUDA = [name for name, kernel in KERNELS.items() if kernel == "cpu_and_cuda"]
POOL = load_golden("RoIPool/caffe2_basic")
NO_KERNEL_IMAGE, LAUNCH_FAILURE = 209, 719


def open_session(model, library=SHIMMED, saved=None, **settings):
    options = session_options()
    options.register_custom_ops_library(str(library))
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    options.optimized_model_filepath = str(saved or "")
    source = model if isinstance(model, str) else model.SerializeToString()
    session = onnxruntime.InferenceSession(source, options, [(CUDA, settings)])
    assert session.get_providers()[0] == CUDA
    return session


def placement(session, domains=("", "ortops", "mmcv", "mmdeploy")):
    """The providers of each type of node."""
    found = {}
    for part in session.get_provider_graph_assignment_info():
        for node in part.get_nodes():
            if node.domain in domains:
                found.setdefault(node.op_type, set()).add(part.ep_name)
    return found


def check_on_cuda(case, want):
    session = open_session(model_of(case))
    assert placement(session) == {case.op: {CUDA}}
    assert_outputs(case, session.run(None, feeds(case)), want)


@pytest.mark.parametrize("name", [n for n in GOLDEN_NAMES if load_golden(n).case.op in ON_CUDA])
def test_the_golden_files(name):
    golden = load_golden(name)
    check_on_cuda(golden.case, golden.outputs)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("op", ON_CUDA)
def test_every_node_in_every_type(cuda, op, dtype):
    case = random_case(op, 1, dtype)
    check_on_cuda(case, reference.evaluate(case)[0])
    assert {owner for owner, _, _ in cuda.launches()} == {"ours"}


def with_neighbours(case):
    """The provider's Neg comes before each input of reals, and after the first output."""
    model = model_of(case)
    (node,) = model.graph.node
    moved = [k for k, array in enumerate(case.inputs) if array.dtype.kind == "f"]
    before = [helper.make_node("Neg", [node.input[k]], [f"moved{k}"]) for k in moved]
    after = helper.make_node("Neg", ["result"], [node.output[0]])
    for k in moved:
        node.input[k] = f"moved{k}"
    node.output[0] = "result"
    graph = model.graph
    model.graph.CopyFrom(helper.make_graph([*before, node, after], "", graph.input, graph.output))
    return model


def saved_types(path):
    return [node.op_type for node in onnx.load(path).graph.node]


@pytest.mark.parametrize("op", [op for op in GENERATORS if KERNELS[op] != "cpu_only"])
def test_no_copy_surrounds_a_node(op, tmp_path):
    session = open_session(with_neighbours(random_case(op, 1)), saved=tmp_path / "placed.onnx")
    assert placement(session) == {"Neg": {CUDA}, op: {CUDA}}
    assert set(saved_types(tmp_path / "placed.onnx")) == {"Neg", op}


def test_suppression_is_left_to_the_cpu(tmp_path):
    case = random_case("NMSRotated", 1)
    session = open_session(with_neighbours(case), saved=tmp_path / "placed.onnx")
    assert placement(session)["NMSRotated"] == {CPU}
    assert "MemcpyToHost" in saved_types(tmp_path / "placed.onnx")


@pytest.mark.parametrize("device", [0, 1])
@pytest.mark.parametrize("op", ON_CUDA)
def test_launches_use_the_sessions_own_stream_and_device(cuda, op, device):
    case = random_case(op, 1)
    open_session(with_neighbours(case), device_id=device).run(None, feeds(case))
    owners, streams, devices = map(set, zip(*cuda.launches(), strict=True))
    assert (owners, len(streams), devices) == ({"ours", "theirs"}, 1, {device})
    assert streams != {0}


@pytest.mark.parametrize("op", ON_CUDA)
def test_launches_use_a_users_stream(cuda, op):
    case, stream = random_case(op, 1), cuda.new_stream()
    open_session(model_of(case), user_compute_stream=str(stream)).run(None, feeds(case))
    assert set(cuda.launches()) == {("ours", stream, 0)}


@pytest.mark.parametrize("op", ON_CUDA)
def test_a_captured_graph_is_replayed_on_new_values(cuda, op):
    case = random_case(op, 1)
    session = open_session(model_of(case), enable_cuda_graph=1)
    schema, binding = describe().schemas[op], session.io_binding()
    inputs = [
        OrtValue.ortvalue_from_numpy(array, "cpu" if schema.input(k).on_cpu else "cuda")
        for k, array in enumerate(case.inputs)
    ]
    for name, value in zip(feeds(case), inputs, strict=True):
        binding.bind_ortvalue_input(name, value)
    for k, array in enumerate(session_for(model_of(case)).run(None, feeds(case))):
        binding.bind_ortvalue_output(f"out{k}", OrtValue.ortvalue_from_numpy(array, "cuda"))
    session.run_with_iobinding(binding)
    cuda.launches()

    index = next(k for k in range(len(inputs)) if schema.input(k).type == "feature")
    case = case.with_input(index, -case.inputs[index])
    inputs[index].update_inplace(case.inputs[index])
    session.run_with_iobinding(binding)
    assert cuda.launches() == []
    assert_outputs(case, binding.copy_outputs_to_cpu(), reference.evaluate(case)[0])


@pytest.mark.parametrize("shifted", ["in0", "out0"])
@pytest.mark.parametrize(
    "case",
    [
        Case("MMCVCornerPool", {"mode": 2}, [Draw(0, np.float32).normal(1, 2, 3, 8)]),
        attention_of(8, np.float32),
    ],
    ids=lambda case: case.op,
)
def test_a_users_buffer_need_not_be_aligned(case, shifted):
    want, _ = reference.evaluate(case)
    session = open_session(model_of(case))
    binding, buffers = session.io_binding(), {}
    for name, array in [*feeds(case).items()][1:]:
        binding.bind_cpu_input(name, array)
    ends = [("in0", case.inputs[0], binding.bind_input), ("out0", 0 * want[0], binding.bind_output)]
    for name, array, bind in ends:
        padding = int(name == shifted)
        buffers[name] = OrtValue.ortvalue_from_numpy(
            np.float32(np.pad(array.ravel(), (padding, 0))), "cuda"
        )
        bind(name, "cuda", 0, np.float32, array.shape, buffers[name].data_ptr() + 4 * padding)
    session.run_with_iobinding(binding)
    assert_outputs(case, [buffers["out0"].numpy()[-want[0].size :].reshape(want[0].shape)], want)


def test_a_bad_row_gives_nan():
    rois = POOL.case.inputs[1].copy()
    rois[0, 0] = 99
    case = POOL.case.with_input(1, rois)
    y = open_session(model_of(case)).run(None, feeds(case))[0]
    assert np.isnan(y[0]).all()
    np.testing.assert_array_equal(y[1:], POOL.outputs[0][1:])


def test_a_convolution_runs_on_the_providers_kernel(cuda):
    case = random_case("MMCVModulatedDeformConv2d", 1)
    (y,) = open_session(model_of(case)).run(None, feeds(case))
    assert y.shape == reference.evaluate(case)[0][0].shape
    assert {owner for owner, _, _ in cuda.launches()} == {"theirs"}


@pytest.mark.parametrize("name", ["cornernet", "oriented_rcnn"])
def test_only_suppression_leaves_the_gpu_in_an_openmmlab_detector(name, tmp_path):
    ortops.accelerate(openmmlab_detector(name)[0], tmp_path / "fast.onnx")
    ours = placement(open_session(str(tmp_path / "fast.onnx")), ("ortops", "mmcv", "mmdeploy"))
    assert {CUDA} in ours.values()
    assert ours == {op: {CPU if KERNELS[op] == "cpu_only" else CUDA} for op in ours}


def test_an_accelerated_mask_rcnn_gains_no_copy(tmp_path):
    # PyTorch would load the real CUDA libraries in place of the stand-ins.
    export = (
        "import sys, torch; from support.detectors import *; image = torch.rand(3, 96, 128);"
        "export(detector('small_mask_rcnn', image, 20), image, sys.argv[1])"
    )
    run(
        sys.executable,
        "-c",
        export,
        tmp_path / "stock.onnx",
        PYTHONPATH="tests",
        LD_LIBRARY_PATH="",
    )
    ortops.accelerate(tmp_path / "stock.onnx", tmp_path / "fast.onnx")
    copies = []
    for name in ("stock", "fast"):
        session = open_session(str(tmp_path / f"{name}.onnx"), saved=tmp_path / "placed.onnx")
        copies.append(sum("Memcpy" in op for op in saved_types(tmp_path / "placed.onnx")))
    assert placement(session)["RoIAlignByLevel"] == {CUDA}
    assert copies[1] <= copies[0]


def test_a_session_accelerates_for_its_provider():
    path = openmmlab_detector("oriented_rcnn")[0]
    assert for_session(path, session_options(), [(CUDA, {})]) == (path, None)
    assert isinstance(for_session(path, session_options(), [CPU])[0], bytes)


def test_a_failed_launch_names_the_node(cuda):
    session = open_session(model_of(POOL.case))
    cuda.error.value = LAUNCH_FAILURE
    with pytest.raises(Exception, match="RoIPool: CUDA: "):
        session.run(None, feeds(POOL.case))


def test_a_card_with_no_code_fails_when_the_session_is_created(cuda):
    cuda.error.value = NO_KERNEL_IMAGE
    with pytest.raises(Exception, match=r"for sm_90, .* Stand-in P4 \(sm_61\).* CUDAARCHS=61"):
        open_session(model_of(POOL.case))


def test_an_old_driver_fails_when_the_session_is_created():
    """This is the installed library, with the real CUDA runtime that is linked into it."""
    message = (
        f"driver version is insufficient.* built with CUDA {ortops.info().cuda_toolkit} .*"
        r"Stand-in P4 \(sm_61\) with a driver for CUDA 11.4. Update the driver"
    )
    with pytest.raises(Exception, match=message):
        open_session(model_of(POOL.case), ortops.get_library_path())


def test_a_cpu_session_never_starts_cuda():
    code = """
import contextlib, pathlib, ortops
from ortops._node import Host, Node, view
from support.cases import load_golden
from support.models import feeds, model_of, session_for

def has_driver():
    return "libcuda.so" in pathlib.Path("/proc/self/maps").read_text()

case = load_golden("MMCVCornerPool/mmcv_top").case
session_for(model_of(case)).run(None, feeds(case)), ortops.info()
assert not has_driver()
with contextlib.suppress(RuntimeError):
    on_cuda = Host(lambda *_: 0, stream=0)
    Node(case.op, case.attributes, 1).forward([view(0, 1, (1, 1, 1, 1), False)], on_cuda)
assert has_driver()
"""
    run(sys.executable, "-c", code, PYTHONPATH="tests")
