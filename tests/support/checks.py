"""Compares a case with its reference, and with itself under other plans."""

from contextlib import contextmanager

import numpy as np

from support import reference
from support.cases import assert_close, assert_outputs
from support.tuning import FORBIDDEN, FORCED

# A server's, and a number that divides nothing evenly.
THREAD_COUNTS = 3, 32


@contextmanager
def taking(runner, strategy, **settings):
    """Forces a strategy, and fails unless it runs. All others are for packed blocks."""
    with runner.tuned(**{"in_place": FORBIDDEN, strategy: FORCED} | settings) as taken:
        yield
    assert runner.on_cuda or strategy in taken


def assert_identical(got, want):
    for found, wanted in zip(got, want, strict=True):
        np.testing.assert_array_equal(found, wanted, strict=True)


def check_gradients(runner, case, backward, shape, dtype, threads):
    """They are the reference's, and on the CPU the same on `threads` as on one."""
    dy = (np.random.default_rng(0).standard_normal(shape) / 16).astype(dtype)
    wanted = backward(dy)
    alone, threaded = (runner.backward(case, dy, wanted, count) for count in (1, threads))
    for own, right in zip(alone, wanted.values(), strict=True):
        assert_close(own, right)
    if not runner.on_cuda:
        assert_identical(threaded, alone)


def check_plans(runner, case, gradients):
    """The result is right, and the same on any number of threads."""
    want, backward = reference.evaluate(case)
    got = runner.forward(case, threads=1)
    assert_outputs(case, got, want)
    for threads in (*THREAD_COUNTS, None):
        assert_identical(runner.forward(case, threads), got)
    if gradients:
        check_gradients(runner, case, backward, got[0].shape, got[0].dtype, THREAD_COUNTS[-1])


def check(runner, case, gradients=False, strategy=None):
    """With `strategy`, or else with those that the costs choose."""
    settings = {"threads": FORCED}
    with taking(runner, strategy, **settings) if strategy else runner.tuned(**settings):
        check_plans(runner, case, gradients)
