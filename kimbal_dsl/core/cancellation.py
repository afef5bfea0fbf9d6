"""Cooperative cancellation: a long fit polls a flag between slices of its work."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_flag: ContextVar[threading.Event | None] = ContextVar("cancel_flag", default=None)


class FitCancelled(BaseException):
    """Like KeyboardInterrupt it is no Exception, so that it is never recorded as a method's failure."""


@contextmanager
def cancel_scope(flag: threading.Event) -> Iterator[None]:
    """Make `raise_if_cancelled` obey `flag`, on this thread only."""
    token = _flag.set(flag)
    try:
        yield
    finally:
        _flag.reset(token)


def raise_if_cancelled() -> None:
    """Call this in any loop that can run for seconds. Outside a `cancel_scope` it does nothing."""
    flag = _flag.get()
    if flag is not None and flag.is_set():
        raise FitCancelled
