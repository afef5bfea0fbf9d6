"""Estimates the time left, leaving out the time that compiling takes."""

import time
from collections import deque
from contextlib import AbstractContextManager
from typing import Any

from numba.core import event as numba_events

from kimbal_dsl.engine.events import Compiling, Listener

_REMEMBERED_CHANGES = 60


class Pace(numba_events.Listener):
    def __init__(self, listener: Listener) -> None:
        self._listener = listener
        self._marks: deque[tuple[float, int]] = deque(maxlen=_REMEMBERED_CHANGES)
        self._depth = 0
        self._announced = False
        self._compiled_lately = False
        self.compiling = False

    def watching(self) -> AbstractContextManager[Any]:
        return numba_events.install_listener("numba:compile", self)

    def on_start(self, event: Any) -> None:
        self._depth += 1
        self._compiled_lately = True
        if not self._announced:
            self._announced = True
            self._listener(Compiling())

    def on_end(self, event: Any) -> None:
        self._depth -= 1

    def seconds_left(self, fits_left: int) -> float | None:
        """None until two counts have been seen apart."""
        now = time.monotonic()
        self.compiling, self._compiled_lately = self._compiled_lately, self._depth > 0
        if self.compiling:
            self._marks.clear()
        if not self._marks or self._marks[-1][1] != fits_left:
            self._marks.append((now, fits_left))
        (first, left_first), (last, _) = self._marks[0], self._marks[-1]
        if left_first == fits_left:
            return None
        per_fit = (last - first) / (left_first - fits_left)
        return max(per_fit * fits_left - min(now - last, per_fit), 0.0)
