"""Memory stays flat, stays within its bound, and running out of it is an error."""

import multiprocessing
import re
import resource
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import ortops
from support import reference
from support.cases import Case, assert_close, assert_outputs
from support.models import feeds, model_of, session_for, session_options
from support.random_cases import GENERATORS, Draw, random_case
from support.runners import NativeRunner
from support.zero_border_cases import ATTENTION

MEGABYTE = 2**20


def in_a_fresh_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def status(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024


def growth(step, count):
    for index in range(count // 5):
        step(index)
    before = status("VmRSS")
    for index in range(count):
        step(index)
    return status("VmRSS") - before


def growth_over_runs():
    sessions = []
    for op in GENERATORS:
        case = random_case(op, 3, height=7, width=9, size=(2, 3), count=5)
        shapes = [
            [
                array[:count] if array.ndim != 4 or index else array
                for index, array in enumerate(case.inputs)
            ]
            for count in (5, 2, 1)
        ]
        varies = op in ("RoIPool", "RRoIAlign", "DeformablePSROIPool", "MMCVRoiAlign")
        session = session_for(model_of(case), threads=2)
        sessions += [
            (session, dict(zip(feeds(case), own if varies else case.inputs, strict=True)))
            for own in shapes
        ]

    def run(index):
        session, inputs = sessions[index % len(sessions)]
        session.run(None, inputs)

    return growth(run, 100_000)


def growth_over_sessions():
    case = random_case("DeformablePSROIPool", 3, height=7, width=9)
    return growth(lambda _: session_for(model_of(case), threads=2).run(None, feeds(case)), 500)


@pytest.mark.parametrize("measure", [growth_over_runs, growth_over_sessions])
def test_memory_is_flat(measure):
    assert in_a_fresh_process(measure) < 2 * MEGABYTE


def large_case(op, shape, dtype, count, side):
    draw = Draw(0, dtype)
    x = np.ones(shape, dtype)
    centres = draw.rng.random((count, 2)) * shape[:1:-1]
    sides = np.full((count, 2), side)
    boxes = (
        [centres, sides, np.full((count, 1), 30)]
        if op == "RRoIAlign"
        else [centres - sides / 2, centres + sides / 2]
    )
    rois = np.hstack([np.zeros((count, 1)), *boxes]).astype(np.float32)
    return Case(op, {"pooled_h": 7, "pooled_w": 7, "spatial_scale": 1.0}, [x, rois])


def scratch_of_a_run(make_case, *arguments):
    """Its bytes, and those of X and Y."""
    case = make_case(*arguments)
    session = session_for(model_of(case), threads=2)
    before = status("VmRSS")
    Path("/proc/self/clear_refs").write_text("5")
    (y,) = session.run(None, feeds(case))
    return status("VmHWM") - before - y.nbytes, case.inputs[0].nbytes + y.nbytes


@pytest.mark.parametrize("op", ["RoIPool", "RRoIAlign"])
@pytest.mark.parametrize(
    ("shape", "dtype", "count", "side"),
    [
        ((1, 3, 1500, 1500), np.float32, 300, 400),
        ((1, 17, 700, 700), np.float32, 600, 90),
        ((1, 64, 500, 500), np.float16, 2000, 40),
        ((1, 1, 2000, 2000), np.float32, 2, 8000),
    ],
)
def test_scratch_stays_within_the_size_of_x_and_y(op, shape, dtype, count, side):
    scratch, bound = in_a_fresh_process(scratch_of_a_run, large_case, op, shape, dtype, count, side)
    assert scratch < bound + 8 * MEGABYTE


def large_convolution(shape, dtype):
    attributes = dict.fromkeys(["stride", "padding", "dilation", "groups", "deform_groups"], 1)
    shapes = shape, (1, 18, *shape[2:]), (shape[1], shape[1], 3, 3)
    return Case("MMCVDeformConv2d", attributes, [np.ones(own, dtype) for own in shapes])


def large_grid(shape, dtype):
    attributes = {"interpolation_mode": 0, "padding_mode": 0, "align_corners": 0}
    grid = Draw(0, dtype).normal(1, 300, 300, 2)
    return Case("grid_sampler", attributes, [np.ones(shape, dtype), grid])


@pytest.mark.parametrize("make_case", [large_convolution, large_grid])
@pytest.mark.parametrize(
    ("shape", "dtype"),
    [
        ((1, 128, 200, 304), np.float32),
        ((1, 17, 700, 700), np.float16),
        ((1, 1024, 9, 9), np.float16),
    ],
)
def test_so_does_that_of_convolutions_and_grids(make_case, shape, dtype):
    scratch, bound = in_a_fresh_process(scratch_of_a_run, make_case, shape, dtype)
    assert scratch < bound + 8 * MEGABYTE


def encoder_attention():
    pixels, shape = 100 * 152, (1, 100 * 152, 8, 1, 16)
    value, weights = np.ones((1, pixels, 8, 32), np.float32), np.ones(shape, np.float32)
    locations = np.full((*shape, 2), 0.5, np.float32)
    return Case(ATTENTION, {}, [value, np.int64([[100, 152]]), np.int64([0]), locations, weights])


def test_attention_needs_no_scratch():
    assert in_a_fresh_process(scratch_of_a_run, encoder_attention)[0] < 3 * MEGABYTE


def run_out_of_memory(through_session):
    """Returns the errors for scratch and for an output, having checked the next run."""
    large = large_case("RRoIAlign", (1, 64, 700, 700), np.float32, 500, 150)
    large.inputs[1][0, 1:5] = 350, 350, 700, 700  # A block is as high as its tallest box.
    small = large_case("RRoIAlign", (1, 2, 9, 9), np.float32, 3, 4)
    options = session_options(threads=2)
    options.enable_cpu_mem_arena = False
    session = ortops.InferenceSession(model_of(small).SerializeToString(), options)

    def run(case):
        return (
            session.run(None, feeds(case)) if through_session else NativeRunner().forward(case, 2)
        )

    many = large.with_input(1, np.tile(large.inputs[1], (100, 1)))
    run(large)
    resource.setrlimit(resource.RLIMIT_AS, (status("VmSize") + 10 * MEGABYTE, -1))
    errors = []
    for case in (large, many):
        try:
            run(case)
        except Exception as error:
            errors.append(str(error))
    assert_outputs(small, run(small), reference.evaluate(small)[0])
    return errors


@pytest.mark.parametrize("through_session", [False, True])
def test_a_failed_allocation_is_an_error(through_session, monkeypatch):
    # Threads would otherwise draw on address space that their own arenas have reserved.
    monkeypatch.setenv("MALLOC_ARENA_MAX", "1")
    for_scratch, for_output = in_a_fresh_process(run_out_of_memory, through_session)
    assert "RRoIAlign: " in for_scratch
    assert "RRoIAlign: " in for_output or not through_session


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(5, 128, 2000, 1700), (1, 1, 47_000, 46_000)])
def test_inputs_of_more_than_2_to_the_31_elements(runner, shape):
    """The far corner of a huge map gives what that corner gives alone."""
    corner = Draw(0, np.float16).normal(1, shape[1], 40, 40)
    x = np.zeros(shape, np.float16)
    x[-1, :, -40:, -40:] = corner
    origin = np.float32([shape[0] - 1, shape[3] - 40, shape[2] - 40])
    attributes = {"pooled_h": 2, "pooled_w": 2, "spatial_scale": 1.0}
    for op, box, moved in [
        ("RoIPool", [0, 8, 8, 39, 39], [*origin, *origin[1:]]),
        ("DeformablePSROIPool", [0, 8, 8, 39, 39], [*origin, *origin[1:]]),
        ("RRoIAlign", [0, 24, 24, 16, 16, 0], [*origin, 0, 0, 0]),
    ]:
        want = reference.evaluate(Case(op, attributes, [corner, np.float32([box])]))[0][0]
        assert_close(
            runner.forward(Case(op, attributes, [x, np.float32([box]) + np.float32(moved)]))[0],
            want,
        )
    for mode in (0, 2):
        got = runner.forward(Case("MMCVCornerPool", {"mode": mode}, [x]))[0][
            -1:, :, -40:, -40:
        ].copy()
        np.testing.assert_array_equal(
            got, reference.evaluate(Case("MMCVCornerPool", {"mode": mode}, [corner]))[0][0]
        )


@pytest.mark.slow
@pytest.mark.parametrize("op", ["RoIPool", "RRoIAlign"])
def test_outputs_of_more_than_2_to_the_31_elements(runner, op):
    case = large_case(op, (1, 512, 9, 9), np.float16, 86_000, 5)
    case.inputs[0] = Draw(0, np.float16).normal(1, 512, 9, 9)
    (y,) = runner.forward(case)
    assert y.size > 2**31
    last = case.with_input(1, case.inputs[1][-3:])
    assert_outputs(last, [y[-3:]], reference.evaluate(last)[0])
