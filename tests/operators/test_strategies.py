"""Each of the CPU's strategies is forced on random cases, and shown to run."""

import pytest

from ortops._schema import describe
from support import reference
from support.checks import check_gradients, check_plans, taking
from support.random_cases import DTYPES, random_case
from support.tuning import FORBIDDEN, FORCED
from support.zero_border_cases import ATTENTION, ZERO_BORDER

POOL, ROTATED, DEFORMABLE = "RoIPool", "RRoIAlign", "DeformablePSROIPool"
ALIGN, FEATURE_ALIGN = "MMCVRoiAlign", "MMCVRotatedFeatureAlign"
PS_POOL, PS_ALIGN = "PSRoIPool", "PSRoIAlign"
GRID, CONVOLUTION = "grid_sampler", "MMCVModulatedDeformConv2d"
# The operators that can take each strategy forward, and backward.
TAKERS = {
    "threads": (
        [POOL, ROTATED, "cummax", "NMSMatch", "BatchedNMS", "BatchedSoftNMS", *ZERO_BORDER],
        [POOL, DEFORMABLE, "MMCVCornerPool", ATTENTION],
    ),
    "shared_block": ([POOL, PS_POOL, DEFORMABLE, FEATURE_ALIGN, GRID], [DEFORMABLE]),
    "divided_regions": (
        [POOL, PS_POOL, ROTATED, DEFORMABLE],
        [POOL, ROTATED, DEFORMABLE],
    ),
    "ring": (
        [POOL, PS_POOL, ROTATED, ALIGN, GRID],
        [POOL, PS_POOL, ROTATED, "MMCVDeformRoIPool"],
    ),
    "streaming": ([POOL, ROTATED, FEATURE_ALIGN, GRID], []),
    "in_place": (
        [POOL, ROTATED, DEFORMABLE, ALIGN, PS_POOL, PS_ALIGN, GRID, CONVOLUTION],
        [POOL, ROTATED, DEFORMABLE, PS_POOL],
    ),
    "merged_taps": ([ROTATED], [ROTATED]),
    "long_bins": ([ROTATED, DEFORMABLE, ALIGN], [ROTATED, DEFORMABLE]),
    "bin_by_bin": ([DEFORMABLE, PS_POOL, PS_ALIGN], [DEFORMABLE, PS_POOL, PS_ALIGN]),
    "squares": ([POOL], []),
    "few_kept": (["NonMaxSuppression", "BatchedNMS", "StandardNMS"], []),
}
# With these, even the smallest case is shared out, and even the smallest ring goes round.
SMALL = {"threads": FORCED, "ring_step_pixels": 1}


def cases(op):
    settings = {"height": 30, "width": 21, "count": 9, "channel_counts": [1, 3, 19, 70]}
    sizes = [(1, 1), (2, 3), (5, 14)]
    return [
        random_case(op, seed, DTYPES[seed % 3], size=sizes[seed // 3], **settings)
        for seed in range(9)
    ]


def takers(direction):
    return [(strategy, op) for strategy, ops in TAKERS.items() for op in ops[direction]]


@pytest.fixture(autouse=True)
def on_the_cpu(runner):
    if runner.on_cuda:
        pytest.skip("CUDA has no strategies")


def test_no_strategy_is_left_out():
    assert list(TAKERS) == describe().strategies


@pytest.mark.parametrize(("strategy", "op"), takers(0))
def test_forward(runner, strategy, op):
    with taking(runner, strategy, **SMALL):
        for case in cases(op):
            check_plans(runner, case, gradients=False)


@pytest.mark.parametrize(("strategy", "op"), takers(1))
def test_backward(runner, strategy, op):
    with taking(runner, strategy, **SMALL):
        for case in cases(op):
            outputs, backward = reference.evaluate(case)
            check_gradients(runner, case, backward, outputs[0].shape, case.inputs[0].dtype, 5)


@pytest.mark.parametrize(
    "op", [POOL, ROTATED, DEFORMABLE, FEATURE_ALIGN, PS_POOL, GRID, CONVOLUTION, "StandardNMS"]
)
def test_the_plain_way(runner, op):
    with runner.tuned(**dict.fromkeys(TAKERS, FORBIDDEN)) as taken:
        for case in cases(op):
            check_plans(runner, case, gradients=False)
    # Nothing else can pool a bin of very many samples.
    assert taken <= {"long_bins"}
