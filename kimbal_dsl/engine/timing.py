"""Times fits: by a clock that stops while Numba works, and with shared work charged to all who use it."""

import threading
import time
from typing import Any

from numba.core import event as numba_events


class _CompilerTime(numba_events.Listener, threading.local):
    """The seconds that this thread has spent compiling kernels or loading them from the cache."""

    seconds = 0.0
    _depth = 0
    _start = 0.0

    def on_start(self, event: Any) -> None:
        if not self._depth:
            self._start = time.perf_counter()
        self._depth += 1

    def on_end(self, event: Any) -> None:
        self._depth -= 1
        if not self._depth:
            self.seconds += time.perf_counter() - self._start


_COMPILER_TIME = _CompilerTime()
numba_events.register("numba:compiler_lock", _COMPILER_TIME)


def fit_clock() -> float:
    """Seconds from an arbitrary start, less those of the compiler. Compare readings of one thread only."""
    return time.perf_counter() - _COMPILER_TIME.seconds


class TimedCache(dict[Any, Any]):
    """`Context.shared`. An entry costs the time from the last look for it to its being stored."""

    def __init__(self) -> None:
        super().__init__()
        self._missed_at: dict[Any, float] = {}
        self._costs: dict[Any, float] = {}
        self._made: set[Any] = set()
        self._read: set[Any] = set()

    def __contains__(self, key: object) -> bool:
        if not (found := super().__contains__(key)):
            self._missed_at[key] = fit_clock()
        return found

    def __getitem__(self, key: Any) -> Any:
        self._read.add(key)
        return super().__getitem__(key)

    def get(self, key: Any, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401

    def __setitem__(self, key: Any, value: Any) -> None:
        now = fit_clock()
        self._costs[key] = now - self._missed_at.get(key, now)
        self._made.add(key)
        super().__setitem__(key, value)

    def take_saved_seconds(self) -> float:
        """The cost of the entries that were read but not made since the last call."""
        saved = sum(self._costs.get(key, 0.0) for key in self._read - self._made)
        self._read.clear()
        self._made.clear()
        return saved
