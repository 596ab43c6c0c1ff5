"""Sizes that reach each way in which the CUDA kernels share out their work."""

from dataclasses import replace

import numpy as np
import pytest

from support import reference
from support.cases import Case, assert_outputs
from support.checks import check_gradients
from support.random_cases import DIFFERENTIABLE, DTYPES, Draw, attention_of, random_case
from support.runners import in_channels_last
from support.scenes import scene


@pytest.fixture
def check(runner):
    if not runner.on_cuda:
        pytest.skip("the CPU has no tiles")

    def check_case(case):
        want, backward = reference.evaluate(case)
        got = runner.forward(case)
        assert_outputs(case, got, want)
        check_gradients(runner, case, backward, got[0].shape, got[0].dtype, 1)

    return check_case


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("channels", [8, 72])
@pytest.mark.parametrize("op", [op for op in DIFFERENTIABLE if op != "MMCVCornerPool"])
def test_channels_last_maps_of_whole_packs(check, op, channels, dtype):
    sizes = {"height": 9, "width": 11, "count": 3, "size": (2, 3)}
    check(in_channels_last(random_case(op, 5, dtype, channel_counts=[channels], **sizes)))


@pytest.mark.parametrize("dtype", DTYPES)
def test_argmaxes_from_packs(check, dtype):
    case = scene("RoIPool", dtype, (2, 40, 9, 11), 4, (1, 9), (2, 3))
    check(in_channels_last(replace(case, output_count=2)))


@pytest.mark.parametrize("ratio", [0, 2, 7])
@pytest.mark.parametrize("op", ["RRoIAlign", "MMCVDeformRoIPool"])
def test_taps_that_take_several_lists_and_wrap_round_the_table(check, op, ratio):
    sizes = {"height": 70, "width": 90, "count": 12, "size": (7, 10), "channel_counts": [33]}
    case = random_case(op, ratio, **sizes)
    check(case.but(sampling_ratio=type(case.attributes.get("sampling_ratio", 0))(ratio)))


@pytest.mark.parametrize("op", ["PSRoIPool", "PSRoIAlign"])
@pytest.mark.parametrize(("count", "side"), [(600, 12), (120, 80), (4, 80)])
def test_planes_that_are_held_by_several_blocks_or_for_long_bins_or_not(check, op, count, side):
    settings = {"sampling_ratio": -1} if op == "PSRoIAlign" else {}
    check(scene(op, np.float32, (2, 4 * 9, 40, 45), count, (-1, side), (2, 2), **settings))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("mode", range(4))
@pytest.mark.parametrize("length", [8, 64, 296, 301])
def test_lines_of_several_stretches(check, length, mode, dtype):
    x = np.round(4 * Draw(length, dtype).normal(1, 5, 3, length))
    x[0, 0], x[0, 1], x[0, 2] = -np.inf, np.arange(length), -np.arange(length)
    x[0, 3, 1, length // 2] = np.nan
    check(Case("MMCVCornerPool", {"mode": mode}, [x if mode >= 2 else x.swapaxes(2, 3).copy()]))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("channels", [8, 24, 136])
def test_heads_of_whole_packs(check, channels, dtype):
    check(attention_of(channels, dtype))
