"""The operators work with the rest of PyTorch."""

import copy
import os
import pickle
import sys
import threading
from pathlib import Path

import pytest
import torch

from ortops import export as ops
from support.exporting import dynamic_shapes
from support.torch_cases import (
    FUNCTIONS,
    SUPPRESSIONS,
    Recorder,
    boxes,
    detections,
    features,
    with_gradients,
)

each_function = pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)


def opcheck_calls(run):
    with Recorder() as recorder:
        run()
    assert recorder.calls
    for op, args in recorder.calls:
        if op.name().endswith("_backward"):
            args = torch.utils._pytree.tree_map_only(torch.Tensor, torch.Tensor.detach, args)
        else:
            torch.library.opcheck(getattr(torch.ops.ortops, op.name()[8:-8]).default, args)
        torch.library.opcheck(op, args)


@each_function
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_opcheck(function, layout):
    x, *others = function.inputs()
    inputs = function.requiring_gradients([x.contiguous(memory_format=layout), *others])
    opcheck_calls(lambda: with_gradients(function.module(), inputs))


@pytest.mark.parametrize("suppress", SUPPRESSIONS.values(), ids=SUPPRESSIONS)
def test_opcheck_of_suppression(suppress):
    opcheck_calls(lambda: suppress(*detections(9)))


@each_function
@pytest.mark.parametrize("dynamic", [None, True])
def test_compile(function, dynamic):
    torch.compiler.reset()
    compiled = torch.compile(function.module(), fullgraph=True, dynamic=dynamic)
    for sizes in [(2, 9, 11, 6), (3, 8, 13, 4)]:
        inputs = function.requiring_gradients(function.inputs(*sizes))
        want = with_gradients(function.module(), inputs)
        torch.testing.assert_close(with_gradients(compiled, inputs), want)


@each_function
@pytest.mark.parametrize("strict", [False, True])
def test_exported_program(function, strict):
    shapes = dynamic_shapes(function.dynamic_axes())
    program = torch.export.export(
        function.module(), function.inputs(), dynamic_shapes=shapes, strict=strict
    )
    inputs = function.inputs(3, 8, 13, 4)
    assert torch.equal(program.module()(*inputs), function.module()(*inputs))


@each_function
def test_meta_tensors(function):
    inputs = function.requiring_gradients(function.inputs(device="meta"))
    output = function.module()(*inputs)
    output.sum().backward()
    assert output.is_meta
    assert output.shape == function.module()(*function.inputs()).shape
    assert inputs[0].grad.shape == inputs[0].shape


@each_function
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_autocast_keeps_the_boxes_in_float32(function, dtype):
    inputs = function.inputs()
    narrow = [t.to(dtype) if function.is_map(index) else t for index, t in enumerate(inputs)]
    want = function.module()(*(tensor.float() for tensor in narrow))
    with torch.autocast("cpu", dtype):
        got, gradient, *_ = with_gradients(function.module(), function.requiring_gradients(narrow))
    assert gradient.dtype == dtype
    assert torch.equal(got, want.to(dtype))


def strided(tensor):
    return torch.stack([tensor, tensor], dim=-1)[..., 0]


def in_channels_last(tensor):
    return tensor.contiguous(memory_format=torch.channels_last) if tensor.dim() == 4 else tensor


@each_function
@pytest.mark.parametrize("layout", [strided, in_channels_last])
def test_other_layouts(function, layout):
    want = with_gradients(function.module(), function.requiring_gradients(function.inputs()))
    inputs = function.requiring_gradients([layout(tensor) for tensor in function.inputs()])
    torch.testing.assert_close(with_gradients(function.module(), inputs), want)


@pytest.mark.parametrize(
    ("module", "text"),
    [
        (ops.CornerPool("top"), "CornerPool(mode='top')"),
        (ops.RoIPool(7, 0.5), "RoIPool(output_size=7, spatial_scale=0.5)"),
        (
            ops.RRoIAlign((2, 3)),
            "RRoIAlign(output_size=(2, 3), spatial_scale=1.0, sampling_ratio=-1)",
        ),
        (ops.DeformablePSROIPool(7, group_size=7), "group_size=7, part_size=None"),
        (ops.RoIAlignRotated(7, 0.5), "aligned=True, clockwise=False)"),
        (ops.DeformRoIPool(7), "gamma=0.1)"),
        (ops.MultiScaleRoIAlign(["0"], 7, 2), "(featmap_names=['0'], output_size=(7, 7)"),
    ],
)
def test_modules_describe_pickle_and_copy_themselves(module, text):
    assert text in repr(module)
    assert repr(pickle.loads(pickle.dumps(module))) == repr(copy.deepcopy(module)) == repr(module)


def heavy_pooling():
    torch.manual_seed(0)
    return ops.rroi_align(features(1, 40, 40, channels=256), boxes(300, turn=90), 7, 1.0, 4)


class Crops(torch.utils.data.Dataset):
    """Each item is the number of threads that pooling started in a worker, and its result."""

    def __len__(self):
        return 2

    def __getitem__(self, index):
        torch.set_num_threads(1)
        x, rois = (
            torch.ones(1, 256, 9, 9),
            torch.tensor([[0.0, 4, 4, 3, 3, 0]]).expand(100, 6).clone(),
        )
        before = len(list(Path("/proc/self/task").iterdir()))
        torch.set_num_threads(1 + 2 * index)
        pooled = ops.rroi_align(x, rois, 7, 1.0, 4)
        return len(list(Path("/proc/self/task").iterdir())) - before, float(pooled.numpy().mean())


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="counts threads in /proc")
def test_forked_workers_follow_set_num_threads():
    heavy_pooling()
    loader = torch.utils.data.DataLoader(
        Crops(), batch_size=None, num_workers=2, multiprocessing_context="fork", timeout=60
    )
    (alone, first), (together, second) = loader
    assert (alone, first, second) == (0, pytest.approx(1), pytest.approx(1))
    assert together >= 2


def test_the_gil_is_released():
    """With no switch interval to speak of, another thread can run only if the call lets it."""
    x, rois = features(1, 40, 40, channels=256), boxes(300, turn=90)
    ticks, done = [], threading.Event()

    def tick():
        while not done.wait(0.001):
            ticks.append(1)

    interval = sys.getswitchinterval()
    thread = threading.Thread(target=tick)
    thread.start()
    sys.setswitchinterval(100)
    try:
        before = len(ticks)
        ops.rroi_align(x, rois, 7, 1.0, 40)
        during = len(ticks) - before
    finally:
        sys.setswitchinterval(interval)
        done.set()
        thread.join()
    assert during > 10


def test_deterministic_mode_is_honoured_as_by_pytorchs_own_operators():
    from ortops.export._operator import _alert_not_deterministic

    _alert_not_deterministic("roi_pool_backward")
    try:
        torch.use_deterministic_algorithms(True)
        function = FUNCTIONS["roi_pool"]
        with_gradients(function.module(), function.requiring_gradients(function.inputs()))
        with pytest.raises(RuntimeError, match="roi_pool_backward does not have a deterministic"):
            _alert_not_deterministic("roi_pool_backward")
        torch.use_deterministic_algorithms(True, warn_only=True)
        with pytest.warns(UserWarning, match="does not have a deterministic"):
            _alert_not_deterministic("roi_pool_backward")
    finally:
        torch.use_deterministic_algorithms(False)
