"""Ends the process on a signal without leaving files behind, or half replaced."""

import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

_ENDING = [
    getattr(signal, name)
    for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")
    if hasattr(signal, name)
]


@contextmanager
def handled(numbers: Iterable[int], handler: Callable[..., Any] | int) -> Iterator[None]:
    """Does nothing outside the main thread, where Python cannot handle signals."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, handler) for number in numbers if in_main_thread}
    try:
        yield
    finally:
        for number, own in before.items():
            signal.signal(number, own)


@contextmanager
def _postponed(numbers: Iterable[int], unwinds: bool) -> Iterator[None]:
    received: list[int] = []

    def receive(number: int, _frame: object) -> None:
        received.append(number)
        # A second signal must not cut the cleaning short.
        if unwinds and len(received) == 1:
            raise SystemExit(128 + number)

    try:
        with handled(numbers, receive):
            yield
    finally:
        for number in received:
            signal.raise_signal(number)


@contextmanager
def cleaning_up_first() -> Iterator[None]:
    """A signal that would end the process at once leaves the block first, as an exception does."""
    fatal = [number for number in _ENDING if signal.getsignal(number) == signal.SIG_DFL]
    with _postponed(fatal, unwinds=True):
        yield


@contextmanager
def uninterrupted() -> Iterator[None]:
    """A signal takes effect only after the block."""
    # A handler that Python did not install is None, and could not be put back.
    known = [number for number in _ENDING if signal.getsignal(number) is not None]
    with _postponed(known, unwinds=False):
        yield
