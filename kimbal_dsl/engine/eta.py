"""Estimates the time left, leaving out the time that compiling takes."""

import time
from collections import deque
from contextlib import AbstractContextManager
from typing import Any

from numba.core import event as numba_events

from kimbal_dsl.engine.events import Compiling, Listener

# The rate is a moving average over this many changes in the count of fits.
_WINDOW = 60


class EtaEstimator(numba_events.Listener):
    """ETA estimator. It listens to Numba, sends `Compiling` once, and starts afresh after each compilation.

    `compiling` says whether Numba was at work between the last two calls of `seconds_left`.
    """

    def __init__(self, listener: Listener) -> None:
        self._listener = listener
        self._samples: deque[tuple[float, int]] = deque(maxlen=_WINDOW)  # Time, and fits left.
        self._compile_depth = 0
        self._announced = False
        self._compiled_since_last_call = False
        self.compiling = False

    def listen_to_numba(self) -> AbstractContextManager[Any]:
        """The context in which it hears of Numba's compilations."""
        return numba_events.install_listener("numba:compile", self)

    def on_start(self, event: Any) -> None:
        self._compile_depth += 1
        self._compiled_since_last_call = True
        if not self._announced:
            self._announced = True
            self._listener(Compiling())

    def on_end(self, event: Any) -> None:
        self._compile_depth -= 1

    def seconds_left(self, fits_left: int) -> float | None:
        """Record the count and estimate the time left; None until two different counts have been seen."""
        now = time.monotonic()
        self.compiling = self._compiled_since_last_call
        self._compiled_since_last_call = self._compile_depth > 0
        if self.compiling:
            self._samples.clear()
        if not self._samples or self._samples[-1][1] != fits_left:
            self._samples.append((now, fits_left))
        first_time, first_count = self._samples[0]
        last_time, _ = self._samples[-1]
        if first_count == fits_left:
            return None
        per_fit = (last_time - first_time) / (first_count - fits_left)
        return max(per_fit * fits_left - min(now - last_time, per_fit), 0.0)
