"""Changes the CPU's cost model, and forces, forbids or watches its strategies."""

from contextlib import contextmanager

from ortops import _capi
from ortops._schema import describe

FORCED, FORBIDDEN = 1, -1


def strategies_in(bits):
    return {name for index, name in enumerate(describe().strategies) if bits >> index & 1}


@contextmanager
def tuned(**settings):
    """In this process. Yields a set, which afterwards holds the strategies that ran."""
    library, taken = _capi.library(), set()
    library.ortops_strategies_taken()
    try:
        for name, value in settings.items():
            _capi.check(library.ortops_tune(name.encode(), value))
        yield taken
    finally:
        taken |= strategies_in(library.ortops_strategies_taken())
        library.ortops_tune(None, 0)
